/* Forward filtering, backward smoothing: the Rauch-Tung-Striebel form of the backward pass
 * (Kitagawa 1987), which needs neither likelihoods nor scaling.
 *
 *     ratio = next posterior / predicted,   posterior = filtered * (A ratio)
 *
 * The expected count of a transition from i to j is filtered[i] * A[i][j] * ratio[j]. */
#ifndef ELMARK_RECURSION_SMOOTH_H
#define ELMARK_RECURSION_SMOOTH_H

#include "hmm/recursion/boundaries.h"
#include "hmm/recursion/few_states.h"
#include "hmm/recursion/layout.h"
#include "hmm/recursion/predecessors.h"
#include "hmm/recursion/scaled.h"
#include "hmm/recursion/transition.h"
#include "hmm/recursion/transition_counts.h"
#include "hmm/recursion/varying.h"
#include "hmm/recursion/workspace.h"

/* The lanes in which nothing comes back from the frame after step s: their sequence ends, or the
 * recursion does and their chunk is not given what follows. */
static uint32_t lanes_ending(const workspace *w, const tile *t, int s) {
    if (t->first + s + 1 < w->steps)
        return w->starts[s + 1];
    uint32_t ending = ALL_LANES;
    EACH_LANE_IN(w->boundaries[s + 1] & ~w->starts[s + 1], lane)
    if (w->chunks[lane]->backward.given)
        ending &= ~(UINT32_C(1) << lane);
    return ending;
}

/* The boundary at which a lane's chunk meets the next chunk, just after step s; NULL if it does
 * not. */
static boundary *boundary_after(const workspace *w, const tile *t, int s, int lane) {
    return w->origin[lane] + t->first + s + 1 == w->chunks[lane]->end ? &w->chunks[lane]->backward
                                                                      : NULL;
}

/* The same for the previous chunk, just before step s. */
static boundary *boundary_before(const workspace *w, const tile *t, int s, int lane) {
    return w->origin[lane] + t->first + s == w->chunks[lane]->begin ? &w->chunks[lane]->backward
                                                                    : NULL;
}

static void read_lane(const workspace *w, const real *message, int lane, double *values) {
    for (ptrdiff_t i = 0; i < w->n; i++)
        values[i] = message[i * LANES + lane];
}

static void enter_chunks(const workspace *w, const tile *t, int s, real *next_posterior) {
    EACH_LANE_IN(w->boundaries[s + 1] & ~w->starts[s + 1], lane) {
        const boundary *at = boundary_after(w, t, s, lane);
        if (at && !at->given)
            read_lane(w, next_posterior, lane, at->entering);
        for (ptrdiff_t i = 0; at && at->given && i < w->n; i++)
            next_posterior[i * LANES + lane] = (real)at->entering[i];
    }
}

static double weight_of_step(const workspace *w, int lane, int64_t step) {
    return w->job->weights ? w->job->weights[sequence_of(w->job, w->origin[lane] + step)] : 1;
}

/* Counts the first frame of each lane's sequence, or the last; the reversed chain swaps the two. */
static void count_extremes(const workspace *w, uint32_t lanes, int64_t step, bool first,
                           const real *posterior) {
    bool is_start = first == (w->job->way == FORWARD);
    if (!w->request.statistics || !(is_start || is_graph(w->chain)))
        return;
    double *counts = w->request.statistics + (is_start ? 0 : end_counts(w->chain));
    EACH_LANE_IN(lanes, lane) {
        if (!owns(w, lane, step))
            continue;
        if (w->chain->stationary) {
            read_lane(w, posterior, lane, w->weights);
            elmark_count_stationary_start(w->chain, &w->job->inputs, w->origin[lane] + step,
                                          w->weights, counts + w->n, w->start_room);
            continue;
        }
        double weight = weight_of_step(w, lane, step);
        for (ptrdiff_t i = 0; i < w->n; i++)
            counts[i] += weight * posterior[i * LANES + lane];
    }
}

