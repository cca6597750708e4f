/* The layout of a band in vectors.
 *
 * A strip is ROWS vectors of consecutive states, dealt out as in Farrar's striped Smith-Waterman
 * (2007): state ROWS * lane + r is in vector r. A step then reads the vectors before its own, and
 * only the first needs a shift. A strip stays in registers through a block of frames, and hands its
 * last states to the next strip. Blocks skip the strips that no path can cross. */
#ifndef ELMARK_BAND_STRIPS_H
#define ELMARK_BAND_STRIPS_H

#include "hmm/band/band.h"
#include "runtime/sizes.h"
#include "simd/math.h"

#define PRECISION BY_PRECISION(ELMARK_FLOAT64, ELMARK_FLOAT32)
#define EACH_ROW(r) UNROLL for (int r = 0; r < ROWS; r++)

enum { ROWS = 4, STRIP = ROWS * WIDTH, BLOCK = 32, SPILL = BAND_STEPS - 1 };

INLINE int64_t striped(int64_t state) {
    uint64_t within = (uint64_t)state % STRIP;
    return state - (int64_t)within + (int64_t)(within % ROWS * WIDTH + within / ROWS);
}

/* What a shape's kernel may leave out. CTC has its blanks in the even rows. */
INLINE bool has_step(band_shape shape, int step, int r) {
    return step < 2 || shape == BAND_WEIGHTED || (shape == BAND_CTC && r % 2);
}
INLINE bool has_weight(band_shape shape, int step) { return shape == BAND_WEIGHTED || step == 2; }
INLINE bool is_blank(band_shape shape, int r) { return shape == BAND_CTC && r % 2 == 0; }
/* How many of a strip's last rows have steps into the next lane. */
INLINE int spilled_rows(band_shape shape) { return shape == BAND_WEIGHTED ? 2 : 1; }

/* WIDTH lanes from `from` on, of `low` followed by `high`. */
INLINE vec v_slide(vec low, vec high, int from) {
#ifdef __clang__
    vec slid = low;
    UNROLL for (int i = 0; i < WIDTH; i++) slid[i] =
        (from + i < WIDTH ? low : high)[(from + i) % WIDTH];
    return slid;
#else
    vbits order = {0};
    UNROLL for (int i = 0; i < WIDTH; i++) order[i] = (real_bits)(from + i);
    return __builtin_shuffle(low, high, order);
#endif
}

/* From `first` up to `end`: frames, states or strips. */
typedef struct {
    int64_t first, end;
} range;

/* A block of frames for each column that some state has, with the frames across the lanes. Squares
 * of it are transposed into strips, which costs less than a gather, for any number of columns. */
typedef struct {
    int n_slots;         /* one more slot belongs to the states that pad the last strip */
    int *column_of_slot; /* ascending */
    int *slot_of_state;  /* striped */
    real *values;        /* BLOCK for each slot */
} column_block;

typedef struct {
    const band_task *task;
    int64_t n_strips, n_frames;
    int parts;          /* vectors to a number: a logarithm, or an exponent and a mantissa */
    int reach;          /* the longest step */
    int64_t last_start; /* the highest state that a path can start in */
    column_block scores, posteriors;
    int *slot_of_column; /* scratch */
    vec *weights;        /* [strip][step][part][row] */
    vec *message;        /* [strip][part][row]: the prediction for the next frame */
    double log_scale;    /* taken out of `message` */
    vec *carry;          /* [frame][spilled row][part]: from one strip to the next */
    vec *tile;           /* [WIDTH frames][row] */

    /* The backward pass goes through segments of frames, whose lattices are recomputed from
     * checkpoints, and only where they can lead to its `goal`: the states that it is in. */
    int64_t segment; /* frames; a multiple of BLOCK */
    vec *checkpoints, *lattice;
    int64_t lattice_size; /* in strips */
    int cell_vectors;     /* of a strip's frame in the lattice */
    range frames, strips; /* that the lattice holds */
    range goal;
    vec *posterior;      /* [strip][row] */
    double *step_counts; /* [strip][step][row][lane], if the task has counts */
} band_workspace;

INLINE double factor_of(const band_task *task) { return task->factor ? *task->factor : 1; }

/* The strips with a path from the start to the goal, in the block from frame t. */
INLINE range strips_of_block(const band_workspace *w, int64_t t) {
    int64_t low = max64(w->goal.first - w->reach * (w->frames.end - t), 0);
    int64_t end = min64(w->goal.end, w->last_start + w->reach * (t + BLOCK) + 1);
    return (range){low / STRIP, ceil_div(end, STRIP)};
}

INLINE vec *lattice_at(const band_workspace *w, int64_t t, int64_t strip) {
    uint64_t frame = (uint64_t)(t - w->frames.first);
    int64_t cell =
        (int64_t)(frame / BLOCK) * (w->strips.end - w->strips.first) + strip - w->strips.first;
    return w->lattice + (cell * BLOCK + (int64_t)(frame % BLOCK)) * w->cell_vectors;
}

/* Calls `function` with a constant for its first argument. */
#define BY_SHAPE(shape, function, ...)                                   \
    ((shape) == BAND_CTC         ? function(BAND_CTC, __VA_ARGS__)       \
     : (shape) == BAND_MONOTONIC ? function(BAND_MONOTONIC, __VA_ARGS__) \
                                 : function(BAND_WEIGHTED, __VA_ARGS__))

#endif
