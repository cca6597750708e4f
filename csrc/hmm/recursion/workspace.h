/* The workspace of a recursion.
 *
 * With b the likelihoods of a frame and A the matrix, a forward step is
 *     filtered = predicted * b,   next predicted = filtered A,
 * each up to a scale that scale_state records. Steps are taken in tiles, whose likelihoods are
 * computed at once and stay in cache. */
#ifndef ELMARK_RECURSION_WORKSPACE_H
#define ELMARK_RECURSION_WORKSPACE_H

#include "hmm/model.h"
#include "hmm/recursion/layout.h"
#include "hmm/recursion/transition.h"
#include "runtime/memory.h"

/* The normalisation of the forward message. A checkpoint is a copy of the two. */
typedef struct {
    double log_scale[LANES];    /* of the filtered message, since its sequence or chunk began */
    double log_prob[LANES];     /* of what the lane's chunk has finished */
    real last_log_total[LANES]; /* of the filtered message, for log_c */
    bool extended;              /* the message is in mantissas and exponents */
} scale_state;

typedef struct {
    int64_t first; /* step of the recursion */
    int length;
    bool extended;
    real *filtered, *predicted; /* predicted[s] comes from filtered[s], and is for the next frame */
    real *mantissas, *exponents; /* of filtered, in extended range */
} tile;

typedef struct {
    const job *job;
    const chain *chain;
    const emissions *emissions;
    recursion_request request;
    semiring ring;
    backward_pass backward;
    ptrdiff_t n, rows, size, stride; /* states; rows and values of a message; values between two */
    ptrdiff_t frame_stride;          /* in bytes; 0 unless the frames lie close together */
    vec padding;                     /* inf where the last row has no state, otherwise 0 */
    transition ahead, back;
    pruning pruning;
    int failure;

    chunk *chunks[LANES], no_chunk;
    int64_t origin[LANES]; /* the frame of each lane's step 0 */
    int64_t cursor[LANES]; /* a sequence near each lane */
    int64_t steps, window; /* of the whole recursion; of it that the lattice holds */
    int tile_length;

    scale_state scale;
    double
        recent_log_scale[LANES]; /* this tile's part, kept apart so that long sums stay accurate */
    real *message, *message_exponents;
    real *checkpoints;
    scale_state *checkpoint_scales;

    /* The lattice. A stride of zero keeps only the current step. */
    real *filtered, *predicted, *extended_lattice;
    ptrdiff_t filtered_stride, predicted_stride, extended_stride;
    bool *tile_is_extended;

    /* The current tile. The masks of lanes have an entry for the step after it too. */
    uint32_t *starts, *boundaries; /* the frame starts a sequence; it is a chunk's begin or end */
    uint32_t *marks;               /* either */
    int lowest_mark, highest_mark; /* steps; crossed if there is none */
    bool any_starts;
    int64_t tile_first;
    frame_block block;
    int owned_from[PANEL_LANES],
        owned_to[PANEL_LANES]; /* steps of the block that are the chunk's */
    real *likelihoods,
        *shifts; /* the log of the likelihoods' scale is in shifts[step * LANES + lane] */
    real *likelihood_exponents;                        /* in an extended-range tile */
    real *results;                                     /* one message per step */
    real *log_totals;                                  /* like shifts */
    real *staging[3], *emitters, *shift_panel, *spill; /* panels */
    void *scratch;
    real *states; /* [step * LANES + lane] of a backtrace */

    /* Transitions that depend on inputs; see varying.h. */
    int *symbols; /* [lane * tile_length + step] */
    const real *log_tables;
    real *choices; /* of both passes */
    real *covariates, *input_buffer;
    real *log_row_totals;                 /* a panel; see defers_totals */
    real *matrix_panels[2], *matrices[2]; /* by number_form; the second are N messages per step */
    real *by_lane;                        /* one message, lane after lane */
    real *column;                         /* 2 N values */
    real *by_frame, *count_panels;
    int *frame_lists;

    real *posterior;         /* of the frame after the current one */
    real next_states[LANES]; /* the same for a backtrace */
    real *underflowed, *haloed[2];
    double *weights; /* N */
    double *start_room;
    void *memory;
} workspace;

/* What a best path does without. A small build reaches it through the job, so that a program which
 * only decodes does not link it. */
typedef struct optional_passes {
    int (*sweep_sums)(workspace *w, tile *t);
    void (*write_forward_outputs)(workspace *w, const tile *t);
    int (*smooth)(workspace *w, tile *t);
    void (*sample_predecessors)(workspace *w, const tile *t, int s, real *states);
} optional_passes;

#define OPTIONAL_PASS(w, name) (ELMARK_SMALL ? (w)->job->optional_passes->name : name)

static bool lacks_last_input(const workspace *w) {
    return w->job->boundaries.next_prediction && w->job->inputs.rows == w->job->frames.rows;
}

static bool picks_tables(const workspace *w) {
    return ACROSS_CHUNKS && w->chain->kind == ELMARK_TABLES && w->n <= FEW_STATES &&
           w->chain->n_inputs + lacks_last_input(w) <= CHOICES;
}

/* Viterbi may leave logistic transitions unnormalised, and take the log of each row's total from
 * that state's likelihood instead. Its backtrace then needs no exponentials. */
static bool defers_totals(const workspace *w) {
    return w->chain->kind == ELMARK_LOGISTIC && w->ring == MAX_PLUS && !w->job->log_filtered;
}

/* The tile at step `first`, which is step `offset` of the lattice. */
static tile tile_at(const workspace *w, int64_t first, int64_t offset) {
    offset = w->backward ? offset : 0;
    return (tile){first, (int)min64(w->tile_length, w->steps - first), false,
                  w->filtered + offset * w->filtered_stride,
                  .predicted = w->predicted + offset * w->predicted_stride};
}

INLINE real *filtered_at(const workspace *w, const tile *t, int s) {
    return t->filtered + s * w->filtered_stride;
}

/* The prediction for step s, up to the one after the tile. */
INLINE real *predicted_at(const workspace *w, const tile *t, int s) {
    return s ? t->predicted + (s - 1) * w->predicted_stride : w->message;
}

/* Where the lattice records that a tile is in extended range. */
static bool *extended_flag(const workspace *w, const tile *t) {
    return w->tile_is_extended + (t->filtered - w->filtered) / (w->tile_length * w->stride);
}

/* Where a frame of the job is in the caller's arrays. */
INLINE int64_t row_of(const workspace *w, int64_t frame) {
    return w->job->way == FORWARD ? frame : w->job->frames.rows - 1 - frame;
}

/* The input that governs the step from a frame to the next. */
static int64_t first_input(const workspace *w, int64_t frame) {
    return frame + (w->job->way == FORWARD);
}

static bool owns(const workspace *w, int lane, int64_t step) {
    int64_t frame = w->origin[lane] + step;
    return frame >= w->chunks[lane]->begin && frame < w->chunks[lane]->end;
}

#endif
