/* CTC and monotonic alignment, and graphs that are narrow bands or delay lines. */

static int64_t *counts_up_to(int count, int most) {
    int64_t *values = array(count, sizeof *values);
    for (int k = 0; k < count; k++)
        values[k] = fault() ? ONE_OF(int64_t, -1, INT64_MAX) : most - anywhere(most + 1) * pick(2);
    return values;
}

static void fuzz_alignment(void) {
    int count = pick(4), frames = pick(2) ? pick(40) : 4 * pick(200), classes = 2 + pick(70);
    int most = 1 + anywhere(frames);
    elmark_matrix all =
        matrix(reals(count * frames * classes, -9, 0), count * frames, classes, false);
    int64_t bytes = all.type == ELMARK_FLOAT32 ? 4 : 8;
    precision = all.type == ELMARK_FLOAT32 ? all.type : ELMARK_FLOAT64;
    elmark_padded batch = {all, count, frames * (all.row_stride ? all.row_stride : classes * bytes),
                           pick(2) ? counts_up_to(count, frames) : NULL};
    batch.first.rows = or_no_size(frames);
    int64_t *labels = array(count * most, sizeof *labels),
            *path = array(count * frames, sizeof *path);
    for (int k = 0; k < count * most; k++)
        labels[k] = 1 + lrand48() % (classes - 1);
    if (count && fault())
        labels[anywhere(count * most)] = ONE_OF(int64_t, 0, -1, classes, INT64_MAX);
    elmark_targets targets = {or_null(labels), or_null(counts_up_to(count, most)), pick(2) * most,
                              or_no_choice(0)};
    double *totals = array(count, sizeof *totals);
    int kind = pick(3);
    if (kind == 0) {
        void *gradient = pick(4) ? results(frames * count * classes) : NULL;
        if (succeeds(
                elmark_ctc_loss(or_null(&batch), or_null(&targets), or_null(totals), gradient)))
            for (int k = 0; gradient && !input.is_faulty && k < frames * count * classes; k++)
                CHECK(fabs(result(gradient, k)) < 1.01);
        return;
    }
    int64_t *n_tokens = counts_up_to(count, classes - 1);
    for (int k = 0; k < count; k++)
        n_tokens[k] += n_tokens[k] == 0;
    if (succeeds(kind == 1 ? elmark_ctc_align(or_null(&batch), or_null(&targets), or_null(totals),
                                              or_null(path))
                           : elmark_monotonic_align(or_null(&batch), pick(2) ? n_tokens : NULL,
                                                    or_null(totals), or_null(path))))
        for (int k = 0; k < count * frames; k++)
            CHECK(path[k] >= -1 && path[k] < classes);
}

/* Each state leads to the next. A band's also stay; a line's tail also leads back to a head. */
static void fuzz_structured_graph(void) {
    int n = 32 + pick(200), line = pick(2) ? 8 + pick(140) : 0, frames = 64 + 4 * pick(200),
        classes = 1 + pick(20);
    n = line ? (n / line + 1) * line : n;
    int64_t *row_starts = array(n + 1, sizeof *row_starts), entries = 0;
    int *targets = array(2 * n, sizeof *targets), *columns = array(n, sizeof *columns);
    for (int i = 0; i < n; row_starts[++i] = entries) {
        if (!line || i % line == line - 1)
            targets[entries++] = line ? (int)(lrand48() % (i / line + 1)) * line : i;
        if (i + 1 < n)
            targets[entries++] = i + 1;
        columns[i] = i % classes;
    }
    elmark_chain chain = {
        n,       reals(n, -9, 9), reals(entries, -9, 9), row_starts,
        targets, columns,         ELMARK_LOG_WEIGHTS,    .end = pick(2) ? reals(n, -9, 9) : NULL};
    for (int i = n / 2; !line && i < n; i++)
        ((double *)chain.startprob)[i] = -INFINITY;
    elmark_batch batch = {matrix(reals(frames * classes, -9, 9), frames, classes, true),
                          ELMARK_PACKED, 1};
    elmark_hmm *graph;
    if (!succeeds(elmark_hmm_create(&chain, &(elmark_emissions){ELMARK_LOG_LIKELIHOODS, classes},
                                    precision, &graph)))
        return;
    double total;
    int64_t *path = array(frames, sizeof *path);
    void *posteriors = results(frames * n);
    if (succeeds(elmark_graph_viterbi(graph, &batch, &total, path)))
        check_path(path, batch.scores.rows, n);
    if (!line && succeeds(elmark_graph_posteriors(graph, &batch, &total, posteriors)))
        check_distributions(posteriors, batch.scores.rows, n);
    elmark_hmm_destroy(graph);
}
