/* What the forward pass does, one lane at a time, where a sequence or a chunk begins or ends. */
#ifndef ELMARK_RECURSION_BOUNDARIES_H
#define ELMARK_RECURSION_BOUNDARIES_H

#include "hmm/chain/stationary.h"
#include "hmm/recursion/layout.h"
#include "hmm/recursion/workspace.h"
#include "linalg/logarithm.h"

/* A message of any form. `exponents` is NULL unless it is in extended range. */
typedef struct {
    real *values, *exponents;
} any_message;

static double log_of(const workspace *w, real value) {
    return w->ring == MAX_PLUS ? value : log(value);
}

/* `residuals`, unless NULL, gets what the rounding of each logarithm has lost. */
static void read_logs(const workspace *w, any_message m, int lane, double less, double *logs,
                      double *residuals) {
    for (ptrdiff_t i = 0; i < w->n; i++) {
        ptrdiff_t index = i * LANES + lane;
        double rest = log_of(w, m.values[index]) - less,
               exponent = m.exponents ? m.exponents[index] : 0;
        logs[i] = less == -INFINITY ? less : exponent * LN2 + rest;
        if (residuals)
            residuals[i] = isfinite(logs[i]) ? fma(exponent, LN2, -logs[i]) + rest : 0;
    }
}

static void write_logs(const workspace *w, any_message m, int lane, const double *logs,
                       const double *residuals) {
    for (ptrdiff_t i = 0; i < w->n; i++) {
        ptrdiff_t index = i * LANES + lane;
        double value = logs ? logs[i] : 0;
        if (m.exponents) {
            real exponent = m.exponents[index] = (real)nearbyint(value * LOG2E);
            double rest =
                residuals ? fma(-exponent, LN2, value) + residuals[i] : value - exponent * LN2;
            m.values[index] = isinf(exponent) ? 0 : (real)exp(fmax(-1, fmin(rest, 1)));
        } else {
            m.values[index] = (real)(w->ring == MAX_PLUS ? value : exp(value));
        }
    }
}

static void write_start(const workspace *w, any_message m, int lane, int64_t frame) {
    if (w->chain->stationary && frame < w->job->frames.rows) {
        double *start = elmark_stationary_start(w->chain, &w->job->inputs, frame, w->start_room);
        elmark_logarithms(start, w->n, w->weights);
        write_logs(w, m, lane, w->weights, NULL);
        return;
    }
    if (m.exponents || w->job->way == BACKWARD) {
        write_logs(w, m, lane, w->job->way == FORWARD ? w->chain->log_start : NULL, NULL);
        return;
    }
    const double *start = w->ring == MAX_PLUS ? w->chain->log_start : w->chain->start;
    for (ptrdiff_t i = 0; i < w->n; i++)
        m.values[i * LANES + lane] = (real)start[i];
}

/* The sum over a lane's states, or their maximum. */
static real lane_total(const workspace *w, const real *message, int lane) {
    real total = message[lane];
    for (ptrdiff_t i = 1; i < w->n; i++) {
        real value = message[i * LANES + lane];
        total = w->ring == SUM_PRODUCT ? total + value : value > total ? value : total;
    }
    return total;
}

static void set_log_scale(workspace *w, int lane, double value) {
    w->scale.log_scale[lane] = value;
    w->recent_log_scale[lane] = 0;
}

/* Whether the prediction for step s is replaced: a sequence starts, or a chunk is given its own. */
static bool is_opened(const workspace *w, const tile *t, int s, int lane) {
    const chunk *p = w->chunks[lane];
    return w->starts[s] >> lane & 1 ||
           (w->origin[lane] + t->first + s == p->begin && p->forward.given);
}

/* Whether a message has all but underflowed as a whole, so that rescaling would magnify what it has
 * lost. Only a graph's can: an HMM's sums to 1. */
static bool is_faint(const workspace *w, const double *logs) {
    double highest = -INFINITY;
    for (ptrdiff_t i = 0; i < w->n; i++)
        highest = fmax(highest, logs[i]);
    return highest < -4 - log((double)w->n);
}

