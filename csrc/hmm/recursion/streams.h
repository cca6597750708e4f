/* Runs of memory that are prefetched a few lines at a time. The lanes follow more streams than the
 * hardware does, and prefetches beyond about 16 at once are dropped. */
#ifndef ELMARK_RECURSION_STREAMS_H
#define ELMARK_RECURSION_STREAMS_H

#include "hmm/recursion/layout.h"
#include "runtime/memory.h"

enum { PAIR_BYTES = 2 * CACHE_LINE };

/* A run for each lane. Addresses are integers, since they may lie beyond their array. */
typedef struct {
    uintptr_t at, end; /* what is left of the current run */
    int pairs;         /* of lines, in each turn; 0 if there is nothing to fetch */
    int lane;
    uintptr_t row_bytes, run_bytes, starts[LANES];
} streams;

/* After the last run comes the first again. */
INLINE void prefetch_turn(streams *self) {
    uintptr_t at = self->at;
    for (int left = ELMARK_SMALL ? 0 : self->pairs; left > 0; left--, at += PAIR_BYTES) {
        if (__builtin_expect(at >= self->end, 0)) {
            at = self->starts[self->lane++ % (unsigned)LANES];
            self->end = at + self->run_bytes;
        }
        __builtin_prefetch((const void *)at);
        __builtin_prefetch((const void *)(at + CACHE_LINE));
    }
    self->at = at;
}

#endif
