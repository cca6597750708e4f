/* The forward recursion in extended-range arithmetic: each probability has a mantissa and an
 * exponent of its own, and never underflows.
 *
 * A step still runs the ordinary matrix product, on the message scaled to its highest state.
 * Only the predictions that come out below UNDERFLOW_BOUND are summed again term by term. */
#ifndef ELMARK_RECURSION_EXTENDED_RANGE_H
#define ELMARK_RECURSION_EXTENDED_RANGE_H

#include <string.h>

#include "hmm/recursion/boundaries.h"
#include "hmm/recursion/few_states.h"
#include "hmm/recursion/layout.h"
#include "hmm/recursion/scaled.h"
#include "hmm/recursion/transition.h"
#include "hmm/recursion/varying.h"
#include "hmm/recursion/workspace.h"

INLINE vextended extended_load(any_message m, ptrdiff_t row, int v) {
    return (vextended){row_load(m.values, row, v), row_load(m.exponents, row, v)};
}

INLINE void extended_store(any_message m, ptrdiff_t row, int v, vextended x) {
    row_store(m.values, row, v, x.mantissa);
    row_store(m.exponents, row, v, x.exponent);
}

INLINE any_message extended_filtered(const workspace *w, const tile *t, int s) {
    return (any_message){t->mantissas + s * w->extended_stride,
                         t->exponents + s * w->extended_stride};
}

INLINE vextended normalised(vextended x) {
    vextended parts = v_extend(x.mantissa);
    return (vextended){parts.mantissa, parts.exponent + x.exponent};
}

INLINE void extend(ptrdiff_t rows, const real *values, any_message out) {
    for (ptrdiff_t r = 0; r < rows; r++)
        EACH_VECTOR(v) extended_store(out, r, v, v_extend(row_load(values, r, v)));
}

INLINE any_message extended_likelihoods(const workspace *w, int s) {
    return (any_message){w->likelihoods + s * w->stride, w->likelihood_exponents + s * w->stride};
}

INLINE void extend_vectors(int count, real *values, real *exponents) {
    vec logs[MAX_LOCKSTEP];
    vextended results[MAX_LOCKSTEP];
    UNROLL for (int k = 0; k < count; k++) logs[k] = v_load(values + k * WIDTH);
    v_exps_extended(count, logs, results);
    UNROLL for (int k = 0; k < count; k++) {
        v_store(values + k * WIDTH, results[k].mantissa);
        v_store(exponents + k * WIDTH, results[k].exponent);
    }
}

/* Ahead of the steps, which would wait for each exponential in turn. */
static void extend_likelihoods(const workspace *w, const tile *t) {
    enum { TOGETHER = 4 };
    int steps = w->stride == w->size ? t->length : 1;
    for (int s = 0; s < t->length; s += steps) {
        any_message out = extended_likelihoods(w, s);
        ptrdiff_t at = 0, end = steps * w->size;
        for (; at + TOGETHER * WIDTH <= end; at += TOGETHER * WIDTH)
            extend_vectors(TOGETHER, out.values + at, out.exponents + at);
        for (; at < end; at += WIDTH)
            extend_vectors(1, out.values + at, out.exponents + at);
    }
}

/* Fills `exact` and its rounding `filtered`, both scaled by 2^-top. Returns the lowest exponent
 * of a state that is not zero. */
INLINE vec observe_extended(ptrdiff_t rows, any_message predicted, any_message likelihoods,
                            any_message exact, real *filtered, vec *top) {
    vec lowest = v_zero();
    EACH_VECTOR(v) top[v] = v_set(-REAL_MAX);
    for (ptrdiff_t r = 0; r < rows; r++) {
        EACH_VECTOR(v) {
            vextended p = extended_load(predicted, r, v), b = extended_load(likelihoods, r, v);
            extended_store(exact, r, v,
                           (vextended){p.mantissa * b.mantissa, p.exponent + b.exponent});
            top[v] = v_max(top[v], p.exponent + b.exponent);
        }
    }
    EACH_VECTOR(v) top[v] = max_of_states(top[v]);
    for (ptrdiff_t r = 0; r < rows; r++) {
        EACH_VECTOR(v) {
            vec exponent = row_load(exact.exponents, r, v) - top[v];
            row_store(exact.exponents, r, v, exponent);
            row_store(filtered, r, v, row_load(exact.values, r, v) * v_pow2(exponent));
            lowest =
                v_min(lowest, v_select(v_equal(exponent, v_set(-INFINITY)), v_zero(), exponent));
        }
    }
    return lowest;
}

