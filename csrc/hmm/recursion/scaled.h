/* The forward recursion in scaled probabilities (Rabiner 1989), and Viterbi's in logarithms.
 *
 * Underflow takes at most N * REAL_MIN from a predicted probability. So while every prediction
 * is at least UNDERFLOW_BOUND, each is right to its last digits, whatever was flushed to zero on
 * the way. A tile in which one falls below is run again in extended range. */
#ifndef ELMARK_RECURSION_SCALED_H
#define ELMARK_RECURSION_SCALED_H

#include <string.h>

#include "hmm/recursion/boundaries.h"
#include "hmm/recursion/few_states.h"
#include "hmm/recursion/layout.h"
#include "hmm/recursion/prefetch.h"
#include "hmm/recursion/tiles.h"
#include "hmm/recursion/transition.h"
#include "hmm/recursion/varying.h"
#include "hmm/recursion/workspace.h"

enum { RESCALE_PERIOD = BY_PRECISION(8, 2) };

INLINE vec lowest_of(const workspace *w, const real *message, ptrdiff_t rows) {
    vec lowest[VECTORS];
    EACH_VECTOR(v)
    lowest[v] = ACROSS_CHUNKS ? row_load(message, rows - 1, v)
                              : row_load(message, rows - 1, v) + w->padding;
    EACH_ROW(r, rows - 1)
    EACH_VECTOR(v) lowest[v] = v_min(lowest[v], row_load(message, r, v));
    return v_min(lowest[0], lowest[VECTORS - 1]);
}

INLINE bool underflows(vec lowest) { return v_any(v_less(lowest, v_set(UNDERFLOW_BOUND))); }

/* Whether the job wants logarithms of probabilities that have underflowed. */
static bool logs_underflow(const workspace *w, const tile *t) {
    const real *messages = w->job->log_filtered                    ? t->filtered
                           : w->job->log_predicted && !t->extended ? w->results
                                                                   : NULL;
    vec lowest = v_set(INFINITY);
    for (int s = 0; messages && s < t->length; s++)
        lowest = v_min(lowest, lowest_of(w, messages + s * w->stride, w->rows));
    return underflows(lowest);
}

INLINE void observe(semiring ring, ptrdiff_t rows, const real *predicted, const real *likelihoods,
                    real *filtered) {
    EACH_ROW(r, rows)
    EACH_VECTOR(v)
    row_store(filtered, r, v,
              semiring_times(ring, row_load(predicted, r, v), row_load(likelihoods, r, v)));
}

/* filtered = predicted * likelihoods, with the highest prediction first brought to about 1. */
INLINE void observe_rescaled(semiring ring, real *shifts, int s, ptrdiff_t rows,
                             const real *predicted, const real *likelihoods, real *filtered) {
    vec scale[VECTORS];
    EACH_VECTOR(v) {
        vec highest = message_max(predicted, rows, v);
        vec amount = ring == MAX_PLUS ? v_max(highest, v_set(-REAL_MAX)) : v_exponent(highest);
        add_to_shift(shifts, s, v, ring == MAX_PLUS ? amount : amount * (real)LN2);
        scale[v] = ring == MAX_PLUS ? -amount : v_pow2(-amount);
    }
    EACH_ROW(r, rows)
    EACH_VECTOR(v)
    row_store(filtered, r, v,
              semiring_times(ring, semiring_times(ring, row_load(predicted, r, v), scale[v]),
                             row_load(likelihoods, r, v)));
}

/* `observe`, which also gives the lowest prediction and so saves a pass over them. */
INLINE vec observe_and_check(ptrdiff_t rows, const real *predicted, const real *likelihoods,
                             real *filtered) {
    vec lowest[VECTORS];
    EACH_VECTOR(v) lowest[v] = v_set(INFINITY);
    EACH_ROW(r, rows) {
        EACH_VECTOR(v) {
            vec prediction = row_load(predicted, r, v);
            lowest[v] = v_min(lowest[v], prediction);
            row_store(filtered, r, v, prediction * row_load(likelihoods, r, v));
        }
    }
    return v_min(lowest[0], lowest[VECTORS - 1]);
}

/* The steps [s, end), between which no lane is marked. Returns false if a prediction underflowed.
 */
