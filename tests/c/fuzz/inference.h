/* Inference in hidden Markov models. */
#include "families.h"

static void count(const elmark_hmm *hmm, const model_shape *s, const elmark_sequences *data,
                  int frames) {
    elmark_counts counts = make_counts(s, pick(2) ? results(frames * s->emitters) : NULL);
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

/* The messages are none that a call gave, so the results mean nothing. */
static const elmark_seams *make_seams(const model_shape *s) {
    elmark_seams *seams = array(1, sizeof *seams);
    input.is_faulty = true;
    *seams = (elmark_seams){pick(2) ? reals(s->states, -9, 0) : NULL,
                            pick(2) ? array(s->states, 8) : NULL,
                            pick(2) ? reals(s->states, 0, ONE_OF(double, 1, 100)) : NULL,
                            pick(2) ? array(s->states, 8) : NULL, or_no_size(pick(256))};
    return seams;
}

static void query(const elmark_hmm *hmm, const model_shape *s, int kind, int frames) {
    elmark_sequences sequences = make_sequences(s, frames, kind >= STREAM),
                     *data = or_null(&sequences);
    if (!s->kind && frames && !sequences.offsets && kind < SIMULATE && kind != ALPHA_BETA &&
        pick(4) == 1)
        sequences.seams = make_seams(s);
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
    if (!succeeds(status) || sequences.seams)
        return;
    CHECK(log_prob < INFINITY);
    if (kind == VITERBI || kind == MAP || kind == DRAW || kind == SIMULATE)
        check_path(path, rows, kind == SIMULATE ? s->states : s->emitters);
    if (kind == POSTERIORS || kind == FILTER)
        check_distributions(table, rows, s->emitters);
}

static void fuzz_inference(void) {
    if (pick(4) == 1) {
        fuzz_families();
        return;
    }
    model_shape s = make_shape();
    int kind = pick(N_QUERIES), frames = some_frames(&s);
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
