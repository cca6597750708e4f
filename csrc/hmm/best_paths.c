/* The k best paths, one after another: the serial list Viterbi algorithm (Seshadri and Sundberg
 * 1994). Every path but the best follows a better one back from the end, turns off at some frame
 * to the next best state there, and goes on greedily. So each path that is found offers one
 * candidate per frame, up to the frame at which it turned off itself.
 *
 * Where states are tied, paths are of emitters, and each is worth its best path of states. */
#include <math.h>
#include <string.h>

#include "hmm/durations/segments.h"
#include "hmm/model.h"
#include "hmm/recursion/lattice.h"
#include "linalg/matrix.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/status.h"

typedef struct {
    double log_prob;
    int64_t parent, frame;
    int emitter; /* at that frame; NO_STATE for the best one */
} candidate;

typedef struct {
    const chain *model;
    log_transitions into;
    int64_t n_frames, k;
    const elmark_matrix *inputs;
    char *scores;
    double *values; /* of each emitter at one frame, given the path after it */
    /* With tied states: the values of each state at this frame and the next, and room for options.
     */
    double *through, *through_next, *options;
    candidate *ranking; /* the paths found, and then the best candidates; k in all */
    int64_t n_ranked;
} search;

static void lay_out(arena *memory, void *owner) {
    search *s = owner;
    s->scores = arena_take(memory, s->n_frames,
                           s->model->n_states * elmark_real_bytes(s->model->precision));
    s->values = arena_take(memory, elmark_options_room(s->model), sizeof(double));
    if (s->model->emitter_of_state) {
        s->through = arena_take(memory, s->model->n_states, sizeof(double));
        s->through_next = arena_take(memory, s->model->n_states, sizeof(double));
        s->options = arena_take(memory, elmark_options_room(s->model), sizeof(double));
    }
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

/* Lets the paths that reach state `next`, the best of which has `value`, raise `through`. */
static void lead_into(const search *s, lattice_row row, int next, double value) {
    elmark_lattice_options(s->model, s->into, row, next, s->options);
    int n = s->model->n_states, best = elmark_lattice_next_best(s->options, n, NO_STATE);
    for (int i = 0; best != NO_STATE && i < n; i++) {
        double offered = value - (s->options[best] - s->options[i]);
        s->through[i] = offered > s->through[i] ? offered : s->through[i];
    }
}

static void value_tied_emitters(search *s, lattice_row row, int next) {
    const int *emitter_of = s->model->emitter_of_state;
    int n = s->model->n_states;
    double *later = s->through;
    s->through = s->through_next;
    s->through_next = later;
    for (int i = 0; i < n; i++)
        s->through[i] = s->values[i] = -INFINITY;
    if (next == END_OF_PATH)
        lead_into(s, row, END_OF_PATH, 0);
    for (int j = 0; j < n; j++)
        if (emitter_of[j] == next && later[j] > -INFINITY)
            lead_into(s, row, j, later[j]);
    for (int i = 0; i < n; i++)
        s->values[emitter_of[i]] = fmax(s->values[emitter_of[i]], s->through[i]);
}

static int follow(search *s, int64_t rank, int64_t *paths) {
    candidate turn = s->ranking[rank];
    int n = s->model->n_emitters;
    bool tied = s->model->emitter_of_state != NULL;
    size_t row_bytes = s->model->n_states * elmark_real_bytes(s->model->precision);
    int64_t *path = paths + rank * s->n_frames;
    if (rank > 0)
        memcpy(path, paths + turn.parent * s->n_frames, s->n_frames * sizeof *path);
    /* Which of the tied states can go on depends on all of the path that follows. */
    for (int64_t t = tied ? s->n_frames - 1 : turn.frame; t >= 0; t--) {
        if (tied || t % 256 == 0)
            TRY(elmark_report(elmark_poll()));
        lattice_row row = {s->scores + t * row_bytes, s->inputs, t + 1};
        int next = t + 1 < s->n_frames ? (int)path[t + 1] : END_OF_PATH;
        if (tied)
            value_tied_emitters(s, row, next);
        else
            elmark_lattice_options(s->model, s->into, row, next, s->values);
        if (t > turn.frame)
            continue;
        int taken = t == turn.frame && rank > 0 ? turn.emitter
                                                : elmark_lattice_next_best(s->values, n, NO_STATE);
        int other = elmark_lattice_next_best(s->values, n, taken);
        path[t] = taken;
        if (other != NO_STATE)
            offer(s, (candidate){turn.log_prob - (s->values[taken] - s->values[other]), rank, t,
                                 other});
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
    return ELMARK_OK;
}

int elmark_hmm_best_paths(const elmark_hmm *hmm, const elmark_sequences *data, int k,
                          double *log_probs, int64_t *paths) {
    job work;
    TRY(elmark_job_init(&work, hmm, data));
    REQUIRE(work.n_sequences == 1, "the best paths are those of one sequence, not of %lld",
            (long long)work.n_sequences);
    REQUIRE(!is_block(&work), "the best paths are those of a whole sequence");
    REQUIRE(!is_graph(&hmm->chain), "a graph of log weights gives only its one best path");
    REQUIRE(!is_semi_markov(hmm->segments), "a model with durations gives only its one best path");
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
