/* The M-step of hidden Markov models, and the summaries of data that a fit starts from. */

static double *wanted(int64_t count) { return pick(4) ? array(count, sizeof(double)) : NULL; }
static double *prior(int64_t count) { return pick(4) == 1 ? reals(count, 1, 3) : NULL; }

static elmark_update make_update(const model_shape *s) {
    int components = s->emitters * s->mixtures, outputs = s->features - s->regressors;
    elmark_update update = {
        wanted(s->states),
        s->kind != ELMARK_LOGISTIC || fault() ? wanted(s->entries) : NULL,
        s->family != ELMARK_LOG_LIKELIHOODS || fault() ? wanted(components * s->features) : NULL,
        .precision = or_no_choice(precision),
        .startprob_prior = prior(s->states),
        .transmat_prior = prior(s->entries),
        .means_prior = prior(components * s->features),
        .means_weight = prior(components * s->features)};
    if (s->family != ELMARK_GAUSSIAN)
        return update;
    update.weights = wanted(components), update.weights_prior = prior(components);
    update.covariances = wanted(s->n_covariances),
    update.covariances_prior = prior(s->n_covariances);
    update.covariances_weight = prior(s->n_covariances / (s->is_full ? outputs * outputs : 1));
    update.coefficients = s->regressors ? wanted(components * outputs * s->regressors) : NULL;
    update.scales = or_null(reals(outputs, 0.5, 2));
    update.resolutions = pick(2) ? reals(outputs, 0, 1) : NULL;
    update.min_variance = pick(2) * *reals(1, 0, 0.1);
    update.fixed_intercepts = s->regressors && (update.means || fault()) && pick(2);
    update.best_path_only = pick(4) == 0;
    return update;
}

/* What elmark_hmm_em_step does, in the calls of a program that adds up the counts of batches. */
static bool steps_in_parts(const model_shape *s, const elmark_chain *chain,
                           const elmark_emissions *emissions, const elmark_sequences *data,
                           const elmark_update *update) {
    elmark_hmm *hmm = NULL;
    elmark_counts counts = make_counts(s, NULL);
    bool is_counted = succeeds(elmark_hmm_create(chain, emissions, precision, &hmm)) &&
                      succeeds(elmark_hmm_expected_counts(hmm, data, NULL, &counts));
    elmark_hmm_destroy(hmm);
    if (!is_counted)
        return false;
    counts.start = or_null(counts.start), counts.first = or_null(counts.first),
    counts.second = or_null(counts.second);
    if (s->family == ELMARK_GAUSSIAN || fault())
        succeeds(elmark_hmm_recentre(or_null(emissions), or_null(&counts), or_null(update),
                                     or_null(array(s->emitters * s->mixtures * s->features, 8))));
    return succeeds(elmark_hmm_reestimate(or_null(chain), or_null(emissions), or_null(&counts),
                                          or_null(update)));
}

static void fuzz_em_step(void) {
    model_shape s = make_shape();
    elmark_chain chain = make_chain(&s);
    elmark_emissions emissions = make_emissions(&s);
    elmark_sequences data = make_sequences(&s, some_frames(&s), false);
    elmark_update update = make_update(&s);
    double log_prob;
    bool is_done =
        pick(2) ? steps_in_parts(&s, &chain, &emissions, &data, &update)
                : succeeds(elmark_hmm_em_step(or_null(&chain), or_null(&emissions), or_null(&data),
                                              or_null(&update), or_null(&log_prob),
                                              wanted(s.emitters * s.mixtures)));
    if (!is_done)
        return;
    for (int64_t k = 0; update.transmat && k < s.entries; k++)
        CHECK(update.transmat[k] >= 0 && update.transmat[k] <= 1.001);
    for (int k = 0; update.means && !input.is_faulty && k < s.emitters * s.mixtures * s.features;
         k++)
        CHECK(isfinite(update.means[k]));
    if (update.covariances)
        succeeds(elmark_hmm_floor_covariances(or_null(&emissions), or_null(&update)));
    if (input.is_faulty)
        return;

    elmark_counts counts = make_counts(&s, NULL);
    succeeds(elmark_hmm_batch_counts(1, &chain, &emissions, update.precision, &data, &log_prob,
                                     &counts));
    if (s.family != ELMARK_LOG_LIKELIHOODS)
        succeeds(elmark_emission_statistics(1, &emissions, &data.frames, NULL,
                                            reals(data.frames.rows * s.emitters, 0, 1), &counts));
}