static void leave_chunks(const workspace *w, const tile *t, int s, const real *posterior) {
    EACH_LANE_IN(w->boundaries[s] & ~w->starts[s], lane) {
        const boundary *at = boundary_before(w, t, s, lane);
        if (at)
            read_lane(w, posterior, lane, at->leaving);
    }
    count_extremes(w, w->starts[s], t->first + s, true, posterior);
}

/* Shares the posterior of one underflowed state among its predecessors, term by term. */
static void smooth_underflowed(workspace *w, const tile *t, int s, int lane, int state,
                               double posterior) {
    predecessors from = predecessors_of(w, t, s, lane, state);
    bool counts = w->request.statistics && w->job->count_transitions && owns(w, lane, t->first + s);
    double weight = weight_of_step(w, lane, t->first + s);
    for (ptrdiff_t k = 0; k < from.count; k++) {
        double share = posterior * (w->weights[k] / from.total);
        w->underflowed[(ptrdiff_t)source_at(from, k) * LANES + lane] += (real)share;
        if (counts)
            count_one(w, s, lane, source_at(from, k), state, weight * share);
    }
}

/* The ratios of an extended-range step. That of an underflowed state is zero; if later frames
 * favour it, its posterior goes to w->rescued. Returns whether any did. */
static bool divide_extended(workspace *w, const tile *t, int s, const real *next_posterior,
                            uint32_t ending, real *predicted) {
    bool any = false;
    for (ptrdiff_t at = 0; at < w->size; at += WIDTH) {
        vec prediction = v_load(predicted + at), posterior = v_load(next_posterior + at);
        vmask is_low = v_less(prediction, v_set(UNDERFLOW_BOUND));
        v_store(predicted + at, v_select(is_low, v_zero(), ratio_of(posterior, prediction)));
        if (!v_any(v_less(v_set(UNDERFLOW_BOUND), v_select(is_low, posterior, v_zero()))))
            continue;
        if (!any)
            fill(w->underflowed, w->size, 0);
        any = true;
        for (ptrdiff_t k = at; k < at + WIDTH; k++)
            if (prediction[k - at] < UNDERFLOW_BOUND && posterior[k - at] > UNDERFLOW_BOUND &&
                !(ending >> k % LANES & 1))
                smooth_underflowed(w, t, s, (int)(k % LANES), (int)(k / LANES), posterior[k - at]);
    }
    return any;
}

/* At the end of a sequence the posterior is the filtered distribution, and no transition counts. */
static void end_lanes(const workspace *w, const tile *t, int s, uint32_t ending) {
    const real *filtered = t->filtered + s * w->stride;
    real *ratio = t->predicted + s * w->stride, *posterior = w->results + s * w->stride;
    EACH_LANE_IN(ending, lane) {
        real total = lane_total(w, filtered, lane), factor = total > 0 ? 1 / total : 0;
        for (ptrdiff_t k = lane; k < w->n * LANES; k += LANES) {
            posterior[k] = filtered[k] * factor;
            ratio[k] = 0;
        }
    }
    count_extremes(w, w->starts[s + 1], t->first + s, false, posterior);
}

INLINE void divide(ptrdiff_t rows, const real *posterior, const real *predicted, real *ratio) {
    EACH_ROW(r, rows)
    EACH_VECTOR(v)
    row_store(ratio, r, v, ratio_of(row_load(posterior, r, v), row_load(predicted, r, v)));
}

static void stream_posteriors(const workspace *w, const tile *t, streams *out) {
    ptrdiff_t columns = w->job->by_state ? w->n : w->chain->n_emitters;
    stream_output(w, t, w->job->posteriors,
                  columns * (rounds_outputs(w) ? sizeof(float) : sizeof(real)),
                  t->extended ? 1 : turns_of(&w->back), out);
}