INLINE bool sweep_run(int few, semiring ring, workspace *w, const tile *t, int s, int end,
                      streams *ahead) {
    const transition step = w->ahead;
    ptrdiff_t rows = few ? rows_for(few) : w->rows, stride = w->stride;
    ptrdiff_t filtered_stride = w->filtered_stride, predicted_stride = w->predicted_stride;
    real *predicted = predicted_at(w, t, s), *filtered = filtered_at(w, t, s),
         *next = predicted_at(w, t, s + 1), *kept = w->job->log_predicted ? w->results : NULL;
    real *likelihoods = w->likelihoods + s * stride;
    bool fuses = !few && takes_epilogue(&w->ahead), is_observed = false;
    bool checks_in_passing = ring == SUM_PRODUCT && ACROSS_CHUNKS && !few && !fuses;
    epilogue then = {.is_far = far_step(w, t, s) >= 0, .lowest = v_set(INFINITY), .ahead = ahead};
    int first = s;
    for (; s < end; s++) {
        real *observed = is_observed ? then.products : filtered;
        if (ring == SUM_PRODUCT && __builtin_expect(kept != NULL, 0))
            copy_rows(kept + s * stride, predicted, rows);
        if (s % RESCALE_PERIOD == 0) {
            if (ring == SUM_PRODUCT && underflows(then.lowest))
                return false;
            observe_rescaled(ring, w->shifts, s, rows, predicted, likelihoods, observed);
        } else if (checks_in_passing && s > first) {
            then.lowest =
                v_min(then.lowest, observe_and_check(rows, predicted, likelihoods, observed));
        } else if (!is_observed) {
            observe(ring, rows, predicted, likelihoods, observed);
        }
        if (s + 1 == end && observed != filtered)
            copy_rows(filtered, observed, rows);
        bool is_read_plainly = s + 1 < end && (s + 1) % RESCALE_PERIOD != 0;
        if (fuses) {
            is_observed = is_read_plainly && !kept;
            then.factors = is_observed ? likelihoods + stride : NULL;
            /* Without a lattice, the likelihoods give way to the filtered message. */
            then.products = filtered_stride ? filtered + stride : likelihoods + stride;
            multiply_then(ring, &w->ahead, observed, predicted_stride || !is_observed ? next : NULL,
                          &then);
        } else {
            prefetch_turn(ahead);
            if (!few)
                prefetch_lattice(w, t, s + 1);
            take_step(ring, few, FORWARD, w, few ? &step : &w->ahead, s, observed, next);
            if (ring == SUM_PRODUCT && !(checks_in_passing && is_read_plainly))
                then.lowest = v_min(then.lowest, lowest_of(w, next, rows));
        }
        predicted = next;
        next += predicted_stride;
        filtered += filtered_stride;
        likelihoods += stride;
    }
    record_shifts(w, first, end);
    return !underflows(then.lowest);
}

/* The same in registers; see is_held. */
INLINE bool sweep_held(int few, semiring ring, workspace *w, const tile *t, int s, int end,
                       streams *ahead) {
    const transition step = w->ahead;
    ptrdiff_t rows = rows_for(few), stride = rows * ROW;
    real *shifts = w->shifts, *likelihoods = w->likelihoods,
         *all_filtered = w->filtered_stride ? t->filtered : NULL,
         *all_predicted = ring == SUM_PRODUCT && w->predicted_stride ? t->predicted : NULL,
         *kept = ring == SUM_PRODUCT && w->job->log_predicted ? w->results : NULL;
    real predicted[FEW_STATES * ROW], filtered[FEW_STATES * ROW] = {0};
    copy_rows(predicted, predicted_at(w, t, s), rows);
    shift_sums sums = read_shift_sums(w);
    vec lowest = v_set(INFINITY);
    for (; s < end; s++) {
        if (__builtin_expect(kept != NULL, 0))
            copy_rows(kept + s * stride, predicted, rows);
        if (s % (unsigned)RESCALE_PERIOD == 0) {
            if (ring == SUM_PRODUCT && underflows(lowest))
                return false;
            observe_rescaled(ring, shifts, s, rows, predicted, likelihoods + s * stride, filtered);
        } else {
            observe(ring, rows, predicted, likelihoods + s * stride, filtered);
        }
        if (all_filtered)
            copy_rows(all_filtered + s * stride, filtered, rows);
        multiply_few(ring, few, &step, filtered, predicted);
        if (all_predicted)
            copy_rows(all_predicted + s * stride, predicted, rows);
        if (ring == SUM_PRODUCT)
            lowest = v_min(lowest, lowest_of(w, predicted, rows));
        add_shift(&sums, shifts, s);
        prefetch_turn(ahead);
    }
    copy_rows(filtered_at(w, t, end - 1), filtered, rows);
    copy_rows(predicted_at(w, t, end), predicted, rows);
    write_shift_sums(w, sums);
    return !underflows(lowest);
}

/* Leaves the last prediction in w->message, unless it returns false: one underflowed. */
INLINE bool sweep_steps(int few, semiring ring, workspace *w, const tile *t) {
    streams ahead;
    stream_next_frames(w, t, &ahead);
    for (int s = 0, end; s < t->length; s = end) {
        if (w->marks[s] && open_lanes(w, t, s, (any_message){predicted_at(w, t, s), NULL}) &&
            ring == SUM_PRODUCT)
            return false;
        end = next_mark(w, t, s);
        if (!(is_held(few, &w->ahead) ? sweep_held(few, ring, w, t, s, end, &ahead)
                                      : sweep_run(few, ring, w, t, s, end, &ahead)))
            return false;
        if (w->marks[end])
            close_lanes(w, t, end - 1, filtered_at(w, t, end - 1),
                        (any_message){predicted_at(w, t, end), NULL});
    }
    if (ring == SUM_PRODUCT && logs_underflow(w, t))
        return false;
    memcpy(w->message, predicted_at(w, t, t->length), w->size * sizeof(real));
    return true;
}

static bool sweep_scaled(workspace *w, const tile *t) {
    return WITH_FEW(few_states(&w->ahead), sweep_steps, SUM_PRODUCT, w, t);
}
static void sweep_max(workspace *w, const tile *t) {
    (void)WITH_FEW(few_states(&w->ahead), sweep_steps, MAX_PLUS, w, t);
}

#endif
