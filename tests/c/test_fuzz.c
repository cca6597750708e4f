/* The public interface on arguments that a fuzzer's bytes describe, while allocations and thread
 * creation fail. A call must refuse with a message or give a sane result, and accept what is valid.
 *
 * As a test it runs seeded inputs; .ci/fuzz builds it for libFuzzer. */
#include <errno.h>
#include <pthread.h>

#include "check.h"
#include "fuzz_input.h"

static atomic_int allocations_left, threads_asked;

int __real_posix_memalign(void **, size_t, size_t);
int __wrap_posix_memalign(void **memory, size_t alignment, size_t bytes) {
    return --allocations_left == 0 || bytes >> 30 ? ENOMEM
                                                  : __real_posix_memalign(memory, alignment, bytes);
}

int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *settings, void *(*run)(void *),
                          void *argument) {
    return ++threads_asked % 4 == 0 ? EAGAIN
                                    : __real_pthread_create(thread, settings, run, argument);
}

static elmark_type precision;
static bool may_lack_memory;

static bool succeeds(int64_t status) {
    CHECK(status >= 0 || status == ELMARK_IMPOSSIBLE ||
          (status == ELMARK_INVALID && input.is_faulty) ||
          (status == ELMARK_NO_MEMORY && (may_lack_memory || input.is_faulty)));
    CHECK(status >= 0 || *elmark_last_error());
    return status >= 0;
}

static void *results(int64_t count) { return array(count, precision == ELMARK_FLOAT32 ? 4 : 8); }

static double result(const void *values, int64_t k) {
    return precision == ELMARK_FLOAT32 ? ((const float *)values)[k] : ((const double *)values)[k];
}

static void check_distributions(const void *values, int64_t rows, int columns) {
    for (int64_t t = 0; t < rows; t++) {
        double total = 0;
        for (int j = 0; j < columns; j++)
            total += result(values, t * columns + j);
        CHECK(fabs(total - 1) < 0.01);
    }
}

static void check_path(const int64_t *path, int64_t count, int limit) {
    for (int64_t t = 0; t < count; t++)
        CHECK(path[t] >= 0 && path[t] < limit);
}

/* ---- Hidden Markov models ---- */

typedef struct {
    int states, emitters, features, mixtures, inputs;
    int64_t entries; /* of transmat */
    elmark_transitions kind;
    elmark_family family;
    bool is_full;
} model_shape;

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

