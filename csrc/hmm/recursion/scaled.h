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
#include "hmm/recursion/tiles.h"
#include "hmm/recursion/transition.h"
#include "hmm/recursion/varying.h"
#include "hmm/recursion/workspace.h"

enum { UNDERFLOW_EXPONENT = BY_PRECISION(-900, -84), RESCALE_PERIOD = BY_PRECISION(8, 2) };
#define UNDERFLOW_BOUND BY_PRECISION(0x1p-900, 0x1p-84f)

INLINE vec lowest_of(const workspace *w, const real *message, ptrdiff_t rows) {
    vec lowest[VECTORS];
    EACH_VECTOR(v)
    lowest[v] = ACROSS_CHUNKS ? row_load(message, rows - 1, v)
                              : row_load(message, rows - 1, v) + w->padding;
    EACH_ROW(r, rows - 1)
    EACH_VECTOR(v) lowest[v] = v_min(lowest[v], row_load(message, r, v));
    return v_min(lowest[0], lowest[VECTORS - 1]);
}

/* Whether the job wants logarithms of probabilities that have underflowed. */
static bool logs_underflow(const workspace *w, const tile *t) {
    const real *messages = w->job->log_filtered                    ? t->filtered
                           : w->job->log_predicted && !t->extended ? w->results
                                                                   : NULL;
    vec lowest = v_set(INFINITY);
    for (int s = 0; messages && s < t->length; s++)
        lowest = v_min(lowest, lowest_of(w, messages + s * w->stride, w->rows));
    return v_any(v_less(lowest, v_set(UNDERFLOW_BOUND)));
}

INLINE void observe(semiring ring, ptrdiff_t rows, const real *predicted, const real *likelihoods,
                    real *filtered) {
    EACH_ROW(r, rows)
    EACH_VECTOR(v)
    row_store(filtered, r, v,
              semiring_times(ring, row_load(predicted, r, v), row_load(likelihoods, r, v)));
}

/* filtered = predicted * likelihoods, with the highest prediction first brought to about 1. */
INLINE void observe_rescaled(semiring ring, workspace *w, int s, ptrdiff_t rows,
                             const real *predicted, const real *likelihoods, real *filtered) {
    vec scale[VECTORS];
    EACH_VECTOR(v) {
        vec highest = message_max(predicted, rows, v);
        vec amount = ring == MAX_PLUS ? v_max(highest, v_set(-REAL_MAX)) : v_exponent(highest);
        add_to_shift(w->shifts, s, v, ring == MAX_PLUS ? amount : amount * (real)LN2);
        scale[v] = ring == MAX_PLUS ? -amount : v_pow2(-amount);
    }
    EACH_ROW(r, rows)
    EACH_VECTOR(v)
    row_store(filtered, r, v,
              semiring_times(ring, semiring_times(ring, row_load(predicted, r, v), scale[v]),
                             row_load(likelihoods, r, v)));
}

/* Leaves the last prediction in w->message, unless it returns false: one underflowed. */
INLINE bool sweep_steps(int few, semiring ring, workspace *w, const tile *t) {
    const transition step = w->ahead;
    const uint32_t *marks = w->marks;
    ptrdiff_t rows = few ? rows_for(few) : w->rows, stride = w->stride;
    ptrdiff_t filtered_stride = w->filtered_stride, predicted_stride = w->predicted_stride;
    const real *likelihoods = w->likelihoods, *shifts = w->shifts;
    real *predicted = w->message, *filtered = t->filtered, *next = t->predicted;
    /* Checking a prediction as the next step reads it saves a pass over it. */
    bool checks_in_passing = ACROSS_CHUNKS && !few;
    real *kept = w->job->log_predicted ? w->results : NULL;
    vec lowest = v_set(INFINITY);
    /* With few states a step is as long as its latency, so it works in registers, on copies. */
    real held_predicted[FEW_STATES * ROW], held_filtered[FEW_STATES * ROW];
    if (few)
        copy_rows(held_predicted, predicted, rows);
    for (int s = 0, length = t->length; s < length; s++) {
        if (__builtin_expect(marks[s], 0)) {
            if (open_lanes(w, t, s, (any_message){predicted, NULL}) && ring == SUM_PRODUCT)
                return false;
            if (few)
                copy_rows(held_predicted, predicted, rows);
        }
        const real *before = few ? held_predicted : predicted;
        real *observed = few ? held_filtered : filtered, *after = few ? held_predicted : next;
        if (ring == SUM_PRODUCT && __builtin_expect(kept != NULL, 0))
            copy_rows(kept + s * stride, before, rows);
        if (s % RESCALE_PERIOD == 0) {
            if (ring == SUM_PRODUCT && v_any(v_less(lowest, v_set(UNDERFLOW_BOUND))))
                return false;
            observe_rescaled(ring, w, s, rows, before, likelihoods, observed);
        } else if (ring == SUM_PRODUCT && checks_in_passing && !marks[s]) {
            vec least[VECTORS];
            EACH_VECTOR(v) least[v] = lowest;
            EACH_ROW(r, rows) {
                EACH_VECTOR(v) {
                    vec prediction = row_load(before, r, v);
                    least[v] = v_min(least[v], prediction);
                    row_store(observed, r, v, prediction * row_load(likelihoods, r, v));
                }
            }
            lowest = v_min(least[0], least[VECTORS - 1]);
        } else {
            observe(ring, rows, before, likelihoods, observed);
        }
        if (few)
            copy_rows(filtered, observed, rows);
        if (!few && prefetches(w)) {
            prefetch_frames(w, t, s);
            prefetch_lattice(w, t, s + 1);
        }
        take_step(ring, few, FORWARD, w, few ? &step : &w->ahead, s, observed, after);
        if (few)
            copy_rows(next, after, rows);
        record_shift(w, shifts, s);
        bool is_read_plainly = (s + 1) % RESCALE_PERIOD != 0 && !marks[s + 1] && s + 1 < length;
        if (ring == SUM_PRODUCT && !(checks_in_passing && is_read_plainly))
            lowest = v_min(lowest, lowest_of(w, after, rows));

        if (__builtin_expect(marks[s + 1], 0))
            close_lanes(w, t, s, filtered, (any_message){next, NULL});
        predicted = next;
        next += predicted_stride;
        filtered += filtered_stride;
        likelihoods += stride;
    }

    if (v_any(v_less(lowest, v_set(UNDERFLOW_BOUND))) ||
        (ring == SUM_PRODUCT && logs_underflow(w, t)))
        return false;
    memcpy(w->message, predicted, w->size * sizeof(real));
    return true;
}

static bool sweep_scaled(workspace *w, const tile *t) {
    return WITH_FEW(few_states(&w->ahead), sweep_steps, SUM_PRODUCT, w, t);
}
static void sweep_max(workspace *w, const tile *t) {
    (void)WITH_FEW(few_states(&w->ahead), sweep_steps, MAX_PLUS, w, t);
}

#endif
