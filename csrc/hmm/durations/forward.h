/* The forward recursion of a hidden semi-Markov model (Ferguson 1980), whose last segment is
 * censored (Guédon 2003). */
#ifndef ELMARK_DURATIONS_FORWARD_H
#define ELMARK_DURATIONS_FORWARD_H

#include "hmm/durations/groups.h"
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
    int64_t n;
    window *windows;
    /* A row for each frame of a sequence if a backward pass follows, and otherwise one for all. */
    cell *cells;
    int64_t cell_stride;
    extended *occupancy;   /* N, in proportion to a distribution of the state */
    double *begins, *ends; /* for smoothing: N rows by frame, and N */

    /* A block of likelihoods, whose mantissas take the place of their logs. Each frame's are
     * divided by exp(min(highest, 0)). */
    evidence block;
    double *exponents, *highest;
    /* Prefix products would lose the last digits of their exponents to a wild outlier. So a
     * likelihood more than `reach` nats below its frame's highest counts as zero, until the score
     * shows that it may matter. `nearest_cut` is the least such gap in the block. */
    double reach, nearest_cut;

    int64_t begin, length; /* of the sequence at hand */
} recursion;

#define USUAL_REACH 0x1p26
#define FARTHEST_REACH 1e280

static int load_likelihoods(recursion *r, int64_t frame) {
    TRY(elmark_load_evidence(&r->block, frame, r->own->end));
    int64_t count = r->block.end - frame, n = r->n;
    double *values = r->block.values;
    r->nearest_cut = INFINITY;
    for (double *row = values, *highest = r->highest; row < values + count * n; row += n) {
        double top = -DBL_MAX;
        for (int64_t i = 0; i < n; i++)
            top = row[i] > top ? row[i] : top;
        *highest++ = top;
        if (top > FARTHEST_REACH)
            return ELMARK_INVALID;
        for (int64_t i = 0; i < n; i++) {
            double gap = top - row[i];
            if (gap > r->reach && gap < r->nearest_cut)
                r->nearest_cut = gap;
            row[i] = gap > r->reach ? -INFINITY : row[i] - (top < 0 ? top : 0);
        }
    }
    v_store(values + count * n, v_zero());
    for (int64_t k = 0; k < count * n; k += WIDTH) {
        vextended likelihoods = v_exp_extended(v_load(values + k));
        v_store(values + k, likelihoods.mantissa);
        v_store(r->exponents + k, likelihoods.exponent);
    }
    return ELMARK_OK;
}

INLINE cell *cells_at(const recursion *r, int64_t t) { return r->cells + t * r->cell_stride; }

INLINE extended term_of_arrival(const arrival *way, const cell *before) {
    extended ending = before[way->source].ending;
    return (extended){ending.mantissa * way->probability.mantissa,
                      ending.exponent + way->probability.exponent};
}

/* Sums are kept as they come: normalising them would round an exponent that is beyond 2^53, and
 * the shares of their terms would no longer add up to 1. */
INLINE extended sum_arrivals(const segment_state *state, const cell *before) {
    double top = -DBL_MAX, sum = 0;
    for (const arrival *way = state->arrivals; way < state->arrivals_end; way++) {
        double exponent = term_of_arrival(way, before).exponent;
        top = exponent > top ? exponent : top;
    }
    for (const arrival *way = state->arrivals; way < state->arrivals_end; way++) {
        extended term = term_of_arrival(way, before);
        sum += term.mantissa * power_of_two(term.exponent - top);
    }
    return (extended){sum, top};
}

static extended sum_occupancy(const recursion *r) {
    extended sum = {0, -DBL_MAX};
    for (int64_t j = 0; j < r->n; j++)
        sum.exponent = fmax(sum.exponent, r->occupancy[j].exponent);
    for (int64_t j = 0; j < r->n; j++)
        sum.mantissa +=
            r->occupancy[j].mantissa * power_of_two(r->occupancy[j].exponent - sum.exponent);
    return sum;
}

static extended sum_endings(const recursion *r, const cell *cells) {
    for (int64_t j = 0; j < r->n; j++)
        r->occupancy[j] = cells[j].ending;
    return sum_occupancy(r);
}

/* Writes the distribution that `occupancy` is proportional to. */
static void write_occupancy(const recursion *r, int64_t t, void *output, bool as_logs) {
    extended sum = sum_occupancy(r);
    for (int64_t j = 0; output && sum.mantissa > 0 && j < r->n; j++) {
        extended own = r->occupancy[j];
        extended share = {own.mantissa / sum.mantissa, own.exponent - sum.exponent};
        elmark_store_output(r->work, output, (r->begin + t) * r->n + j,
                            as_logs ? extended_log(share) : share_of(own, sum));
    }
}

