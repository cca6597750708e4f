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

/* The steps from s up to the next mark, or the tile's end. Returns where it stopped, or -1 if a
 * prediction underflowed. */
INLINE int sweep_to_mark(int few, bool held, semiring ring, workspace *w, const tile *t, int s,
                         const streams *ahead) {
    const transition step = w->ahead;
    const uint32_t *marks = w->marks;
    ptrdiff_t rows = few ? rows_for(few) : w->rows, stride = w->stride;
    ptrdiff_t filtered_stride = w->filtered_stride, predicted_stride = w->predicted_stride;
    real *predicted = predicted_at(w, t, s), *filtered = filtered_at(w, t, s),
         *next = predicted_at(w, t, s + 1), *kept = w->job->log_predicted ? w->results : NULL;
    real *likelihoods = w->likelihoods + s * stride, *shifts = w->shifts;
    bool checks_in_passing = ring == SUM_PRODUCT && ACROSS_CHUNKS && !few;
    vec lowest = v_set(INFINITY);
    real held_predicted[FEW_STATES * ROW], held_filtered[FEW_STATES * ROW];
    if (held)
        copy_rows(held_predicted, predicted, rows);
    bool fuses = !few && takes_epilogue(&w->ahead) && !kept, is_observed = false;
    epilogue then = {.is_far = far_step(w, t, s) >= 0, .lowest = lowest};
    int first = s, length = t->length;
    for (bool is_last = false; !is_last; s++) {
        is_last = s + 1 == length || marks[s + 1];
        const real *before = held ? held_predicted : predicted;
        real *observed = held          ? held_filtered
                         : is_observed ? then.products
                                       : filtered,
             *after = held ? held_predicted : next;
        if (ring == SUM_PRODUCT && __builtin_expect(kept != NULL, 0))
            copy_rows(kept + s * stride, before, rows);
        if (s % RESCALE_PERIOD == 0) {
            if (ring == SUM_PRODUCT && v_any(v_less(lowest, v_set(UNDERFLOW_BOUND))))
                return -1;
            observe_rescaled(ring, shifts, s, rows, before, likelihoods, observed);
        } else if (is_observed) {
            lowest = v_min(lowest, then.lowest);
        } else if (checks_in_passing && s > first) {
            lowest = v_min(lowest, observe_and_check(rows, before, likelihoods, observed));
        } else {
            observe(ring, rows, before, likelihoods, observed);
        }
        if (held ? filtered_stride || is_last : is_last && observed != filtered)
            copy_rows(filtered, observed, rows);
        prefetch_step(ahead, s);
        if (!few && !fuses)
            prefetch_lattice(w, t, s + 1);
        bool is_read_plainly = !is_last && (s + 1) % RESCALE_PERIOD != 0;
        if ((is_observed = fuses && is_read_plainly)) {
            /* Without a lattice, the likelihoods give way to the filtered message. */
            then.factors = likelihoods + stride;
            then.products = filtered_stride ? filtered + stride : likelihoods + stride;
            multiply_then(ring, &w->ahead, observed, predicted_stride ? after : NULL, &then);
        } else if (held) {
            multiply_few(ring, few, &step, observed, after);
        } else {
            take_step(ring, few, FORWARD, w, few ? &step : &w->ahead, s, observed, after);
        }
        if (held && (predicted_stride || is_last))
            copy_rows(next, after, rows);
        if (ring == SUM_PRODUCT && !(checks_in_passing && is_read_plainly))
            lowest = v_min(lowest, lowest_of(w, after, rows));
        predicted = next;
        next += predicted_stride;
        filtered += filtered_stride;
        likelihoods += stride;
    }
    record_shifts(w, first, s);
    return v_any(v_less(lowest, v_set(UNDERFLOW_BOUND))) ? -1 : s;
}

/* Leaves the last prediction in w->message, unless it returns false: one underflowed. */
INLINE bool sweep_steps(int few, semiring ring, workspace *w, const tile *t) {
    streams ahead;
    stream_next_frames(w, t, &ahead);
    for (int s = 0; s < t->length;) {
        if (w->marks[s] && open_lanes(w, t, s, (any_message){predicted_at(w, t, s), NULL}) &&
            ring == SUM_PRODUCT)
            return false;
        if ((s = WITH_HELD(few, &w->ahead, sweep_to_mark, ring, w, t, s, &ahead)) < 0)
            return false;
        if (w->marks[s])
            close_lanes(w, t, s - 1, filtered_at(w, t, s - 1),
                        (any_message){predicted_at(w, t, s), NULL});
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
