/* Steps of a few states, which are compiled for each number so that they run in registers. */
#ifndef ELMARK_RECURSION_FEW_STATES_H
#define ELMARK_RECURSION_FEW_STATES_H

#include "hmm/recursion/layout.h"
#include "hmm/recursion/transition.h"

/* Term k of a short sum. The first needs no addition, which shortens the wait for the total. */
INLINE void add_term(semiring ring, int k, vec weight, vec source, vec *total) {
    *total = k == 0 ? semiring_times(ring, weight, source)
                    : semiring_step_in_tile(ring, ACROSS_CHUNKS * k, weight, source, *total);
}

INLINE void multiply_few(semiring ring, int few, const transition *self, const real *in,
                         real *out) {
    int rows = (int)rows_for(few);
    /* A lone message waits for each addition, so it keeps two totals. */
    int chains = ACROSS_CHUNKS || few < 4 ? 1 : 2;
    vec totals[2][FEW_STATES * VECTORS];
    UNROLL for (int k = 0; k < few; k++) {
        UNROLL for (int r = 0; r < rows; r++) {
            vec weight = ACROSS_CHUNKS ? v_set(self->matrix[r * self->stride + k])
                                       : v_load(self->matrix + k * self->stride + r * WIDTH);
            EACH_VECTOR(v)
            add_term(ring, k / chains, weight, of_state(in, k, v),
                     totals[k % chains] + r * VECTORS + v);
        }
    }
    UNROLL for (int r = 0; r < rows * (chains - 1); r++) totals[0][r] =
        ring == MAX_PLUS ? v_max(totals[0][r], totals[1][r]) : totals[0][r] + totals[1][r];
    tile_store(rows, VECTORS, totals[0], out, ROW);
}

/* 0, or else the number of states, if it is one that functions with a `few` are compiled for. */
static int few_states(const transition *self) {
    return self->matrix && (ACROSS_CHUNKS || !self->varies) && self->n_states >= 2 &&
                   self->n_states <= FEW_STATES
               ? (int)self->n_states
               : 0;
}

/* With a few states a step is as long as its latency. So under a fixed matrix the passes hold their
 * messages in registers, in loops that call nothing. */
INLINE bool is_held(int few, const transition *step) {
    return !ELMARK_SMALL && few && !(ACROSS_CHUNKS && step->varies);
}

/* Calls the always-inlined `function(few, ...)` with `few` as a constant. */
#define FEW_CASE(size, few, function, ...) \
    (size <= FEW_STATES && (few) == size) ? function(size <= FEW_STATES ? size : 0, __VA_ARGS__):
#define WITH_FEW(...)                                                               \
    (FEW_CASE(2, __VA_ARGS__) FEW_CASE(3, __VA_ARGS__) FEW_CASE(4, __VA_ARGS__)     \
         FEW_CASE(5, __VA_ARGS__) FEW_CASE(6, __VA_ARGS__) FEW_CASE(7, __VA_ARGS__) \
             FEW_CASE(8, __VA_ARGS__) MANY_CASE(__VA_ARGS__))
#define MANY_CASE(few, function, ...) function(0, __VA_ARGS__)

#endif
