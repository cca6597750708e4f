/* The element-wise work between two steps, done on each register tile of a dense product. It then
 * overlaps the next tile's multiplications, and saves a pass over the message. */
#ifndef ELMARK_RECURSION_EPILOGUE_H
#define ELMARK_RECURSION_EPILOGUE_H

#include "hmm/recursion/layout.h"
#include "runtime/memory.h"

typedef struct {
    const real *factors;
    real *products; /* of the totals and the factors */
    real *ratios;   /* NULL, or predictions that the products are divided by, in place */
    bool is_far;    /* from the processor's caches */
    vec lowest;     /* of all totals so far, where there are no ratios */
} epilogue;

/* The reciprocal does not wait for the step before. */
INLINE vec ratio_of(vec posterior, vec prediction) {
    return posterior * (1 / v_max(prediction, v_set(UNDERFLOW_BOUND)));
}

/* Before the product of the values [first, end). */
INLINE void prefetch_epilogue(const epilogue *self, ptrdiff_t first, ptrdiff_t end,
                              const real *totals) {
    const real *one = self->ratios ? self->factors : self->products,
               *other = self->ratios ? self->ratios : totals;
    UNROLL for (ptrdiff_t at = 0; at < end - first; at += CACHE_LINE / sizeof(real)) {
        __builtin_prefetch(one + first + at);
        __builtin_prefetch(other + first + at);
    }
}

/* For `count` vectors of totals, from value `first` of the message on. */
INLINE void run_epilogue(semiring ring, int count, epilogue *self, vec *totals, ptrdiff_t first) {
    const real *factors = self->factors + first;
    real *products = self->products + first, *ratios = self->ratios;
    if (ring == SUM_PRODUCT && !ratios) {
        vec lowest = self->lowest;
        UNROLL for (int k = 0; k < count; k++) lowest = v_min(lowest, totals[k]);
        self->lowest = lowest;
    }
    UNROLL for (int k = 0; k < count; k++) {
        totals[k] = semiring_times(ring, totals[k], v_load(factors + k * WIDTH));
        v_store(products + k * WIDTH, totals[k]);
    }
    if (ring == SUM_PRODUCT && ratios)
        UNROLL for (int k = 0; k < count; k++) v_store(
            ratios + first + k * WIDTH, ratio_of(totals[k], v_load(ratios + first + k * WIDTH)));
}

#endif
