/* The steps from the ends of segments to the starts of the next, for a vector of states at once. */
#ifndef ELMARK_DURATIONS_ARRIVALS_H
#define ELMARK_DURATIONS_ARRIVALS_H

#include "hmm/durations/recursion.h"

_Static_assert(ARRIVAL_LANES % WIDTH == 0, "a vector of states lies within one block");

/* The rows of the arrivals that lead into state j and its neighbours. */
#define EACH_ARRIVAL(row, ways, j)                              \
    for (int64_t row = (ways)->starts[(j) / ARRIVAL_LANES],     \
                 end = (ways)->starts[(j) / ARRIVAL_LANES + 1]; \
         row < end; row++)

INLINE vec arrival_exponents(const arrivals *ways, int64_t row, int64_t j, const cell *before) {
    return v_load(ways->exponents + lane_of_arrival(row, j)) +
           before[ways->sources[row]].ending.exponent;
}

/* In units of 2^top. */
INLINE vec arrival_terms(const arrivals *ways, int64_t row, int64_t j, const cell *before,
                         vec top) {
    return v_load(ways->mantissas + lane_of_arrival(row, j)) *
           before[ways->sources[row]].ending.mantissa *
           v_pow2(arrival_exponents(ways, row, j, before) - top);
}

/* Sums are kept as they come: normalising them would round an exponent that is beyond 2^53, and
 * the shares of their terms would no longer add up to 1. */
INLINE void sum_arrivals(const recursion *r, const cell *before, cell *now) {
    const arrivals *ways = r->arrivals;
    for (int64_t j = 0; j < r->n; j += WIDTH) {
        vec top = v_set(-DBL_MAX), sum = v_zero();
        EACH_ARRIVAL(row, ways, j) top = v_max(top, arrival_exponents(ways, row, j, before));
        EACH_ARRIVAL(row, ways, j) sum += arrival_terms(ways, row, j, before, top);
        for (int lane = 0; lane < WIDTH && j + lane < r->n; lane++)
            now[j + lane].entering = (extended){sum[lane], top[lane]};
    }
}

/* Gives the segments that start at frame t + 1 to those that end at t. */
INLINE void share_among_arrivals(recursion *r, int64_t t) {
    const arrivals *ways = r->arrivals;
    const cell *before = cells_at(r, t), *after = cells_at(r, t + 1);
    vec *ends = r->partial_ends, iota = v_iota();
    for (int64_t j = 0; j < r->n; j += WIDTH) {
        vec factor = v_zero(), top = v_zero();
        for (int lane = 0; lane < WIDTH && j + lane < r->n; lane++) {
            double *begins = begins_at(r->windows + j + lane, t + 1);
            extended entering = after[j + lane].entering;
            vmask is_own = v_equal(iota, v_set(lane));
            factor = v_select(is_own, v_set(*begins > 0 ? *begins / entering.mantissa : 0), factor);
            top = v_select(is_own, v_set(entering.exponent), top);
            *begins = 0;
        }
        EACH_ARRIVAL(row, ways, j) {
            vec share = factor * arrival_terms(ways, row, j, before, top);
            ends[ways->sources[row]] += share;
            if (r->own->statistics) {
                double *counts = r->arrival_counts + lane_of_arrival(row, j);
                v_store(counts, v_load(counts) + share);
            }
        }
    }
    for (int64_t i = 0; i < r->n; i++) {
        r->ends[i] = v_sum(ends[i]);
        ends[i] = v_zero();
    }
}

static void export_arrival_counts(const recursion *r) {
    for (int64_t at = 0; at < r->arrivals->n_rows * ARRIVAL_LANES; at++)
        if (r->arrivals->entries[at] >= 0)
            r->own->statistics[r->n + r->arrivals->entries[at]] += r->arrival_counts[at];
}

static void best_arrivals(const segment_chain *self, int table, const best_path *ending,
                          best_path *entering) {
    const arrivals *ways = &self->arrivals;
    const double *logs = ways->logs + table * ways->n_rows * ARRIVAL_LANES;
    for (int64_t j = 0; j < self->n_states; j += WIDTH) {
        vec best = v_set(-INFINITY), segments = v_set(NO_SEGMENT);
        EACH_ARRIVAL(row, ways, j) {
            const best_path *source = ending + ways->sources[row];
            vec option = v_load(logs + lane_of_arrival(row, j)) + source->log_prob;
            segments = v_select(v_less(best, option), v_set((double)source->segment), segments);
            best = v_max(best, option);
        }
        for (int lane = 0; lane < WIDTH && j + lane < self->n_states; lane++)
            entering[j + lane] = (best_path){best[lane], (int64_t)segments[lane]};
    }
}

#endif