INLINE void sum_row_exactly(const edges *list, any_message exact, ptrdiff_t row, any_message out) {
    int64_t first = list->block_starts[row], end = list->block_starts[row + 1];
    vec top[VECTORS], sum[VECTORS] = {0};
    EACH_VECTOR(v) top[v] = v_set(-REAL_MAX);
    for (int64_t term = first; term < end; term++)
        EACH_VECTOR(v)
    top[v] = v_max(top[v],
                   term_source(list, term, exact.exponents, v) + per_state(list->exponents, term));
    for (int64_t term = first; term < end; term++) {
        EACH_VECTOR(v) {
            vec exponent =
                term_source(list, term, exact.exponents, v) + per_state(list->exponents, term);
            vec mantissa =
                term_source(list, term, exact.values, v) * per_state(list->coefficients, term);
            sum[v] = v_fma(mantissa, v_pow2(exponent - top[v]), sum[v]);
        }
    }
    EACH_VECTOR(v) extended_store(out, row, v, normalised((vextended){sum[v], top[v]}));
}

/* All predictions of a step that depends on inputs. Each sum keeps the exponent of its top term. */
static void sum_varying_exactly(workspace *w, int s, any_message exact, any_message out) {
    fill(out.values, w->size, 0);
    fill(out.exponents, w->size, -REAL_MAX);
    for (ptrdiff_t i = 0; i < w->n; i++) {
        const real *logs = log_steps_from(w, s, i);
        for (ptrdiff_t r = 0; r < w->rows; r++) {
            EACH_VECTOR(v) {
                vextended sum = extended_load(out, r, v),
                          step = v_exp_extended(row_load(logs, r, v));
                vec exponent = step.exponent + of_state(exact.exponents, i, v),
                    top = v_max(sum.exponent, exponent);
                vec term = step.mantissa * of_state(exact.values, i, v) * v_pow2(exponent - top);
                extended_store(
                    out, r, v,
                    (vextended){v_fma(sum.mantissa, v_pow2(sum.exponent - top), term), top});
            }
        }
    }
    for (ptrdiff_t r = 0; r < w->rows; r++)
        EACH_VECTOR(v) extended_store(out, r, v, normalised(extended_load(out, r, v)));
}

static void redo_underflowed(workspace *w, int s, any_message exact, const real *rounded,
                             any_message out) {
    if (w->ahead.varies) {
        sum_varying_exactly(w, s, exact, out);
        return;
    }
    const edges *list = elmark_chain_edges(w->chain, w->job->way, EXTENDED_RANGE, ROW_EDGES);
    if (!list) {
        w->failure = ELMARK_NO_MEMORY;
        return;
    }
    exact.values = (real *)with_halo(exact.values, w->rows, w->haloed[0]);
    exact.exponents = (real *)with_halo(exact.exponents, w->rows, w->haloed[1]);
    for (ptrdiff_t r = 0; r < w->rows; r++)
        if (v_any(v_less(v_min(row_load(rounded, r, 0), row_load(rounded, r, VECTORS - 1)),
                         v_set(UNDERFLOW_BOUND))))
            sum_row_exactly(list, exact, r, out);
}

/* A fixed matrix of a few states in extended range: a message of weights for each source. */
typedef struct {
    real values[FEW_STATES][FEW_STATES * ROW], exponents[FEW_STATES][FEW_STATES * ROW];
} extended_matrix;

static void fill_extended_matrix(workspace *w, extended_matrix *out) {
    const edges *list = elmark_chain_edges(w->chain, w->job->way, EXTENDED_RANGE, SINGLY);
    for (ptrdiff_t source = 0; source < w->n; source++) {
        fill(out->values[source], w->size, 0);
        fill(out->exponents[source], w->size, -INFINITY);
    }
    if (!list)
        w->failure = ELMARK_NO_MEMORY;
    for (ptrdiff_t at = 0; list && at < w->n * LANES; at++) {
        for (int64_t term = list->block_starts[at / LANES];
             term < list->block_starts[at / LANES + 1]; term++) {
            out->values[list->sources[term]][at] = ((const real *)list->coefficients)[term];
            out->exponents[list->sources[term]][at] = ((const real *)list->exponents)[term];
        }
    }
}

/* With a few states, summing them all exactly is quicker than finding the underflowed states. The
 * step starts from the predictions, which it replaces, so as not to wait for `shift`, the top
 * exponent. */
