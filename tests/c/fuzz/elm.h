/* Extreme learning machines. */

enum { MANY_NEURONS = 259 }; /* for Winograd's product, and two blocks of a Cholesky factor */

/* Positive definite unless it has a fault, or by choice. */
static double *square(int size) {
    double *values = uniforms(size * size, 0, 1);
    for (int j = 0, diagonal = pick(4) ? size : 0; j < size; j++)
        values[j * size + j] += diagonal;
    return or_null(with_faults(values, size * size));
}

static void use_square(int neurons, int outputs) {
    succeeds(elmark_factor(square(neurons), or_no_size(neurons), or_null(array(1, sizeof(int)))));
    int count = pick(2) ? neurons : (int)anywhere(neurons);
    succeeds(elmark_elm_rank(square(neurons), or_null(reals(outputs * neurons, -1, 1)),
                             or_no_size(neurons), or_no_size(outputs), *reals(1, 1e-9, 0.5),
                             or_no_size(count), or_null(array(count, sizeof(int64_t)))));
}

static void use_layer(const elmark_elm *elm, int inputs, int neurons) {
    int rows =
        neurons < MANY_NEURONS ? ONE_OF(int, 0, 1, 5, 97, 900, 2500) : ONE_OF(int, 1, 49, 98);
    int outputs = ONE_OF(int, 1, 2, 13);
    elmark_matrix x = matrix(reals(rows * inputs, -2, 2), rows, inputs, false),
                  t = matrix(reals(rows * outputs, 0, 1), rows, outputs, false);
    elmark_sums sums = {or_null(array(neurons * neurons, 8)), or_no_size(neurons),
                        or_null(array(outputs * neurons, 8))};
    const double *weights = pick(2) ? reals(rows, pick(2) ? 0 : 2, 2) : NULL;
    int64_t bytes = pick(4) == 1
                        ? elmark_elm_workspace_bytes(elm, or_no_size(rows + 1), or_no_size(outputs))
                        : 0;
    if (succeeds(bytes) && bytes > 0)
        elmark_use_workspace(array(bytes, 1), bytes);
    void *h = results(rows * neurons);
    succeeds(elmark_elm_project(elm, or_null(&x), or_null(h)));
    succeeds(elmark_elm_predict(elm, &x, or_null(results(outputs * neurons)), or_no_size(outputs),
                                or_null(results(rows * outputs))));
    succeeds(elmark_elm_accumulate(elm, &x, t.columns == outputs && t.data ? &t : NULL, weights,
                                   or_null(&sums)));
    elmark_use_workspace(NULL, 0);
    elmark_matrix hidden = matrix(reals(rows * neurons, -1, 1), rows, neurons, false);
    succeeds(elmark_gram_update(or_no_choice(precision), *reals(1, -1, 1), or_null(&hidden),
                                pick(2) ? &t : NULL, weights, &sums));

    if (neurons > 0)
        use_square(neurons, outputs);
    double *q = array(rows * neurons, 8);
    succeeds((pick(2) ? elmark_forward_substitute : elmark_solve_factored)(
        or_null(reals(neurons * neurons, 1, 2)), or_null(&hidden), or_null(q)));
    elmark_scoring scoring = {or_no_choice(pick(3)),
                              or_no_size(rows),
                              or_no_size(neurons),
                              or_no_size(outputs),
                              or_null(q),
                              or_null(reals(outputs * neurons, -1, 1)),
                              or_null(reals(rows * outputs, 0, 1)),
                              or_null(reals(rows, 0, 1)),
                              or_null(reals(rows, 0, 1))};
    succeeds(elmark_elm_error_curve(or_null(&scoring), or_null(array(neurons, 8))));
    elmark_matrix given = matrix(reals(rows * outputs, 0, 1), rows, outputs, false);
    bool by_class = scoring.loss == ELMARK_WRONG_CLASS ? pick(2) : fault();
    succeeds(elmark_elm_tally(scoring.loss, or_null(&t), or_null(&given), by_class,
                              or_null(array(2 * outputs, 8))));
}

static void fuzz_elm(void) {
    int inputs = ONE_OF(int, 1, 2, 7, 40), n_groups = 1 + pick(3), neurons = 0;
    elmark_neurons *groups = array(n_groups, sizeof *groups);
    for (int g = 0; g < n_groups; g++) {
        int size = g == 0 && pick(16) == 1 ? MANY_NEURONS : ONE_OF(int, 1, 3, 12, 50);
        groups[g] = (elmark_neurons){or_no_choice(pick(6)),
                                     matrix(reals(inputs * size, -1, 1), inputs, size, false),
                                     or_null(reals(size, 0.5, 2))};
        neurons += groups[g].weights.columns > 0 ? size : 0;
    }
    elmark_elm *elm = NULL;
    elmark_type layer_precision = precision == ELMARK_FLOAT32 && pick(2) ? ELMARK_INT8 : precision;
    if (!succeeds(elmark_elm_create(or_no_choice(layer_precision), or_null(groups),
                                    or_no_size(n_groups), pick(2) ? reals(inputs, -1, 1) : NULL,
                                    pick(2) ? reals(inputs, 0.5, 2) : NULL, or_null(&elm))))
        return;
    use_layer(or_null(elm), inputs, neurons);
    elmark_elm_destroy(elm);
}
