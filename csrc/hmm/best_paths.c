/* The k best paths, one after another. Every path but the best follows a better one back from the
 * end, turns off at some frame to the next best state there, and goes on greedily. So each path
 * that is found offers one candidate per frame, up to the frame at which it turned off itself. */
#include <string.h>

#include "hmm/lattice.h"
#include "hmm/model.h"
#include "linalg/matrix.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/status.h"

typedef struct {
    double log_prob;
    int64_t parent, frame;
    int state; /* at that frame; NO_STATE for the best one */
} candidate;

typedef struct {
    const chain *model;
    log_transitions into;
    int64_t n_frames, k;
    const elmark_matrix *inputs;
    char *scores;
    double *values;
    candidate *ranking; /* the paths found, and then the best candidates; k in all */
    int64_t n_ranked;
} search;

static void lay_out(arena *memory, void *owner) {
    search *s = owner;
    s->scores = arena_take(memory, s->n_frames,
                           s->model->n_states * elmark_real_bytes(s->model->precision));
    s->values = arena_take(memory, s->model->n_states, 2 * sizeof(double));
    s->ranking = arena_take(memory, s->k, sizeof(candidate));
}

static void offer(search *s, candidate offered) {
    int64_t place = s->n_ranked;
    while (place > offered.parent + 1 && s->ranking[place - 1].log_prob < offered.log_prob)
        place--;
    if (place == s->k)
        return;
    s->n_ranked += s->n_ranked < s->k;
    memmove(s->ranking + place + 1, s->ranking + place,
            (s->n_ranked - 1 - place) * sizeof(candidate));
    s->ranking[place] = offered;
}

static int follow(search *s, int64_t rank, int64_t *paths) {
    candidate turn = s->ranking[rank];
    int n = s->model->n_states;
    int64_t *path = paths + rank * s->n_frames;
    if (rank > 0)
        memcpy(path, paths + turn.parent * s->n_frames, s->n_frames * sizeof *path);
    for (int64_t t = turn.frame; t >= 0; t--) {
        const char *scores = s->scores + t * n * elmark_real_bytes(s->model->precision);
        elmark_lattice_options(s->model, s->into, (lattice_row){scores, s->inputs, t + 1},
                               t + 1 < s->n_frames ? (int)path[t + 1] : END_OF_PATH, s->values);
        int state = t == turn.frame && rank > 0 ? turn.state
                                                : elmark_lattice_next_best(s->values, n, NO_STATE);
        int other = elmark_lattice_next_best(s->values, n, state);
        path[t] = state;
        if (other != NO_STATE)
            offer(s, (candidate){turn.log_prob - (s->values[state] - s->values[other]), rank, t,
                                 other});
        if (t % 256 == 0)
            TRY(elmark_report(elmark_poll()));
    }
    return ELMARK_OK;
}

static int run(search *s, job *work, double *log_probs, int64_t *paths) {
    work->maximise = true;
    work->log_filtered = s->scores;
    TRY(elmark_job_run(work, false));
    s->ranking[s->n_ranked++] = (candidate){work->log_prob, -1, s->n_frames - 1, NO_STATE};
    for (int64_t rank = 0; rank < s->n_ranked; rank++) {
        log_probs[rank] = s->ranking[rank].log_prob;
        TRY(follow(s, rank, paths));
    }
    for (int64_t i = 0; s->model->emitter_of_state && i < s->n_ranked * s->n_frames; i++)
        paths[i] = s->model->emitter_of_state[paths[i]];
    return ELMARK_OK;
}

int elmark_hmm_best_paths(const elmark_hmm *hmm, const elmark_sequences *data, int k,
                          double *log_probs, int64_t *paths) {
    job work;
    TRY(elmark_job_init(&work, hmm, data));
    REQUIRE(work.n_sequences == 1, "the best paths are those of one sequence, not of %lld",
            (long long)work.n_sequences);
    REQUIRE(!is_stretch(&work), "the best paths are those of a whole sequence");
    REQUIRE(k >= 1, "k must be at least 1, not %d", k);
    REQUIRE(log_probs && (paths || work.frames.rows == 0), "an output array is NULL");
    search s = {&hmm->chain, elmark_log_transitions(&hmm->chain, FORWARD), work.frames.rows, k,
                .inputs = &work.inputs};
    void *memory = s.into.matrix || s.into.edges ? arena_allocate(lay_out, &s) : NULL;
    if (!memory)
        return elmark_report(ELMARK_NO_MEMORY);
    int status = run(&s, &work, log_probs, paths);
    elmark_release(memory);
    return status == ELMARK_OK ? (int)s.n_ranked : status;
}