INLINE void step_few_exactly(int few, const extended_matrix *matrix, any_message predicted,
                             any_message likelihoods, const vec *shift, real *rounded) {
    EACH_VECTOR(v) {
        vextended sources[FEW_STATES];
        UNROLL for (int k = 0; k < few; k++) sources[k] = (vextended){
            of_state(predicted.values, k, v) * of_state(likelihoods.values, k, v),
            of_state(predicted.exponents, k, v) + of_state(likelihoods.exponents, k, v)};
        vec late = shift[v];
        /* Beside a huge exponent, those of the matrix would be rounded away. */
        if (__builtin_expect(v_any(v_less(v_set(0x1p20f), v_abs(late))), 0)) {
            UNROLL for (int k = 0; k < few; k++) sources[k].exponent -= late;
            late = v_zero();
        }
        EACH_ROW(r, rows_for(few)) {
            vec exponents[FEW_STATES], top = v_set(-REAL_MAX), sum = v_zero();
            UNROLL for (int k = 0; k < few; k++) {
                exponents[k] = sources[k].exponent + row_load(matrix->exponents[k], r, v);
                top = v_max(top, exponents[k]);
            }
            UNROLL for (int k = 0; k < few; k++) sum =
                v_fma(sources[k].mantissa * row_load(matrix->values[k], r, v),
                      v_pow2(exponents[k] - top), sum);
            /* Whether the sum is zero is known long before the sum is. */
            vmask is_zero = v_equal(top, v_set(-REAL_MAX));
            vec exponent = v_select(is_zero, v_set(-INFINITY), top - late);
            extended_store(predicted, r, v,
                           (vextended){v_mantissa(sum, is_zero), exponent + v_exponent(sum)});
            row_store(rounded, r, v, sum * v_pow2(top - late));
        }
    }
}

static void record_logs(const workspace *w, any_message m, real *out) {
    for (ptrdiff_t r = 0; r < w->rows; r++)
        EACH_VECTOR(v) row_store(out, r, v, v_log_extended(extended_load(m, r, v)));
}

/* Needs an extended-range message, and leaves one unless scaled numbers would have done. */
INLINE void sweep_extended_steps(int few, workspace *w, const tile *t) {
    ptrdiff_t rows = few ? rows_for(few) : w->rows;
    any_message predicted = {w->message, w->message_exponents};
    /* If neither factor of any term is below the root of UNDERFLOW_BOUND, an underflowed state is a
     * true zero. */
    bool has_tiny_entries = w->chain->smallest < ldexp(1, UNDERFLOW_EXPONENT / 2),
         has_underflow = false;
    extended_matrix matrix;
    if (few)
        fill_extended_matrix(w, &matrix);
    extend_likelihoods(w, t);
    for (int s = 0; s < t->length; s++) {
        real *filtered = t->filtered + s * w->filtered_stride,
             *next = t->predicted + s * w->predicted_stride;
        any_message exact = extended_filtered(w, t, s);
        vec top[VECTORS];
        if (w->marks[s])
            open_lanes(w, t, s, predicted);
        if (w->job->log_predicted)
            record_logs(w, predicted, w->results + s * w->stride);
        vec lowest_exponent =
            observe_extended(rows, predicted, extended_likelihoods(w, s), exact, filtered, top);
        if (w->job->log_filtered)
            record_logs(w, exact, w->results + s * w->stride);
        EACH_VECTOR(v) add_to_shift(w->shifts, s, v, top[v] * (real)LN2);
        record_shifts(w, s, s + 1);
        if (few) {
            step_few_exactly(few, &matrix, predicted, extended_likelihoods(w, s), top, next);
        } else {
            take_step(SUM_PRODUCT, 0, FORWARD, w, &w->ahead, s, filtered, next);
            extend(rows, next, predicted);
        }
        bool is_low = underflows(lowest_of(w, next, rows));
        has_underflow |= is_low;
        if (!few && is_low &&
            (has_tiny_entries || v_any(v_less(lowest_exponent, v_set(UNDERFLOW_EXPONENT / 2 + 2)))))
            redo_underflowed(w, s, exact, next, predicted);
        if (w->marks[s + 1])
            close_lanes(w, t, s, filtered, predicted);
    }
    if (!has_underflow && !w->job->always_extended && !logs_underflow(w, t)) {
        memcpy(w->message, t->predicted + (t->length - 1) * w->predicted_stride,
               w->size * sizeof(real));
        w->scale.extended = false;
    }
}

static void sweep_extended(workspace *w, const tile *t) {
    /* Where the job forces extended range, states seldom underflow. */
    bool by_product = w->ahead.varies || (ACROSS_CHUNKS && w->job->always_extended);
    WITH_FEW(by_product ? 0 : few_states(&w->ahead), sweep_extended_steps, w, t);
}

#endif
