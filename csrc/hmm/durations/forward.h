/* The forward recursion of a hidden semi-Markov model (Ferguson 1980), whose last segment is
 * censored (Guédon 2003). */
#ifndef ELMARK_DURATIONS_FORWARD_H
#define ELMARK_DURATIONS_FORWARD_H

#include "hmm/durations/arrivals.h"
#include "hmm/durations/boundaries.h"

/* A likelihood so many nats below its frame's highest counts as zero, so no exponent overflows. */
#define FARTHEST_REACH 1e280

static int load_likelihoods(recursion *r, int64_t frame) {
    TRY(elmark_load_evidence(&r->likelihoods, frame, r->own->end));
    int64_t count = r->likelihoods.end - frame, n = r->n;
    double *values = r->likelihoods.values;
    for (double *row = values, *shift = r->shifts; row < values + count * n; row += n, shift++) {
        double top = -DBL_MAX;
        for (int64_t i = 0; i < n; i++)
            top = row[i] > top ? row[i] : top;
        if (top > FARTHEST_REACH)
            return ELMARK_INVALID;
        *shift = top < 0 ? top : 0;
        for (int64_t i = 0; i < n; i++)
            row[i] = top - row[i] > FARTHEST_REACH ? -INFINITY : row[i] - *shift;
    }
    v_store(values + count * n, v_zero());
    for (int64_t k = 0; k < count * n; k += WIDTH) {
        vextended likelihoods = v_exp_extended(v_load(values + k));
        v_store(values + k, likelihoods.mantissa);
        v_store(r->exponents + k, likelihoods.exponent);
    }
    return ELMARK_OK;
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
        elmark_store_output(r->work, output, t * r->n + j,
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

/* Gives ELMARK_IMPOSSIBLE if no segment is left under way. */
INLINE int step_forward(recursion *r, int64_t t, double *shifts) {
    if (t < r->likelihoods.begin || t >= r->likelihoods.end)
        TRY(load_likelihoods(r, t));
    int64_t row = t - r->likelihoods.begin, under_way = 0;
    *shifts += r->shifts[row];
    const double *mantissas = r->likelihoods.values + row * r->n,
                 *exponents = r->exponents + row * r->n;
    cell *now = cells_at(r, t);
    bool is_first = starts_sequence(&r->block, t);
    if (!is_first)
        sum_arrivals(r, now - r->cell_stride, now);
    for (int64_t j = 0; j < r->n; j++) {
        if (is_first)
            now[j].entering = extended_exp(r->work->hmm->chain.log_start[j]);
        TRY(open_segment(r->windows + j, &r->states[j].law, t,
                         normalised(now[j].entering.mantissa, now[j].entering.exponent)));
    }
    if (r->work->filtered || r->work->log_predicted)
        filter(r, t, mantissas, exponents);
    for (int64_t j = 0; j < r->n; j++) {
        emit(r, j, t, (extended){mantissas[j], exponents[j]}, now + j);
        under_way += now[j].starts.end - now[j].starts.oldest;
    }
    return under_way ? spend(r->own, under_way + 8 * r->n + 4 * r->arrivals->n_rows)
                     : ELMARK_IMPOSSIBLE;
}

/* The rest of an impossible sequence must be valid all the same. */
static int stop_at_impossible(recursion *r, segment_block *block, int64_t t, int64_t end) {
    end_block_at(block, t + 1);
    r->block = *block;
    while (r->likelihoods.end < end)
        TRY(load_likelihoods(r, r->likelihoods.end));
    return ELMARK_OK;
}

static int forward(void *self, segment_block *block, double *log_prob) {
    recursion *r = self;
    int64_t end = block->end;
    if (r->work->backward && end - block->begin > r->own->block_frames)
        end_block_at(block, block->begin + r->own->block_frames);
    r->block = *block;
    TRY(enter_block(r));
    double shifts = 0;
    *log_prob = -INFINITY;
    for (int64_t t = block->begin; t < block->end; t++) {
        int status = step_forward(r, t, &shifts);
        if (status != ELMARK_OK)
            return status == ELMARK_IMPOSSIBLE ? stop_at_impossible(r, block, t, end) : status;
    }
    *log_prob = shifts;
    if (!block->goes_on)
        *log_prob += extended_log(sum_endings(r, cells_at(r, end - 1)));
    return ELMARK_OK;
}

#endif
