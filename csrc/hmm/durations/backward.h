/* The backward passes over what the forward pass has kept: smoothing, and drawing a path. Both
 * divide a probability among the terms that the forward pass summed, so all values lie in [0, 1]
 * and none is a difference. */
#ifndef ELMARK_DURATIONS_BACKWARD_H
#define ELMARK_DURATIONS_BACKWARD_H

#include "hmm/durations/forward.h"
#include "runtime/random.h"

/* Gives the segments of a state that end at frame t to their starts. Returns the state's posterior.
 */
INLINE double share_among_starts(recursion *r, int64_t j, int64_t t) {
    const cell *now = cells_at(r, t) + j;
    window *w = r->windows + j;
    rewind_window(w, t);
    terms ending = terms_of(w, now->starts, ages_at(r, w, t), t);
    double *begins = begins_at(w, now->starts.oldest), *counts = NULL;
    if (r->own->statistics)
        counts = duration_counts(r->own, j, is_censored(r, t)) - (t + 1 - now->starts.oldest);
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

static int start_smoothing(recursion *r, const double *after) {
    for (window *w = r->windows; w < r->windows + r->n; w++) {
        memset(w->begins, 0, (r->block.end + WIDTH - w->first) * sizeof(double));
        if (r->own->statistics)
            TRY(elmark_count_up_to(r->own, w->table.oldest));
    }
    if (r->block.goes_on) {
        read_backward_message(r, after);
        return ELMARK_OK;
    }
    const cell *last = cells_at(r, r->block.end - 1);
    extended total = sum_endings(r, last);
    for (int64_t j = 0; j < r->n; j++)
        r->ends[j] = share_of(last[j].ending, total);
    return ELMARK_OK;
}

static int smooth(void *self, const double *after, double **before) {
    recursion *r = self;
    double *posteriors;
    TRY(start_smoothing(r, after));
    TRY(elmark_posterior_rows(r->own, r->block.begin, r->block.end, &posteriors));
    for (int64_t t = r->block.end - 1; t >= r->block.begin; t--) {
        double sum = 0, *row = posteriors + (t - r->block.begin) * r->n;
        for (int64_t j = 0; j < r->n; j++)
            sum += row[j] = share_among_starts(r, j, t);
        for (int64_t j = 0; j < r->n; j++)
            row[j] /= sum;
        if (!starts_sequence(&r->block, t))
            share_among_arrivals(r, t - 1);
        TRY(spend(r->own, 8 * r->n + 4 * r->arrivals->n_rows));
    }
    if (r->block.entering)
        return (*before = backward_message(r)) ? ELMARK_OK : ELMARK_NO_MEMORY;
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

/* A segment that ends at frame t takes two numbers, wherever the blocks are cut. */
static double uniform_of(const recursion *r, int64_t t, bool for_start) {
    uint64_t frame = (uint64_t)(r->work->boundaries.frames_before + t);
    return uniform_at(r->work->seed, 2 * frame + for_start);
}

static int64_t draw_start(recursion *r, int64_t j, int64_t t) {
    const cell *now = cells_at(r, t) + j;
    rewind_window(r->windows + j, t);
    terms ending = terms_of(r->windows + j, now->starts, ages_at(r, r->windows + j, t), t);
    draw start = {uniform_of(r, t, true) * now->total.mantissa, t};
    for (int64_t k = 0; k < ending.count && start.left >= 0; k += WIDTH) {
        vec shares = terms_at(&ending, k, v_set(now->total.exponent));
        for (int lane = 0; lane < WIDTH; lane++)
            offer(&start, now->starts.oldest + k + lane, shares[lane]);
    }
    r->own->operations += ending.count;
    return start.choice;
}

static int64_t draw_last_state(const recursion *r, int64_t t) {
    const cell *last = cells_at(r, t);
    extended total = sum_endings(r, last);
    draw state = {uniform_of(r, t, false)};
    for (int64_t j = 0; j < r->n; j++)
        offer(&state, j, share_of(last[j].ending, total));
    return state.choice;
}

/* The state that ends at frame t, before a segment of state j. */
static int64_t draw_source(const recursion *r, int64_t j, int64_t t) {
    draw state = {uniform_of(r, t, false)};
    extended total = cells_at(r, t + 1)[j].entering;
    EACH_ARRIVAL(row, r->arrivals, j) {
        vec shares =
            arrival_terms(r->arrivals, row, j - j % WIDTH, cells_at(r, t), v_set(total.exponent));
        offer(&state, r->arrivals->sources[row], shares[j % WIDTH] / total.mantissa);
    }
    return state.choice;
}

static int draw_path(void *self, const double *after, double **before) {
    recursion *r = self;
    int64_t begin = r->block.begin, t = r->block.end - 1;
    crossing at =
        r->block.goes_on ? elmark_read_crossing(r->n, after) : (crossing){draw_last_state(r, t)};
    while (t >= begin) {
        int64_t start = at.age ? t + 1 - at.age : draw_start(r, at.state, t);
        for (; t >= max64(start, begin); t--)
            r->work->path[t] = at.state;
        bool follows_one = start >= begin && !starts_sequence(&r->block, start);
        at = (crossing){follows_one ? draw_source(r, at.state, t) : at.state, t + 1 - start};
        TRY(spend(r->own, r->n));
    }
    if (r->block.entering && !(*before = elmark_crossing_message(r->n, at)))
        return ELMARK_NO_MEMORY;
    return ELMARK_OK;
}

#endif