static int64_t *indices(int count, int low, int limit) {
    int64_t *values = array(count, sizeof *values);
    for (int k = 0; k < count; k++)
        values[k] = low + lrand48() % (limit - low);
    if (count && fault())
        values[anywhere(count)] = ONE_OF(int64_t, low - 1, limit, INT64_MAX, INT64_MIN);
    return values;
}

static void search(const float *points, int rows, int width) {
    int n = ONE_OF(int, 2, 3, 7), n_mix = 1 + pick(3), alphabet = ONE_OF(int, 1, 5);
    int *symbols = array(rows, sizeof *symbols), is_full = pick(2);
    const int64_t *wide = indices(rows, 0, alphabet), offsets[] = {0, rows};
    for (int t = 0; t < rows; t++)
        symbols[t] = (int)wide[t];
    elmark_search task = {offsets,
                          1,
                          .reals = or_null(points),
                          .n_reals = or_no_size(pick(2) * width),
                          .full = is_full,
                          .counts = or_null(points),
                          .n_counts = or_no_size(pick(2) * width),
                          .symbols = or_null(symbols),
                          .n_symbols = or_no_size(pick(2)),
                          .alphabet = or_no_size(alphabet),
                          .n_states = or_no_size(n),
                          .n_mix = or_no_size(n_mix),
                          .n_models = or_no_size(ELMARK_SEARCH_GROUP),
                          .paths = or_null(indices(rows, 0, n * n_mix)),
                          .n_paths = or_no_size(pick(2)),
                          .seed = pick(256),
                          .n_rounds = or_no_size(pick(3)),
                          .frames_per_step = or_no_size(1 + pick(200)),
                          .n_results = or_no_size(2),
                          .lag = pick(100)};
    task.n_regressors = is_full && task.n_reals > 1;
    int count = elmark_search_optima(or_null(&task), or_null(array(2 * n * n, sizeof(double))),
                                     or_null(array(2 * rows * n * n_mix, sizeof(double))));
    if (succeeds(count < 0 ? count : ELMARK_OK))
        CHECK(count == 1 || count == 2);
}

static void fuzz_summaries(void) {
    int rows = ONE_OF(int, 1, 2, 9, 300), width = ONE_OF(int, 1, 2, 9),
        clusters = ONE_OF(int, 1, 2, 20), groups = 1 + pick(3);
    double *values = pick(2) ? reals(rows * width, -1, 1) : whole_numbers(rows * width, 2), lowest;
    float *points = array(rows * width, sizeof *points);
    for (int k = 0; k < rows * width; k++)
        points[k] = (float)values[k];
    elmark_clustering task = {or_null(points),
                              or_no_size(rows),
                              or_no_size(width),
                              or_no_size(clusters),
                              .rule = or_no_choice(pick(2)),
                              .n_spare = or_no_size(pick(4)),
                              .n_steps = or_no_size(1 + pick(5)),
                              .sample_size = or_no_size(20 + pick(256)),
                              .seed = pick(256),
                              .n_groups = or_no_size(groups),
                              .groups = groups > 1 ? indices(rows, 0, groups) : NULL,
                              .known = pick(4) == 1 ? indices(rows, -1, clusters) : NULL};
    input.is_faulty |= task.known && (task.rule != ELMARK_NEAREST || task.n_spare);
    int64_t *labels = array(rows, sizeof *labels);
    if (succeeds(elmark_cluster(or_null(&task), or_null(labels))))
        check_path(labels, task.n_points, groups * clusters);
    search(points, rows, width);

    elmark_matrix frames = matrix(values, rows, width, false);
    succeeds(elmark_feature_scales(or_null(&frames), or_null(array(width, 8))));
    succeeds(elmark_row_sum_range(or_null(&frames), or_null(&lowest), or_null(&(double){0})));
    succeeds(elmark_pseudo_inverses(or_no_size(2), or_no_size(width),
                                    or_null(reals(2 * width * width, 0, 1)),
                                    or_null(reals(2 * width, 0, 2)), or_no_choice(precision)));
    int64_t *lengths = indices(rows, 1, 2);
    succeeds(elmark_offsets(or_null(lengths), or_no_size(rows), or_no_size(rows),
                            or_null(array(rows + 1, 8))));
}
