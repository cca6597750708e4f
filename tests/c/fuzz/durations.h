/* Semi-Markov chains and chains of stages, under any emissions. */

/* Each emitter of `s` becomes a row of stages. */
static elmark_chain make_stages(model_shape *s) {
    int r = 1 + pick(3), n = s->states = s->emitters * r, *emitters = array(n, sizeof *emitters);
    int n_tables = s->kind == ELMARK_TABLES ? s->inputs : 1;
    double *start = array(n, 8), *steps = array(s->entries = n_tables * n * n, 8), stay = 0;
    for (int row = 0; row < n_tables * n; row++) {
        int i = row % n, next = (i + 1) % n;
        stay = s->emitters == 1 ? 1 : i % r ? stay : ONE_OF(double, 0.7, 0.999, 0, 1, 1e-200);
        steps[row * n + next] = 1 - stay;
        steps[row * n + i] += stay;
        emitters[i] = i / r;
        start[i] = i % r ? 0 : 1.0 / s->emitters;
    }
    return (elmark_chain){n,
                          with_faults(start, n),
                          with_faults(steps, s->entries),
                          .emitter_of_state = or_null(emitters),
                          s->kind,
                          s->inputs,
                          .durations = ELMARK_STAGES};
}

static elmark_chain make_semi_markov(model_shape *s, int *width) {
    int n = s->states, kind = ELMARK_POISSON_DURATIONS + pick(3), limit = ONE_OF(int, 0, 1, 5, 90);
    bool is_table = kind == ELMARK_DURATION_TABLE;
    limit += is_table;
    *width = is_table ? limit : 1 + (kind == ELMARK_NEGATIVE_BINOMIAL_DURATIONS);
    double *steps = array(s->entries = n * n, 8), *values = uniforms(n * *width, 0.01, 1);
    for (int i = 0; i < n; i++) {
        bool absorbs = n == 1 || pick(8) == 1;
        for (int half = 0; half < 2; half++)
            steps[i * n + (absorbs ? i : (i + 1 + lrand48() % (n - 1)) % n)] += 0.5;
        double *own = values + i * *width;
        if (is_table && limit > 1)
            own[lrand48() % (limit - 1)] = ONE_OF(double, 0.5, 0, 1, 1e-300);
        if (!is_table)
            own[0] = ONE_OF(double, 7, 1, 1.0001, 300, 1e12);
        if (!is_table && *width == 2)
            own[1] = ONE_OF(double, 3, 0.01, 1, 1e12);
    }
    return (elmark_chain){n,
                          distributions(1, n),
                          with_faults(steps, n * n),
                          .durations = or_no_choice(kind),
                          or_null(with_faults(values, n * *width)),
                          or_no_size(limit)};
}

static void query_segments(const elmark_hmm *hmm, const model_shape *s,
                           const elmark_sequences *data, int frames) {
    double log_prob = 0;
    int64_t *path = array(frames, sizeof *path);
    void *table = results(frames * s->emitters);
    int kind = pick(7);
    if (kind < 2 && succeeds((kind ? elmark_hmm_filter
                                   : elmark_hmm_posteriors)(hmm, data, &log_prob, or_null(table))))
        check_distributions(table, data->frames.rows, s->emitters);
    else if (kind >= 2)
        succeeds(kind == 2   ? elmark_hmm_score(hmm, data, &log_prob, NULL)
                 : kind == 3 ? elmark_hmm_sample_path(hmm, data, &log_prob, 5, or_null(path))
                 : kind == 4 && s->states == s->emitters && s->kind == ELMARK_FIXED
                     ? elmark_hmm_sample_states(hmm, frames, -1, NULL, reals(frames, 0, 1), path)
                     : elmark_hmm_viterbi(hmm, data, &log_prob, or_null(path)));
    check_path(path, frames, s->emitters);
    CHECK(log_prob < INFINITY);
}

/* The frames serve as two stretches of one sequence, and the messages between them get damaged. */
static void query_stretches(const elmark_hmm *hmm, const model_shape *s, elmark_sequences data,
                            int frames, bool maximise) {
    int room = ONE_OF(int, 20000, 1, 40), kind = maximise ? 0 : 1 + pick(2);
    double *messages[] = {array(room, 8), array(room, 8), array(room, 8)};
    elmark_seams visits[] = {{NULL, messages[0], .room = room},
                             {messages[0], NULL, NULL, messages[1], frames, room},
                             {NULL, messages[2], messages[1], .room = room}};
    int64_t *path = array(frames, sizeof *path);
    input.is_faulty = true;
    for (int k = 0; k < 3; k++) {
        data.seams = visits + k;
        if (!succeeds(!kind       ? elmark_hmm_viterbi(hmm, &data, NULL, path)
                      : !k        ? elmark_hmm_score(hmm, &data, NULL, NULL)
                      : kind == 1 ? elmark_hmm_map_path(hmm, &data, NULL, path)
                                  : elmark_hmm_sample_path(hmm, &data, NULL, 5, path)) ||
            *messages[k] > room || *messages[k] < 2)
            return;
        if (k)
            check_path(path, frames, s->emitters);
        for (int count = pick(3); count > 0; count--)
            messages[k][1 + lrand48() % ((int)*messages[k] - 1)] =
                ONE_OF(double, 0, 1, 3, 5000, -7, NAN, INFINITY, -INFINITY);
    }
}

static void fuzz_durations(void) {
    model_shape s = make_shape();
    bool has_stages = pick(3) == 0;
    s.states = s.emitters = 1 + pick(6);
    s.kind = has_stages && pick(2) ? ELMARK_TABLES : ELMARK_FIXED;
    int frames = ONE_OF(int, 0, 1, 2, 17, 300, 2500), width = 0;
    elmark_chain chain = has_stages ? make_stages(&s) : make_semi_markov(&s, &width);
    elmark_emissions emissions = make_emissions(&s);
    elmark_sequences data = make_sequences(&s, frames, false);
    elmark_hmm *hmm = NULL;
    if (!succeeds(elmark_hmm_create(&chain, &emissions, precision, &hmm)))
        return;
    int64_t bytes = pick(3) == 1 ? elmark_hmm_prepare(hmm, frames + 100) : 0;
    if (succeeds(bytes) && bytes > 0)
        elmark_use_workspace(array(bytes, 1), bytes);
    query_segments(hmm, &s, &data, frames);
    elmark_use_workspace(NULL, 0);
    if (s.kind == ELMARK_FIXED && pick(3) == 1)
        query_stretches(hmm, &s, data, frames, has_stages || pick(2));
    elmark_hmm_destroy(hmm);
    if (has_stages || input.is_faulty)
        return;
    /* What a step estimates is a valid model again. */
    double *estimates = array(s.states * width, 8);
    elmark_update update = {.precision = precision, .duration_parameters = estimates};
    if (!succeeds(elmark_hmm_em_step(&chain, &emissions, &data, &update, NULL, NULL)))
        return;
    chain.duration_parameters = estimates;
    if (succeeds(elmark_hmm_create(&chain, &emissions, precision, &hmm)))
        elmark_hmm_destroy(hmm);
}
