/* Hidden Markov models, and their data. */

typedef struct {
    int states, emitters, features, mixtures, inputs;
    int64_t entries; /* of transmat */
    elmark_transitions kind;
    elmark_family family;
    bool is_full;
    int regressors;
    int64_t n_covariances;
} model_shape;

static model_shape make_shape(void) {
    model_shape s = {ONE_OF(int, 1, 2, 3, 4, 5, 8, 9, 17, 33, 70),
                     .features = ONE_OF(int, 1, 2, 3, 9),
                     .inputs = 1 + pick(3),
                     .kind =
                         ONE_OF(int, ELMARK_FIXED, ELMARK_FIXED, ELMARK_TABLES, ELMARK_LOGISTIC),
                     .family = pick(5),
                     .is_full = pick(2)};
    s.emitters = pick(4) == 1 ? 1 + pick(s.states) : s.states;
    s.mixtures = s.family == ELMARK_GAUSSIAN ? 1 + pick(3) : 1;
    return s;
}

static int some_frames(const model_shape *s) {
    return ONE_OF(int, 0, 1, 2, 3, 17, 70, 300, 12000 / (1 + s->states * s->states / 16));
}

static void make_sparse(elmark_chain *chain, model_shape *s) {
    int n = s->states;
    s->entries = 0;
    for (int k = 0; k < n * n; k++)
        s->entries += chain->transmat[k] != 0;
    int64_t *starts = array(n + 1, sizeof *starts), entry = 0;
    int *columns = array(s->entries, sizeof *columns);
    double *values = array(s->entries, sizeof *values);
    for (int k = 0; k < n * n; k++) {
        if (chain->transmat[k] != 0)
            columns[entry] = k % n, values[entry++] = chain->transmat[k];
        starts[k / n + 1] = entry;
    }
    if (fault()) /* the last declares the size of the arrays, so it stays */
        starts[anywhere(n)] = ONE_OF(int64_t, -1, 1, entry + 1, INT64_MAX, INT64_MIN);
    if (entry && fault())
        columns[anywhere(entry)] = ONE_OF(int, -1, 0, n, INT_MAX);
    chain->transmat = values, chain->row_starts = starts, chain->columns = or_null(columns);
}

static elmark_chain make_chain(model_shape *s) {
    int n = s->states,
        depth = s->kind == ELMARK_FIXED ? 1 : s->inputs + (s->kind == ELMARK_LOGISTIC);
    s->entries = n * n * depth;
    elmark_chain chain = {or_no_size(n), or_null(distributions(1, n)),
                          s->kind == ELMARK_LOGISTIC ? reals(s->entries, -2, 2)
                                                     : distributions(depth * n, n),
                          .kind = or_no_choice(s->kind), .n_inputs = or_no_size(s->inputs)};
    if (s->kind == ELMARK_FIXED ? pick(3) == 1 : fault())
        make_sparse(&chain, s);
    if (s->kind == ELMARK_LOGISTIC && pick(2))
        chain.input_origin = reals(s->inputs, -1, 1);
    if (s->emitters < n) {
        int *emitters = array(n, sizeof *emitters);
        for (int i = 0; i < n; i++)
            emitters[i] = i % s->emitters;
        if (fault())
            emitters[anywhere(n)] = ONE_OF(int, -1, n - 1, n, INT_MAX);
        chain.emitter_of_state = emitters;
    }
    chain.n_states = fault() ? ELMARK_MAX_STATES + 1 : chain.n_states;
    chain.transmat = or_null(chain.transmat);
    return chain;
}

