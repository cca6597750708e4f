/* The element-wise work between two steps, done on each register tile of a dense product. It then
 * overlaps the next tile's multiplications, and saves a pass over the message. */
#ifndef ELMARK_RECURSION_EPILOGUE_H
#define ELMARK_RECURSION_EPILOGUE_H

#include "hmm/recursion/layout.h"
#include "hmm/recursion/streams.h"

typedef struct {
    const real *factors; /* NULL if only the totals are wanted */
    real *products;      /* of the totals and the factors */
    real *ratios;        /* NULL, or predictions that the products are divided by, in place */
    bool is_far;         /* from the processor's caches */
    vec lowest;          /* of all totals so far, where there are no ratios */
    streams *ahead;      /* take a turn with each tile */
} epilogue;

/* The reciprocal does not wait for the step before. */
INLINE vec ratio_of(vec posterior, vec prediction) {
    return posterior * (1 / v_max(prediction, v_set(UNDERFLOW_BOUND)));
}

/* GCC would otherwise keep a counter for each vector's address, and spill them all. */
INLINE real *opaque(const real *address) {
    __asm__("" : "+r"(address));
    return (real *)address;
}

/* Before the product of `count` values from `first` on. */
INLINE void prefetch_epilogue(const epilogue *self, ptrdiff_t first, int count,
                              const real *totals) {
    prefetch_turn(self->ahead);
    if (!self->is_far)
        return;
    const real *one = opaque((totals ? self->products : self->factors) + first),
               *other = totals ? totals : self->ratios;
    other = other ? opaque(other + first) : one;
    UNROLL for (int at = 0; at < count; at += CACHE_LINE / sizeof(real)) {
        __builtin_prefetch(one + at);
        __builtin_prefetch(other + at);
    }
}

/* For `count` vectors of totals, from value `first` of the message on. */
INLINE void run_epilogue(semiring ring, int count, epilogue *self, const vec *totals,
                         ptrdiff_t first) {
    if (self->factors) {
        const real *factors = opaque(self->factors + first);
        real *products = opaque(self->products + first);
        if (ring == SUM_PRODUCT && self->ratios) {
            real *ratios = opaque(self->ratios + first);
            UNROLL for (int k = 0; k < count; k++) {
                vec product = totals[k] * v_load(factors + k * WIDTH);
                v_store(ratios + k * WIDTH, ratio_of(product, v_load(ratios + k * WIDTH)));
                v_store(products + k * WIDTH, product);
            }
            return;
        }
        UNROLL for (int k = 0; k < count; k++) v_store(
            products + k * WIDTH, semiring_times(ring, totals[k], v_load(factors + k * WIDTH)));
    }
    if (ring == SUM_PRODUCT) {
        vec lowest[] = {self->lowest, totals[0]};
        UNROLL for (int k = 1; k < count; k++) lowest[k % 2] = v_min(lowest[k % 2], totals[k]);
        self->lowest = v_min(lowest[0], lowest[1]);
    }
}

#endif
