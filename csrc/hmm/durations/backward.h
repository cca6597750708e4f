/* The backward passes over what the forward pass has kept: smoothing, and drawing a path. Both
 * divide a probability among the terms that the forward pass summed, so all values lie in [0, 1]
 * and none is a difference. */
#ifndef ELMARK_DURATIONS_BACKWARD_H
#define ELMARK_DURATIONS_BACKWARD_H

#include "hmm/durations/forward.h"
#include "runtime/random.h"

/* By frame: P(a segment of state j starts there, and ends at the frame at hand or later). */
INLINE double *begins_of(const recursion *r, int64_t j) {
    return r->begins + j * (r->own->longest + WIDTH);
}

/* Gives the segments that start at frame t + 1 to those that end at t. */
INLINE void share_among_arrivals(recursion *r, int64_t t) {
    const cell *before = cells_at(r, t), *after = cells_at(r, t + 1);
    double *steps = r->own->statistics ? r->own->statistics + r->n : NULL;
    for (int64_t i = 0; i < r->n; i++)
        r->ends[i] = 0;
    for (int64_t j = 0; j < r->n; j++) {
        double *begins = begins_of(r, j) + t + 1;
        if (*begins == 0)
            continue;
        double factor = *begins / after[j].entering.mantissa;
        for (const arrival *way = r->states[j].arrivals; way < r->states[j].arrivals_end; way++) {
            extended term = term_of_arrival(way, before);
            double share =
                factor * term.mantissa * power_of_two(term.exponent - after[j].entering.exponent);
            r->ends[way->source] += share;
            if (steps)
                steps[way->entry] += share;
        }
        *begins = 0;
    }
}

/* Gives the segments of a state that end at frame t to their starts. Returns the state's posterior.
 */
INLINE double share_among_starts(recursion *r, int64_t j, int64_t t) {
    const cell *now = cells_at(r, t) + j;
    const window *w = r->windows + j;
    terms ending = terms_of(w, now->starts, ages_at(r, w, t), t);
    double *begins = begins_of(r, j) + now->starts.oldest, *counts = NULL;
    if (r->own->statistics)
        counts = duration_counts(r->own, j, t == r->length - 1) - (t + 1 - now->starts.oldest);
    vec factor = v_set(r->ends[j] > 0 ? r->ends[j] / now->total.mantissa : 0);
    vec top = v_set(now->total.exponent), covering = v_zero();
    for (int64_t k = 0; k < ending.count; k += WIDTH) {
        vec share = terms_at(&ending, k, top) * factor, sum = v_load(begins + k) + share;
        v_store(begins + k, sum);
        covering += sum;
        if (counts)
            v_store(counts + k, v_load(counts + k) + share);
    }
    r->own->operations += ending.count;
    return v_sum(covering);
}

static int smooth(recursion *r) {
    const cell *last = cells_at(r, r->length - 1);
    extended total = sum_endings(r, last);
    for (int64_t j = 0; j < r->n; j++) {
        r->ends[j] = share_of(last[j].ending, total);
        memset(begins_of(r, j), 0, (r->length + WIDTH) * sizeof(double));
    }
    double *posteriors = r->own->posteriors + (r->begin - r->own->begin) * r->n;
    for (int64_t t = r->length - 1; t >= 0; t--) {
        if (t < r->length - 1)
            share_among_arrivals(r, t);
        double sum = 0, *row = posteriors + t * r->n;
        for (int64_t j = 0; j < r->n; j++)
            sum += row[j] = share_among_starts(r, j, t);
        for (int64_t j = 0; j < r->n; j++)
            row[j] /= sum;
        TRY(spend(r->own, 8 * r->n + r->work->hmm->segments->n_arrivals));
    }
    for (int64_t j = 0; r->own->statistics && j < r->n; j++)
        r->own->statistics[j] += posteriors[j];
    return ELMARK_OK;
}

/* Inverts a distribution function, one share at a time. Rounding never picks a share of zero. */
typedef struct {
    double left;
    int64_t choice;
} draw;

INLINE void offer(draw *self, int64_t choice, double share) {
    if (self->left >= 0 && share > 0)
        *self = (draw){self->left - share, choice};
}

static int64_t draw_start(const recursion *r, int64_t j, int64_t t, double uniform) {
    const cell *now = cells_at(r, t) + j;
    terms ending = terms_of(r->windows + j, now->starts, ages_at(r, r->windows + j, t), t);
    draw start = {uniform * now->total.mantissa, t};
    for (int64_t k = 0; k < ending.count && start.left >= 0; k += WIDTH) {
        vec shares = terms_at(&ending, k, v_set(now->total.exponent));
        for (int lane = 0; lane < WIDTH; lane++)
            offer(&start, now->starts.oldest + k + lane, shares[lane]);
    }
    return start.choice;
}

static int draw_path(recursion *r) {
    uint64_t seed = r->work->seed, index = 2 * (uint64_t)r->begin;
    const cell *last = cells_at(r, r->length - 1);
    extended total = sum_endings(r, last);
    draw state = {uniform_at(seed, index++)};
    for (int64_t j = 0; j < r->n; j++)
        offer(&state, j, share_of(last[j].ending, total));
    for (int64_t t = r->length - 1;;) {
        int64_t j = state.choice, start = draw_start(r, j, t, uniform_at(seed, index++));
        TRY(spend(r->own, t + 1 - cells_at(r, t)[j].starts.oldest + r->n));
        for (; t >= start; t--)
            r->work->path[r->begin + t] = j;
        if (t < 0)
            return ELMARK_OK;
        state = (draw){uniform_at(seed, index++)};
        for (const arrival *way = r->states[j].arrivals; way < r->states[j].arrivals_end; way++)
            offer(&state, way->source,
                  share_of(term_of_arrival(way, cells_at(r, t)), cells_at(r, start)[j].entering));
    }
}

#endif