static elmark_emissions make_emissions(model_shape *s) {
    int d = s->features, components = s->emitters * s->mixtures;
    bool has_table = s->family == ELMARK_CATEGORICAL || s->family == ELMARK_MULTINOMIAL;
    elmark_emissions emissions = {
        or_no_choice(s->family), or_no_size(s->emitters),
        fault() ? ELMARK_MAX_FEATURES + 1 : or_no_size(d),
        .means = or_null(has_table ? distributions(s->emitters, d) : reals(components * d, 0, 4))};
    if (s->family != ELMARK_GAUSSIAN)
        return emissions;
    int regressors = s->regressors = s->mixtures == 1 ? pick(2) * pick(d) : 0,
        outputs = d - regressors;
    int cells = s->is_full ? outputs * outputs : outputs,
        tied = ONE_OF(int, 1, s->is_full ? s->mixtures : outputs, s->is_full ? components : 1);
    s->n_covariances = components * cells / tied;
    double *covariances = array(s->n_covariances, sizeof(double)),
           variance = ONE_OF(double, 1, 0.001);
    for (int k = 0; k < s->n_covariances; k++)
        covariances[k] = variance * (!s->is_full || k % cells % (outputs + 1) == 0 ? 1 : 0.3);
    emissions.n_tied = fault() ? ONE_OF(int, -1, INT_MAX) : tied;
    emissions.n_mixtures = or_no_size(s->mixtures);
    emissions.weights = or_null(distributions(s->emitters, s->mixtures));
    emissions.full_covariance = s->is_full;
    emissions.covariances = or_null(with_faults(covariances, s->n_covariances));
    emissions.centres = pick(2) ? reals(components * d, 0, 4) : NULL;
    emissions.n_regressors = fault() ? ONE_OF(int, -1, d, INT_MAX) : regressors;
    emissions.coefficients = or_null(reals(components * outputs * regressors, -1, 1));
    return emissions;
}

static elmark_sequences make_sequences(const model_shape *s, int frames, bool is_single) {
    bool given = s->family == ELMARK_LOG_LIKELIHOODS, symbols = s->family == ELMARK_CATEGORICAL;
    int columns = given ? s->emitters : symbols ? 1 : s->features;
    double *values = given ? reals(frames * columns, ONE_OF(double, -5, -3000), 0)
                           : whole_numbers(frames * columns, symbols ? s->features : 5);
    elmark_sequences data = {.frames = matrix(values, frames, columns, !given), .n_sequences = 1};
    if (s->kind == ELMARK_TABLES)
        data.inputs = matrix(whole_numbers(frames, s->inputs), frames, 1, true);
    else if (s->kind == ELMARK_LOGISTIC || fault())
        data.inputs = matrix(reals(frames * s->inputs, -2, 2), frames, s->inputs, false);
    if (is_single ? fault() : pick(2)) {
        int count = ONE_OF(int, 1, 2, 7, 100);
        int64_t *offsets = array(count + 1, sizeof *offsets);
        for (int k = 1; k <= count; k++)
            offsets[k] = k == count ? frames : (int64_t)((k - drand48()) * frames / count);
        if (fault())
            offsets[anywhere(count + 1)] = ONE_OF(int64_t, -1, 0, frames + 1, INT64_MAX, INT64_MIN);
        data.offsets = offsets, data.n_sequences = or_no_size(count);
    }
    if (frames && pick(4) == 1) {
        int64_t *labels = array(frames, sizeof *labels);
        for (int t = 0; t < frames; t++)
            labels[t] = drand48() < 0.9 ? -1 : lrand48() % s->emitters;
        if (fault())
            labels[anywhere(frames)] =
                ONE_OF(int64_t, -2, s->emitters, INT64_MAX, INT64_C(1) << 32);
        data.labels = labels;
    }
    return data;
}

static elmark_counts make_counts(const model_shape *s, void *posteriors) {
    int components = s->emitters * s->mixtures, values = components * s->features;
    elmark_counts counts = {array(s->states, 8), array(s->entries, 8), .posteriors = posteriors};
    if (s->family != ELMARK_LOG_LIKELIHOODS || fault())
        counts.weights = array(components, 8), counts.first = array(values, 8),
        counts.missing = array(values, 8);
    if (s->family == ELMARK_GAUSSIAN)
        counts.second = array(values * (s->is_full || s->regressors ? s->features : 1), 8);
    if (s->kind == ELMARK_LOGISTIC && pick(2))
        counts.curvature = array(s->entries * (1 + s->inputs), 8);
    return counts;
}