static void filter(recursion *r, int64_t t, const double *mantissas, const double *exponents) {
    for (int64_t j = 0; j < r->n; j++) {
        const window *w = r->windows + j;
        terms lasting = terms_of(w, w->starts, w->table.lasts, t);
        r->occupancy[j] = extended_product(sum_terms(&lasting), w->prefix);
    }
    write_occupancy(r, t, r->work->log_predicted, true);
    for (int64_t j = 0; j < r->n; j++)
        r->occupancy[j] = extended_product(r->occupancy[j], (extended){mantissas[j], exponents[j]});
    write_occupancy(r, t, r->work->filtered, false);
}

/* The last frame of a sequence ends no segment: it shows only that one has lasted so long. */
INLINE by_age ages_at(const recursion *r, const window *w, int64_t t) {
    return t < r->length - 1 ? w->table.ends : w->table.lasts;
}

INLINE void emit(recursion *r, int64_t j, int64_t t, extended likelihood, cell *now) {
    window *w = r->windows + j;
    if (likelihood.mantissa == 0)
        w->starts.end = w->starts.oldest;
    w->prefix = extended_product(w->prefix, likelihood);
    now->starts = w->starts;
    terms ending = terms_of(w, w->starts, ages_at(r, w, t), t);
    now->total = sum_terms(&ending);
    now->ending = extended_product(now->total, w->prefix);
    drop_negligible(w, &r->states[j].law, &ending, now->total);
}

typedef struct {
    double log_prob;
    int64_t last_frame;
    double deficit;     /* of the score, below the sum of each frame's highest log-likelihood */
    double nearest_cut; /* of the blocks that it has read */
} forward_result;

static int forward_within_reach(recursion *r, forward_result *result) {
    *result = (forward_result){-INFINITY, .deficit = INFINITY, .nearest_cut = INFINITY};
    double shifts = 0, unshifted = 0;
    for (int64_t j = 0; j < r->n; j++)
        restart_window(r->windows + j);
    for (int64_t t = 0; t < r->length; t++) {
        int64_t frame = result->last_frame = r->begin + t, under_way = 0;
        if (frame < r->block.begin || frame >= r->block.end)
            TRY(load_likelihoods(r, frame));
        int64_t row = frame - r->block.begin;
        if (r->nearest_cut < result->nearest_cut)
            result->nearest_cut = r->nearest_cut;
        *(r->highest[row] < 0 ? &shifts : &unshifted) += r->highest[row];
        const double *mantissas = r->block.values + row * r->n,
                     *exponents = r->exponents + row * r->n;
        cell *now = cells_at(r, t);
        for (int64_t j = 0; j < r->n; j++) {
            now[j].entering = t ? sum_arrivals(r->states + j, cells_at(r, t - 1))
                                : extended_exp(r->work->hmm->chain.log_start[j]);
            TRY(open_segment(r->windows + j, &r->states[j].law, t,
                             normalised(now[j].entering.mantissa, now[j].entering.exponent)));
        }
        if (r->work->filtered || r->work->log_predicted)
            filter(r, t, mantissas, exponents);
        for (int64_t j = 0; j < r->n; j++) {
            emit(r, j, t, (extended){mantissas[j], exponents[j]}, now + j);
            under_way += now[j].starts.end - now[j].starts.oldest;
        }
        if (!under_way)
            return ELMARK_OK;
        TRY(spend(r->own, under_way + 8 * r->n + r->work->hmm->segments->n_arrivals));
    }
    double log_total = extended_log(sum_endings(r, cells_at(r, r->length - 1)));
    result->log_prob = shifts + log_total;
    result->deficit = unshifted - log_total;
    return ELMARK_OK;
}

static int forward(recursion *r, forward_result *result) {
    TRY(forward_within_reach(r, result));
    /* The paths through a likelihood that was cut are at least that far behind the highest. */
    while (result->nearest_cut < FARTHEST_REACH && result->deficit > result->nearest_cut / 2) {
        r->reach = 0x1p10 * result->nearest_cut;
        r->block.end = 0;
        TRY(forward_within_reach(r, result));
    }
    if (r->reach != USUAL_REACH) {
        r->reach = USUAL_REACH;
        r->block.end = 0;
    }
    return ELMARK_OK;
}

#endif
