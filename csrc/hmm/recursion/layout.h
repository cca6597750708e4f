/* How a message lies in vectors. In both layouts state i of a lane is at i * LANES + lane, and a
 * message is a number of rows of VECTORS vectors each. */
#ifndef ELMARK_RECURSION_LAYOUT_H
#define ELMARK_RECURSION_LAYOUT_H

#include "hmm/emissions/panel.h"
#include "simd/math.h"

/* Each of the two source files chooses its layout; a header on its own gets this one. */
#ifndef ACROSS_CHUNKS
#define ACROSS_CHUNKS 1
#endif

enum {
    LANES = ACROSS_CHUNKS ? PANEL_LANES : 1,
    VECTORS = ACROSS_CHUNKS ? TILE_VECTORS : 1,
    ROW = VECTORS * WIDTH, /* values in a row */
};

/* The least prediction that scaled arithmetic can be trusted with; see scaled.h. */
enum { UNDERFLOW_EXPONENT = BY_PRECISION(-900, -84) };
#define UNDERFLOW_BOUND BY_PRECISION(0x1p-900, 0x1p-84f)

#define EACH_VECTOR(v) UNROLL for (int v = 0; v < VECTORS; v++)
/* Unrolls whole for a few states, so that a message in a local array can live in registers. */
enum { FEW_STATES = ACROSS_CHUNKS || WIDTH < 4 ? 4 : 8 };
#define EACH_ROW(r, rows) UNROLL_4 for (ptrdiff_t r = 0; r < (rows); r++)
/* Runs its body for each bit of a mask of lanes. */
#define EACH_LANE_IN(mask, lane)                                                      \
    for (uint32_t rest_ = (mask), lane; rest_ && (lane = __builtin_ctz(rest_), true); \
         rest_ &= rest_ - 1)

static const uint32_t ALL_LANES = (uint32_t)((UINT64_C(1) << LANES) - 1);

INLINE ptrdiff_t rows_for(ptrdiff_t n_states) {
    return ACROSS_CHUNKS ? n_states : ceil_div(n_states, WIDTH);
}
INLINE vec row_load(const real *message, ptrdiff_t row, int v) {
    return v_load(message + row * ROW + v * WIDTH);
}
INLINE void row_store(real *message, ptrdiff_t row, int v, vec x) {
    v_store(message + row * ROW + v * WIDTH, x);
}

/* A row's part of an array that has one number per state, whatever the lane. */
INLINE vec per_state(const real *values, ptrdiff_t row) {
    return ACROSS_CHUNKS ? v_set(values[row]) : v_load(values + row * WIDTH);
}

/* A state's value in each lane, to be combined with a row of a message. */
INLINE vec of_state(const real *message, ptrdiff_t state, int v) {
    return ACROSS_CHUNKS ? row_load(message, state, v) : v_set(message[state]);
}

/* Finish a reduction over rows, so that each lane holds that of all its states. */
INLINE vec max_of_states(vec x) { return ACROSS_CHUNKS ? x : v_across_max(x); }
INLINE vec sum_of_states(vec x) { return ACROSS_CHUNKS ? x : v_across_sum(x); }

INLINE vec message_max(const real *message, ptrdiff_t rows, int v) {
    vec highest = v_set(-INFINITY);
    EACH_ROW(r, rows) highest = v_max(highest, row_load(message, r, v));
    return max_of_states(highest);
}

INLINE vec message_sum(const real *message, ptrdiff_t rows, int v) {
    vec sum = row_load(message, 0, v);
    for (ptrdiff_t r = 1; r < rows; r++)
        sum += row_load(message, r, v);
    return sum_of_states(sum);
}

INLINE void copy_rows(real *to, const real *from, ptrdiff_t rows) {
    EACH_ROW(r, rows) EACH_VECTOR(v) row_store(to, r, v, row_load(from, r, v));
}

/* Blocks of nearly equal size: a last one of a row or two would wait on its own latency. */
INLINE ptrdiff_t block_size(ptrdiff_t left, ptrdiff_t most) {
    return left >= 2 * most ? most : left > most ? (left + 1) / 2 : left;
}

/* Runs the statement `run(size)` with `count`, which is at most `most`, as a constant. */
#define BLOCK_CASE(size, most, run) \
    case size:                      \
        if (size <= (int)most)      \
            run(size);              \
        break;
#define WITH_BLOCK_SIZE(count, most, run)                                          \
    switch (count) {                                                               \
        BLOCK_CASE(1, most, run)                                                   \
        BLOCK_CASE(2, most, run)                                                   \
        BLOCK_CASE(3, most, run)                                                   \
        BLOCK_CASE(4, most, run)                                                   \
        BLOCK_CASE(5, most, run)                                                   \
        BLOCK_CASE(6, most, run) BLOCK_CASE(7, most, run) BLOCK_CASE(8, most, run) \
    }

static inline void fill(real *values, ptrdiff_t count, real value) {
    for (ptrdiff_t i = 0; i < count; i += WIDTH)
        v_store(values + i, v_set(value));
}

#endif