static elmark_emissions make_emissions(const model_shape *s) {
    int d = s->features, components = s->emitters * s->mixtures;
    bool has_table = s->family == ELMARK_CATEGORICAL || s->family == ELMARK_MULTINOMIAL;
    elmark_emissions emissions = {
        or_no_choice(s->family), or_no_size(s->emitters),
        fault() ? ELMARK_MAX_FEATURES + 1 : or_no_size(d),
        .means = or_null(has_table ? distributions(s->emitters, d) : reals(components * d, 0, 4))};
    if (s->family != ELMARK_GAUSSIAN)
        return emissions;
    int regressors = s->is_full && s->mixtures == 1 ? pick(2) * pick(d) : 0,
        outputs = d - regressors;
    int cells = s->is_full ? outputs * outputs : outputs;
    double *covariances = array(components * cells, sizeof(double)),
           variance = ONE_OF(double, 1, 0.001);
    for (int k = 0; k < components * cells; k++)
        covariances[k] = variance * (!s->is_full || k % cells % (outputs + 1) == 0 ? 1 : 0.3);
    emissions.n_mixtures = or_no_size(s->mixtures);
    emissions.weights = or_null(distributions(s->emitters, s->mixtures));
    emissions.full_covariance = s->is_full;
    emissions.covariances = or_null(with_faults(covariances, components * cells));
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

static void count(const elmark_hmm *hmm, const model_shape *s, const elmark_sequences *data,
                  int frames) {
    int components = s->emitters * s->mixtures, values = components * s->features;
    elmark_counts counts = {array(s->states, 8), array(s->entries, 8),
                            .posteriors = pick(2) ? results(frames * s->emitters) : NULL};
    if (s->family != ELMARK_LOG_LIKELIHOODS || fault())
        counts.weights = array(components, 8), counts.first = array(values, 8),
        counts.missing = array(values, 8);
    if (s->family == ELMARK_GAUSSIAN)
        counts.second = array(values * (s->is_full ? s->features : 1), 8);
    if (s->kind == ELMARK_LOGISTIC && pick(2))
        counts.curvature = array(s->entries * (1 + s->inputs), 8);
    if (succeeds(elmark_hmm_expected_counts(hmm, data, NULL, or_null(&counts))))
        for (int i = 0; i < s->states; i++)
            CHECK(counts.start[i] >= 0 && counts.start[i] <= frames + 1);
}

static void stream(const elmark_hmm *hmm, const model_shape *s, const elmark_sequences *data,
                   int frames) {
    int lag = fault() ? ONE_OF(int, -2, INT_MAX) : ONE_OF(int, -1, 0, 1, 30);
    elmark_stream *flow = NULL;
    if (!succeeds(elmark_stream_create(hmm, lag, or_null(&flow))))
        return;
    int64_t *decided = array(frames, 8), *last = array(lag, 8), made;
    for (int push = 0; push < 2; push++)
        if (succeeds(made = elmark_stream_push(or_null(flow), data, results(frames * s->emitters),
                                               or_null(decided))))
            check_path(decided, made, s->emitters);
    CHECK(!isnan(elmark_stream_log_prob(flow)));
    if (succeeds(made = elmark_stream_finish(or_null(flow), last)) && lag >= 0)
        check_path(last, made, s->emitters);
    elmark_stream_destroy(flow);
}

enum {
    SCORE,
    VITERBI,
    MAP,
    DRAW,
    POSTERIORS,
    FILTER,
    GRADIENT,
    LIKELIHOODS,
    ALPHA_BETA,
    COUNTS,
    SIMULATE,
    STREAM,
    BEST_PATHS,
    N_QUERIES
};

static void query(const elmark_hmm *hmm, const model_shape *s, int kind, int frames) {
    elmark_sequences sequences = make_sequences(s, frames, kind >= STREAM),
                     *data = or_null(&sequences);
    int64_t rows = sequences.frames.rows, *path = or_null(array(frames, 8)), status = -1;
    void *table = or_null(results(frames * (kind == GRADIENT     ? s->features
                                            : kind == ALPHA_BETA ? s->states
                                                                 : s->emitters)));
    double log_prob = 0;
    input.is_faulty |= (kind == GRADIENT && s->family != ELMARK_GAUSSIAN) ||
                       (kind == LIKELIHOODS && !s->family) ||
                       (kind == BEST_PATHS && (s->kind || !frames));
    switch (kind) {
    case SCORE:
        status = elmark_hmm_score(hmm, data, &log_prob, array(sequences.n_sequences, 8));
        break;
    case VITERBI:
        status = elmark_hmm_viterbi(hmm, data, &log_prob, path);
        break;
    case MAP:
        status = elmark_hmm_map_path(hmm, data, &log_prob, path);
        break;
    case DRAW:
        status = elmark_hmm_sample_path(hmm, data, &log_prob, pick(256), path);
        break;
    case POSTERIORS:
        status = elmark_hmm_posteriors(hmm, data, &log_prob, table);
        break;
    case FILTER:
        status = elmark_hmm_filter(hmm, data, &log_prob, table);
        break;
    case GRADIENT:
        status = elmark_hmm_gradient(hmm, data, &log_prob, table);
        break;
    case LIKELIHOODS:
        status = elmark_hmm_log_likelihoods(hmm, data, table);
        break;
    case ALPHA_BETA:
        status = elmark_hmm_forward_backward(
            hmm, data, &log_prob, table, or_null(results(frames)),
            s->kind != ELMARK_LOGISTIC || fault() ? results(frames * s->states) : NULL);
        break;
    case SIMULATE:
        rows = or_no_size(frames);
        status = elmark_hmm_sample_states(hmm, rows, fault() ? s->states : pick(s->states + 1) - 1,
                                          s->kind ? or_null(&sequences.inputs) : NULL,
                                          or_null(reals(frames, 0, 1)), path);
        break;
    case BEST_PATHS:
        status = elmark_hmm_best_paths(hmm, data, or_no_size(3), or_null(array(3, 8)),
                                       or_null(array(3 * frames, 8)));
        break;
    default:
        (kind == COUNTS ? count : stream)(hmm, s, data, frames);
        return;
    }
    if (!succeeds(status))
        return;
    CHECK(log_prob < INFINITY);
    if (kind == VITERBI || kind == MAP || kind == DRAW || kind == SIMULATE)
        check_path(path, rows, kind == SIMULATE ? s->states : s->emitters);
    if (kind == POSTERIORS || kind == FILTER)
        check_distributions(table, rows, s->emitters);
}

static void fuzz_hmm(void) {
    model_shape s = {ONE_OF(int, 1, 2, 3, 4, 5, 8, 9, 17, 33, 70),
                     .features = ONE_OF(int, 1, 2, 3, 9),
                     .inputs = 1 + pick(3),
                     .kind =
                         ONE_OF(int, ELMARK_FIXED, ELMARK_FIXED, ELMARK_TABLES, ELMARK_LOGISTIC),
                     .family = pick(5),
                     .is_full = pick(2)};
    s.emitters = pick(4) == 1 ? 1 + pick(s.states) : s.states;
    s.mixtures = s.family == ELMARK_GAUSSIAN ? 1 + pick(3) : 1;
    int kind = pick(N_QUERIES),
        frames = ONE_OF(int, 0, 1, 2, 3, 17, 70, 300, 12000 / (1 + s.states * s.states / 16));
    elmark_chain chain = make_chain(&s);
    elmark_emissions emissions = make_emissions(&s);
    elmark_hmm *hmm = NULL;
    if (!succeeds(elmark_hmm_create(or_null(&chain), or_null(&emissions), or_no_choice(precision),
                                    or_null(&hmm))))
        return;
    int64_t bytes = kind != BEST_PATHS && pick(4) == 1
                        ? elmark_hmm_prepare(or_null(hmm), or_no_size(frames + 100))
                        : 0;
    if (succeeds(bytes) && bytes > 0) {
        bytes = fault() ? anywhere(bytes) : bytes;
        elmark_use_workspace(array(bytes, 1), bytes);
    }
    query(or_null(hmm), &s, kind, frames);
    elmark_use_workspace(NULL, 0);
    elmark_hmm_destroy(hmm);
}

/* ---- Extreme learning machines ---- */

static void use_layer(const elmark_elm *elm, int inputs, int neurons) {
    int rows = ONE_OF(int, 0, 1, 5, 97, 900), outputs = ONE_OF(int, 1, 2, 13);
    elmark_matrix x = matrix(reals(rows * inputs, -2, 2), rows, inputs, false),
                  t = matrix(reals(rows * outputs, 0, 1), rows, outputs, false);
    elmark_sums sums = {or_null(array(neurons * neurons, 8)), or_no_size(neurons),
                        or_null(array(outputs * neurons, 8))};
    const double *weights = pick(2) ? reals(rows, 0, 2) : NULL;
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

    double *q = array(rows * neurons, 8);
    succeeds(elmark_forward_substitute(or_null(reals(neurons * neurons, 1, 2)), or_null(&hidden),
                                       or_null(q)));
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
}

static void fuzz_elm(void) {
    int inputs = ONE_OF(int, 1, 2, 7, 40), n_groups = 1 + pick(3), neurons = 0;
    elmark_neurons *groups = array(n_groups, sizeof *groups);
    for (int g = 0; g < n_groups; g++) {
        int size = ONE_OF(int, 1, 3, 12, 50);
        groups[g] = (elmark_neurons){or_no_choice(pick(6)),
                                     matrix(reals(inputs * size, -1, 1), inputs, size, false),
                                     or_null(reals(size, 0.5, 2))};
        neurons += groups[g].weights.columns > 0 ? size : 0;
    }
    elmark_elm *elm = NULL;
    if (!succeeds(elmark_elm_create(or_no_choice(precision), or_null(groups), or_no_size(n_groups),
                                    pick(2) ? reals(inputs, -1, 1) : NULL,
                                    pick(2) ? reals(inputs, 0.5, 2) : NULL, or_null(&elm))))
        return;
    use_layer(or_null(elm), inputs, neurons);
    elmark_elm_destroy(elm);
}

static void fuzz_array_mul(void) {
    int size = 1 + pick(70), columns = pick(10), *best = array(columns, sizeof *best);
    int64_t id =
        elmark_do_array_mul(or_no_size(size), or_no_size(columns), or_null(reals(size, 0, 1)),
                            or_null(reals(size * columns, 0, 1)), or_null(reals(columns, 0, 1)),
                            or_null(array(columns, 8)), or_null(best));
    if (succeeds(id) && succeeds(elmark_join_array_mul(id)))
        for (int c = 0; c < columns; c++)
            CHECK(best[c] >= -input.is_faulty && best[c] < size);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    input.next = bytes, input.end = bytes + size, input.is_faulty = false;
    srand48(pick(256));
    elmark_trim_memory();
    allocations_left = (may_lack_memory = pick(4) == 1) ? 1 + pick(16) : 0;
    precision = ONE_OF(elmark_type, ELMARK_FLOAT64, ELMARK_FLOAT32);
    elmark_set_backend(pick(2) ? "generic" : NULL);
    elmark_set_num_threads(1 + pick(3));
    int part = pick(16);
    (part < 12 ? fuzz_hmm : part < 15 ? fuzz_elm : fuzz_array_mul)();
    free_arrays();
#ifdef ELMARK_FUZZER
    if (failures)
        fflush(stdout), abort();
#endif
    return 0;
}

#ifndef ELMARK_FUZZER
/* Usage: test_fuzz [FIRST_SEED COUNT] */
int main(int argc, char **argv) {
    int first = argc == 3 ? atoi(argv[1]) : 0, end = first + (argc == 3 ? atoi(argv[2]) : 1500);
    for (int seed = first; seed < end && !failures; seed++) {
        uint8_t bytes[256];
        srand48(seed);
        for (int k = 0; k < COUNT(bytes); k++)
            bytes[k] = (uint8_t)(256 * drand48());
        LLVMFuzzerTestOneInput(bytes, sizeof bytes);
        if (failures)
            printf("seed %d; the last error was: %s\n", seed, elmark_last_error());
    }
    return finish();
}
#endif
