/* The state of the sums over a group's segmentations. Time counts the frames of the job. */
#ifndef ELMARK_DURATIONS_RECURSION_H
#define ELMARK_DURATIONS_RECURSION_H

#include "hmm/durations/blocks.h"
#include "hmm/durations/window.h"
#include "hmm/model.h"
#include "runtime/status.h"

/* What the forward pass finds for one state at one frame. */
typedef struct {
    extended entering; /* P(a segment starts here, the frames before) */
    extended ending;   /* P(one ends here, the frames up to here); or goes on, at the last frame */
    extended total;    /* the sum of terms that gave `ending` */
    start_range starts;
} cell;

typedef struct {
    group *own;
    const job *work;
    const segment_state *states;
    const arrivals *arrivals;
    int64_t n;
    segment_block block;
    window *windows;
    int64_t room; /* in frames, of a window: a whole block if a backward pass follows */
    /* If a backward pass follows, a row for the frame before the block and for each of its own.
     * Otherwise one for all. */
    cell *cells;
    int64_t cell_stride;
    extended *occupancy;    /* N, in proportion to a distribution of the state */
    double *ends;           /* N: the posterior of ending at the frame at hand */
    vec *partial_ends;      /* N: zeros, in which those are summed */
    double *arrival_counts; /* with statistics: for each lane of the arrivals */

    /* Their mantissas take the place of the logs. Each frame's are divided by exp(shift). */
    evidence likelihoods;
    double *exponents, *shifts;
} recursion;

INLINE cell *cells_at(const recursion *r, int64_t t) {
    return r->cells + (t + 1 - r->block.begin) * r->cell_stride;
}

/* The last frame of a sequence ends no segment: it shows only that one has lasted so long. */
INLINE bool is_censored(const recursion *r, int64_t t) {
    return t == r->block.end - 1 && !r->block.goes_on;
}

INLINE by_age ages_at(const recursion *r, const window *w, int64_t t) {
    return is_censored(r, t) ? w->table.lasts : w->table.ends;
}

#endif
