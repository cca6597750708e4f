/* Graphs of log weights, on packed and padded batches. */

/* The logarithms of an HMM's probabilities, scaled and moved. */
static double *log_weights(const double *probabilities, int64_t count) {
    double *weights = array(count, sizeof *weights), scale = ONE_OF(double, 1, 300, -20),
           offset = ONE_OF(double, 0, 1000, -1000);
    for (int64_t k = 0; probabilities && k < count; k++)
        weights[k] = probabilities[k] == 0 ? -INFINITY : offset + scale * log(probabilities[k]);
    return or_null(with_faults(weights, count));
}

static elmark_batch make_batch(int *rows, int columns) {
    elmark_layout layout = pick(3);
    int count = ONE_OF(int, 1, 2, 7, 100), longest = *rows / count + pick(2), total = 0;
    int64_t *lengths = pick(4) ? array(count, sizeof *lengths) : NULL;
    for (int k = 0; lengths && k < count; k++)
        total += (int)(lengths[k] = lrand48() % (longest + 1));
    *rows = lengths && layout == ELMARK_PACKED ? total : count * longest;
    if (lengths && fault())
        lengths[anywhere(count)] = ONE_OF(int64_t, -1, longest + 1, INT64_MAX, INT64_MIN);
    double spread = ONE_OF(double, 5, 1000);
    return (elmark_batch){matrix(reals(*rows * columns, -spread, spread), *rows, columns, false),
                          or_no_choice(layout), or_no_size(count), lengths};
}

static void query_graph(const elmark_hmm *graph, const model_shape *s, const elmark_batch *batch,
                        int rows) {
    double *values = array(batch->n_sequences, sizeof *values);
    int64_t *path = array(rows, sizeof *path);
    elmark_gradient gradient = {pick(2) ? reals(batch->n_sequences, -2, 2) : NULL,
                                array(s->states, 8), pick(4) ? array(s->entries, 8) : NULL,
                                array(s->states, 8), pick(4) ? results(rows * s->emitters) : NULL};
    int kind = pick(5), status;
    if (kind == 0)
        status = elmark_graph_log_partition(graph, or_null(batch), or_null(values));
    else if (kind == 1)
        status = elmark_graph_posteriors(graph, batch, values, or_null(results(rows * s->states)));
    else if (kind == 2)
        status = elmark_graph_expected_counts(graph, batch, values, or_null(&gradient));
    else
        status = elmark_graph_viterbi(graph, or_null(batch), values, or_null(path));
    if (!succeeds(status))
        return;
    for (int64_t k = 0; k < batch->n_sequences; k++)
        CHECK(values[k] < INFINITY);
    for (int t = 0; t < rows; t++)
        CHECK(path[t] >= -1 && path[t] < s->states);
    if (rows && fault())
        path[anywhere(rows)] = ONE_OF(int64_t, -1, 0, s->states, INT64_MAX);
    if (kind == 4)
        succeeds(elmark_graph_path_loss(graph, batch, values, or_null(path),
                                        pick(2) ? &gradient : NULL));
}

static void fuzz_graph(void) {
    model_shape s = make_shape();
    s.kind = ELMARK_FIXED;
    int rows = some_frames(&s);
    elmark_chain chain = make_chain(&s);
    chain.kind = fault() ? ELMARK_FIXED : ELMARK_LOG_WEIGHTS;
    chain.startprob = log_weights(chain.startprob, s.states);
    chain.transmat = log_weights(chain.transmat, s.entries);
    chain.end = pick(2) ? log_weights(distributions(1, s.states), s.states) : NULL;
    s.emitters += chain.emitter_of_state ? ONE_OF(int, 0, 1, 90) : 0;
    elmark_emissions emissions = {ELMARK_LOG_LIKELIHOODS, or_no_size(s.emitters)};
    elmark_hmm *graph = NULL;
    if (!succeeds(elmark_hmm_create(&chain, &emissions, precision, &graph)))
        return;
    elmark_batch batch = make_batch(&rows, s.emitters);
    int64_t bytes = pick(4) == 1 ? elmark_hmm_prepare(graph, rows + 100) : 0;
    if (succeeds(bytes) && bytes > 0)
        elmark_use_workspace(array(bytes, 1), bytes);
    query_graph(or_null(graph), &s, &batch, rows);
    elmark_use_workspace(NULL, 0);
    elmark_hmm_destroy(graph);
}
