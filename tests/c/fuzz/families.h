/* The univariate families, and products of any families. */

static elmark_emissions make_univariate(int emitters, int columns) {
    static const int n_parameters[] = {3, 2, 2, 3, 2, 2, 1, 2}; /* from ELMARK_STUDENT_T on */
    int index = pick(COUNT(n_parameters)), size = emitters * n_parameters[index] * columns;
    elmark_family family = ELMARK_STUDENT_T + index;
    bool has_probabilities = family == ELMARK_BERNOULLI || family == ELMARK_GAMMA_WITH_ZEROS;
    double highest = has_probabilities ? 1 : ONE_OF(double, 1, 50, 1e7);
    return (elmark_emissions){or_no_choice(family), or_no_size(emitters), or_no_size(columns),
                              .means = or_null(reals(size, 0.01, highest))};
}

static double supported_value(elmark_family family, int n_symbols) {
    double u = 0.001 + 0.998 * drand48();
    switch (family) {
    case ELMARK_CATEGORICAL:
        return floor(n_symbols * u);
    case ELMARK_BERNOULLI:
        return round(u);
    case ELMARK_POISSON:
    case ELMARK_MULTINOMIAL:
    case ELMARK_NEGATIVE_BINOMIAL:
        return floor(1 / u - 1);
    case ELMARK_GAMMA_WITH_ZEROS:
        return fmax(u - 0.2, 0);
    default:
        return u;
    }
}

static void fuzz_families(void) {
    enum { MOST_FACTORS = 3 };
    model_shape s = make_shape();
    elmark_chain chain = make_chain(&s);
    int n_factors = 1 + pick(MOST_FACTORS), frames = some_frames(&s), columns = 0;
    elmark_emissions *factors = array(n_factors, sizeof *factors);
    int ends[MOST_FACTORS];
    for (int i = 0; i < n_factors; i++) {
        model_shape own = s;
        bool is_univariate = pick(3) > 0;
        factors[i] = is_univariate ? make_univariate(s.emitters, s.features) : make_emissions(&own);
        factors[i].first_column = fault() ? ONE_OF(int, -1, 1000, INT_MAX) : columns;
        ends[i] = columns += is_univariate                        ? s.features
                             : s.family == ELMARK_LOG_LIKELIHOODS ? s.emitters
                             : s.family == ELMARK_CATEGORICAL     ? 1
                                                                  : s.features;
    }
    elmark_emissions product = {ELMARK_PRODUCT, or_no_size(s.emitters), or_no_size(columns),
                                .n_factors = or_no_size(n_factors), .factors = or_null(factors)};
    const elmark_emissions *emissions =
        n_factors == 1 && factors->family > ELMARK_PRODUCT ? factors : &product;

    elmark_sequences data = make_sequences(&s, frames, false);
    double *values = array(frames * columns, sizeof *values), gaps = ONE_OF(double, 0, 0.2);
    for (int t = 0; t < frames; t++) {
        for (int j = 0, i = 0; j < columns; i += ++j == ends[i]) {
            bool is_missing = factors[i].family > ELMARK_PRODUCT && drand48() < gaps;
            values[t * columns + j] =
                is_missing ? NAN : supported_value(factors[i].family, s.features);
        }
    }
    data.frames = matrix(with_faults(values, frames * columns), frames, columns, false);

    elmark_hmm *hmm = NULL;
    if (!succeeds(elmark_hmm_create(&chain, emissions, precision, &hmm)))
        return;
    int64_t bytes = pick(4) == 1 ? elmark_hmm_prepare(hmm, frames + 100) : 0;
    if (succeeds(bytes) && bytes > 0)
        elmark_use_workspace(array(bytes, 1), bytes);
    int64_t n_sums = s.emitters * elmark_first_width(emissions), *path = array(frames, 8);
    elmark_counts counts = {.weights = array(s.emitters, 8),
                            .first = array(n_sums, 8),
                            .missing = pick(2) ? array(n_sums, 8) : NULL,
                            .posteriors = results(frames * s.emitters)};
    if (succeeds(elmark_hmm_expected_counts(hmm, &data, NULL, &counts))) {
        check_distributions(counts.posteriors, data.frames.rows, s.emitters);
        for (int64_t k = 0; !input.is_faulty && k < n_sums; k++)
            CHECK(isfinite(counts.first[k]));
    }
    if (succeeds(elmark_hmm_viterbi(hmm, &data, NULL, path)))
        check_path(path, data.frames.rows, s.emitters);
    elmark_use_workspace(NULL, 0);
    elmark_hmm_destroy(hmm);
}