/* Returns whether a lane was given a faint message. */
static bool open_lanes(workspace *w, const tile *t, int s, any_message predicted) {
    bool any_faint = false;
    EACH_LANE_IN(w->marks[s], lane) {
        if (!is_opened(w, t, s, lane))
            continue;
        const chunk *p = w->chunks[lane];
        if (w->starts[s] >> lane & 1) {
            write_start(w, predicted, lane, w->origin[lane] + t->first + s);
        } else {
            write_logs(w, predicted, lane, p->forward.entering,
                       p->begin == 0 ? w->job->residuals : NULL);
            any_faint |= is_graph(w->chain) && is_faint(w, p->forward.entering);
        }
        set_log_scale(w, lane, 0);
    }
    return any_faint;
}

static void add_log_prob(workspace *w, int lane, int64_t last_frame, double log_prob) {
    chunk *p = w->chunks[lane];
    w->scale.log_prob[lane] += log_prob;
    if (w->job->per_sequence) {
        int64_t sequence = sequence_of(w->job, last_frame);
        *(w->job->offsets[sequence] < p->begin ? &p->continued_log_prob
                                               : w->job->per_sequence + sequence) = log_prob;
    }
}

/* After step s: adds the score of what ends here to its chunk's, and records the messages at
 * boundaries. */
static void close_lanes(workspace *w, const tile *t, int s, const real *filtered,
                        any_message predicted) {
    EACH_LANE_IN(w->marks[s + 1], lane) {
        chunk *p = w->chunks[lane];
        int64_t next_frame = w->origin[lane] + t->first + s + 1;
        real total = lane_total(w, filtered, lane);
        double log_total = log_of(w, total);
        if (owns(w, lane, t->first + s))
            add_log_prob(w, lane, next_frame - 1,
                         w->scale.log_scale[lane] + w->recent_log_scale[lane] + log_total);
        if (w->starts[s + 1] >> lane & 1)
            continue;
        if (next_frame == p->end || !p->forward.given)
            read_logs(w, predicted, lane, log_total,
                      next_frame == p->end ? p->forward.leaving : p->forward.entering,
                      w->job->residuals && next_frame == w->job->frames.rows && next_frame == p->end
                          ? w->job->residuals + w->n
                          : NULL);
        set_log_scale(w, lane, log_total == -INFINITY ? 0 : -log_total);
    }
}

/* The shift of a step is the log of all that its filtered message was divided by. */
INLINE void add_to_shift(real *shifts, int s, int v, vec amount) {
    if (ACROSS_CHUNKS)
        row_store(shifts, s, v, row_load(shifts, s, v) + amount);
    else
        shifts[s] += amount[0];
}

/* A copy of w->recent_log_scale that can stay in registers. */
typedef struct {
    doubles of_vector[VECTORS];
} shift_sums;

INLINE shift_sums read_shift_sums(const workspace *w) {
    shift_sums sums = {{{w->recent_log_scale[0]}}};
    if (ACROSS_CHUNKS)
        EACH_VECTOR(v) sums.of_vector[v] = *(const doubles *)(w->recent_log_scale + v * WIDTH);
    return sums;
}

INLINE void add_shift(shift_sums *sums, const real *shifts, int s) {
    EACH_VECTOR(v)
    sums->of_vector[v] += __builtin_convertvector(of_state(shifts, s, v), doubles);
}

INLINE void write_shift_sums(workspace *w, shift_sums sums) {
    if (ACROSS_CHUNKS)
        EACH_VECTOR(v) * (doubles *)(w->recent_log_scale + v * WIDTH) = sums.of_vector[v];
    else
        w->recent_log_scale[0] = sums.of_vector[0][0];
}

/* Adds the shifts of the steps [s, end) to the scale. */
INLINE void record_shifts(workspace *w, int s, int end) {
    shift_sums sums = read_shift_sums(w);
    for (; s < end; s++)
        add_shift(&sums, w->shifts, s);
    write_shift_sums(w, sums);
}

#endif