/* The steps from s down to `last`, between which no lane is marked. */
INLINE void smooth_run(int few, workspace *w, const tile *t, int s, int last,
                       const real *next_posterior, uint32_t ending, streams *output) {
    const transition step = w->back;
    const tile here = *t;
    ptrdiff_t rows = few ? rows_for(few) : w->rows, stride = w->stride;
    bool extended = !few && here.extended;
    bool fuses = !few && !extended && takes_epilogue(&w->back), is_divided = false;
    epilogue then = {.is_far = far_step(w, t, s) >= 0, .ahead = output};
    for (; s >= last; s--) {
        const real *filtered = here.filtered + s * stride;
        real *ratio = here.predicted + s * stride, *result = w->results + s * stride;
        bool any_underflowed = extended && divide_extended(w, t, s, next_posterior, ending, ratio);
        if (!extended && !is_divided)
            divide(rows, next_posterior, ratio, ratio);
        if (fuses) {
            is_divided = s > last;
            then.factors = filtered, then.products = result;
            then.ratios = is_divided ? ratio - stride : NULL;
            multiply_then(SUM_PRODUCT, &w->back, ratio, NULL, &then);
            continue;
        }
        prefetch_turn(output);
        if (!few)
            prefetch_lattice(w, t, s - 1);
        take_step(SUM_PRODUCT, few, BACKWARD, w, few ? &step : &w->back, s, ratio, result);
        observe(SUM_PRODUCT, rows, result, filtered, result);
        for (ptrdiff_t at = 0; any_underflowed && at < w->size; at += WIDTH)
            v_store(result + at, v_load(result + at) + v_load(w->underflowed + at));
        next_posterior = result;
    }
}

/* The same in registers; see is_held. */
INLINE void smooth_held(int few, workspace *w, const tile *t, int s, int last,
                        const real *next_posterior, streams *output) {
    const transition step = w->back;
    ptrdiff_t rows = rows_for(few), stride = rows * ROW;
    bool keeps_ratios = w->request.statistics;
    real posterior[FEW_STATES * ROW], ratio[FEW_STATES * ROW];
    real *filtered = t->filtered, *predicted = t->predicted, *results = w->results;
    copy_rows(posterior, next_posterior, rows);
    for (; s >= last; s--) {
        divide(rows, posterior, predicted + s * stride, ratio);
        if (keeps_ratios)
            copy_rows(predicted + s * stride, ratio, rows);
        multiply_few(SUM_PRODUCT, few, &step, ratio, posterior);
        observe(SUM_PRODUCT, rows, posterior, filtered + s * stride, posterior);
        copy_rows(results + s * stride, posterior, rows);
        prefetch_turn(output);
    }
}

/* The last step of a backward run that starts at step s. A step after which lanes end runs alone.
 */
INLINE int end_of_run(const workspace *w, int s, uint32_t ending) {
    return ending ? s : previous_mark(w, s);
}

/* Fills w->results with posteriors. For statistics, ratios replace the tile's predictions. */
INLINE void smooth_steps(int few, workspace *w, const tile *t) {
    streams output;
    stream_posteriors(w, t, &output);
    real *posterior = w->posterior;
    for (int s = t->length - 1, last; s >= 0; s = last - 1) {
        enter_chunks(w, t, s, posterior);
        uint32_t ending = lanes_ending(w, t, s);
        last = end_of_run(w, s, ending);
        if (is_held(few, &w->back))
            smooth_held(few, w, t, s, last, posterior, &output);
        else
            smooth_run(few, w, t, s, last, posterior, ending, &output);
        posterior = w->results + last * w->stride;
        if (ending)
            end_lanes(w, t, s, ending);
        if (w->marks[last])
            leave_chunks(w, t, last, posterior);
    }
}

/* For the tile before. Renormalised, so that rounding cannot pile up. */
static void carry_posterior(workspace *w) {
    EACH_VECTOR(v) {
        vec factor = 1 / v_max(message_sum(w->results, w->rows, v), v_set(REAL_MIN));
        for (ptrdiff_t r = 0; r < w->rows; r++)
            row_store(w->posterior, r, v, row_load(w->results, r, v) * factor);
    }
}

static void smooth_tile(workspace *w, const tile *t) {
    WITH_FEW(t->extended ? 0 : few_states(&w->back), smooth_steps, w, t);
    carry_posterior(w);
}

#endif
