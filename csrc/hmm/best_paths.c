/* The k best paths, one after another: the serial list Viterbi algorithm (Seshadri and Sundberg
 * 1994). Every path but the best follows a better one back from the end, turns off at some frame
 * to the next best state there, and goes on greedily. So each path that is found offers one
 * candidate per frame, up to the frame at which it turned off itself.
 *
 * A path that has come back to a state of the best one follows that to the start, and only reads
 * what the best one has noted. Where states are tied, paths are of emitters, and each is worth its
 * best path of states. */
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
    /* For each frame of the best path: the next best emitter, and what a turn to it loses. */
    int *runner_up;
    double *loss;
    /* With tied states, for each path and frame: the one state that the path from there on leaves
     * possible, or NO_STATE if there are more. */
    int *only_states;
    candidate *ranking; /* the paths found, and then the best candidates; k in all */
    int64_t n_ranked;
} search;

static void lay_out(arena *memory, void *owner) {
    search *s = owner;
    s->scores = arena_take(memory, s->n_frames,
                           s->model->n_states * elmark_real_bytes(s->model->precision));
    s->values = arena_take(memory, elmark_options_room(s->model), sizeof(double));
    s->runner_up = arena_take(memory, s->n_frames, sizeof(int));
    s->loss = arena_take(memory, s->n_frames, sizeof(double));
    if (s->model->emitter_of_state) {
        s->only_states = arena_take(memory, s->k * s->n_frames, sizeof(int));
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

/* Of the states of `emitter` that `through` allows. */
static int only_state(const search *s, int emitter) {
    int only = NO_STATE, count = 0;
    for (int i = 0; i < s->model->n_states; i++)
        if (s->model->emitter_of_state[i] == emitter && s->through[i] > -INFINITY)
            only = count++ ? NO_STATE : i;
    return only;
}

/* Which of the tied states can go on depends on the path that follows, as far as its next frame
 * with only one. Returns the frame before that, with `through` ready for it. */
static int64_t resume_tied(search *s, const int *only_states, int64_t t) {
    while (t + 1 < s->n_frames && only_states[t + 1] == NO_STATE)
        t++;
    for (int i = 0; t + 1 < s->n_frames && i < s->model->n_states; i++)
        s->through[i] = i == only_states[t + 1] ? 0 : -INFINITY;
    return t;
}

/* The path of this rank is the best one before frame `end`. */
static int follow_best(search *s, int64_t rank, int64_t *paths, int64_t end) {
    memcpy(paths + rank * s->n_frames, paths, end * sizeof *paths);
    if (s->only_states)
        memcpy(s->only_states + rank * s->n_frames, s->only_states, end * sizeof(int));
    double log_prob = s->ranking[rank].log_prob;
    for (int64_t t = end - 1; t >= 0; t--) {
        bool may_rank = s->n_ranked < s->k || log_prob - s->loss[t] > s->ranking[s->k - 1].log_prob;
        if (may_rank && s->runner_up[t] != NO_STATE)
            offer(s, (candidate){log_prob - s->loss[t], rank, t, s->runner_up[t]});
        if (t % 4096 == 0)
            TRY(elmark_report(elmark_poll()));
    }
    return ELMARK_OK;
}

static int follow(search *s, int64_t rank, int64_t *paths) {
    candidate turn = s->ranking[rank];
    int n = s->model->n_emitters,
        *only = s->only_states ? s->only_states + rank * s->n_frames : NULL;
    size_t row_bytes = s->model->n_states * elmark_real_bytes(s->model->precision);
    int64_t *path = paths + rank * s->n_frames, t = turn.frame;
    if (rank > 0)
        memcpy(path + t, paths + turn.parent * s->n_frames + t, (s->n_frames - t) * sizeof *path);
    if (rank > 0 && only) {
        memcpy(only + t, s->only_states + turn.parent * s->n_frames + t,
               (s->n_frames - t) * sizeof *only);
        t = resume_tied(s, only, t);
    }
    for (; t >= 0; t--) {
        if (only || t % 256 == 0)
            TRY(elmark_report(elmark_poll()));
        lattice_row row = {s->scores + t * row_bytes, s->inputs, t + 1};
        int next = t + 1 < s->n_frames ? (int)path[t + 1] : END_OF_PATH;
        if (only)
            value_tied_emitters(s, row, next);
        else
            elmark_lattice_options(s->model, s->into, row, next, s->values);
        if (t > turn.frame)
            continue;
        int taken = t == turn.frame && rank > 0 ? turn.emitter
                                                : elmark_lattice_next_best(s->values, n, NO_STATE);
        int other = elmark_lattice_next_best(s->values, n, taken);
        double loss = other == NO_STATE ? INFINITY : s->values[taken] - s->values[other];
        path[t] = taken;
        if (only)
            only[t] = only_state(s, taken);
        if (other != NO_STATE)
            offer(s, (candidate){turn.log_prob - loss, rank, t, other});
        if (rank == 0) {
            s->runner_up[t] = other;
            s->loss[t] = loss;
        } else if (only ? only[t] != NO_STATE && only[t] == s->only_states[t] : taken == paths[t]) {
            return follow_best(s, rank, paths, t);
        }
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
