/* Forward-backward on a band.
 *
 * States that lie far apart differ by far more than a float's range, so every forward variable has
 * its own exponent. The lattice holds each step's share of the sum that it is part of. Those are
 * plain probabilities, and the backward pass only hands each posterior back by its shares. */
#ifndef ELMARK_BAND_FORWARD_BACKWARD_H
#define ELMARK_BAND_FORWARD_BACKWARD_H

#include "hmm/band/columns.h"

/* Of a frame's shares in the lattice. */
INLINE int share_index(int step, int r) { return step * ROWS + r; }

/* The product has a mantissa in [1, 2), even if it is zero. */
INLINE vextended v_multiply_extended(vextended a, vextended b) {
    vec product = a.mantissa * b.mantissa;
    return (vextended){(vec)(((vbits)product & ~(vbits)v_set(INFINITY)) | (vbits)v_set(1)),
                       a.exponent + b.exponent + v_exponent(product)};
}

/* The total over the steps into row r, whose own last value is sources[0]. */
INLINE vextended sum_steps(band_shape shape, int r, const vextended *sources, const vec *weights,
                           vec *shares) {
    vextended terms[BAND_STEPS], sum = sources[0];
    UNROLL for (int k = 0; k < BAND_STEPS; k++) {
        if (!has_step(shape, k, r))
            continue;
        terms[k] = sources[-k];
        if (has_weight(shape, k))
            terms[k].exponent += weights[2 * k * ROWS + r];
        if (shape == BAND_WEIGHTED)
            terms[k].mantissa *= weights[(2 * k + 1) * ROWS + r];
        sum.exponent = k ? v_max(sum.exponent, terms[k].exponent) : terms[k].exponent;
    }
    vec unit = v_max(sum.exponent, v_set(-REAL_MAX));
    UNROLL for (int k = 0; k < BAND_STEPS; k++) {
        if (!has_step(shape, k, r))
            continue;
        terms[k].mantissa *= v_pow2(terms[k].exponent - unit);
        sum.mantissa = k ? sum.mantissa + terms[k].mantissa : terms[k].mantissa;
    }
    if (shares) {
        vec inverse = 1 / v_max(sum.mantissa, v_set(REAL_MIN));
        UNROLL for (int k = 0; k < BAND_STEPS; k++) {
            if (has_step(shape, k, r))
                shares[share_index(k, r)] = terms[k].mantissa * inverse;
        }
    }
    return sum;
}

/* As maximise_strip. */
INLINE void sum_strip(band_shape shape, const band_workspace *w, int64_t strip, int count,
                      int n_steps, vec *lattice) {
    const vec *weights = w->weights + strip * BAND_STEPS * 2 * ROWS;
    const real *blanks = slot_values(&w->scores, w->scores.slot_of_state[0]);
    vec *message = w->message + strip * 2 * ROWS;
    vextended alpha[ROWS], *carry = (vextended *)w->carry;
    EACH_ROW(r) alpha[r] = (vextended){message[ROWS + r], message[r]};
    for (int first = 0; first < count; first += WIDTH) {
        load_tile(shape, w, strip, first);
        vextended blank = v_exp_extended(v_load(blanks + first));
        for (int i = 0, f = first; i < WIDTH && f < count; i++, f++) {
            vextended padded[SPILL + ROWS], *sources = padded + SPILL;
            EACH_ROW(r)
            sources[r] = alpha[r] = v_multiply_extended(
                alpha[r], is_blank(shape, r)
                              ? (vextended){v_set(blank.mantissa[i]), v_set(blank.exponent[i])}
                              : v_exp_extended(w->tile[i * ROWS + r]));
            if (f == n_steps)
                break;
            UNROLL for (int k = 0; k < spilled_rows(shape); k++) {
                vextended before = carry[f * SPILL + k], last = alpha[ROWS - 1 - k];
                sources[-1 - k] = (vextended){v_slide(before.mantissa, last.mantissa, WIDTH - 1),
                                              v_slide(before.exponent, last.exponent, WIDTH - 1)};
                carry[f * SPILL + k] = last;
            }
            vec *shares = lattice ? lattice + f * BAND_STEPS * ROWS : NULL;
            EACH_ROW(r) alpha[r] = sum_steps(shape, r, sources + r, weights, shares);
        }
    }
    EACH_ROW(r) message[r] = alpha[r].exponent, message[ROWS + r] = alpha[r].mantissa;
}

/* Makes the posterior sum to 1, lest rounding add up, and the goal the strips where it is not 0.
 * Returns the sum before. */
static real normalise_posterior(band_workspace *w, range strips) {
    vec total = v_zero();
    range kept = {strips.end, strips.first};
    for (int64_t strip = strips.first; strip < strips.end; strip++) {
        vec sum = v_zero();
        EACH_ROW(r) sum += w->posterior[strip * ROWS + r];
        if (v_any(v_less(v_zero(), sum)))
            kept = (range){min64(kept.first, strip), strip + 1};
        total += sum;
    }
    total = v_across_sum(total);
    for (int64_t at = kept.first * ROWS; at < kept.end * ROWS; at++)
        w->posterior[at] /= total;
    if (kept.first < kept.end)
        w->goal = (range){kept.first * STRIP, kept.end * STRIP};
    return total[0];
}

/* Finds the last frame's posterior, and returns the log of the sum over all paths. */
static double finish_sum(band_workspace *w) {
    range strips = {w->goal.first / STRIP, ceil_div(w->goal.end, STRIP)};
    vec highest = v_set(-REAL_MAX);
    memset(w->posterior, 0, w->n_strips * ROWS * sizeof(vec));
    for (int64_t strip = strips.first; strip < strips.end; strip++)
        for (int r = 0; r < ROWS; r++) {
            vec *cell = w->message + strip * 2 * ROWS + r, logs = v_set(-INFINITY);
            for (int64_t lane = 0, i = strip * STRIP + r; lane < WIDTH && i < w->goal.end;
                 lane++, i += ROWS)
                logs[lane] = (real)band_end(&w->task->graph, i);
            vextended end = v_exp_extended(logs);
            cell[ROWS] *= end.mantissa;
            highest = v_max(highest, *cell += end.exponent);
        }
    highest = v_across_max(highest);
    for (int64_t strip = strips.first; strip < strips.end; strip++)
        EACH_ROW(r) {
            const vec *cell = w->message + strip * 2 * ROWS + r;
            w->posterior[strip * ROWS + r] = cell[ROWS] * v_pow2(*cell - highest);
        }
    return log(normalise_posterior(w, strips)) + (highest[0] + w->log_scale) * LN2;
}

INLINE void add_lanes(double *sums, vec terms) {
    typedef double doubles __attribute__((vector_size(WIDTH * sizeof(double)), aligned(8)));
    *(doubles *)sums += __builtin_convertvector(terms, doubles);
}

/* The transpose of sum_strip: takes a strip's posterior back through a block. */
INLINE void smooth_strip(band_shape shape, const band_workspace *w, int64_t strip, int count,
                         int n_steps, const vec *lattice) {
    vec posterior[ROWS], *carry = w->carry, uses[BAND_STEPS * ROWS] = {0};
    bool counts = shape == BAND_WEIGHTED && w->step_counts;
    EACH_ROW(r) posterior[r] = w->posterior[strip * ROWS + r];
    for (int f = count - 1; f >= 0; f--) {
        if (f < n_steps) {
            const vec *shares = lattice + f * BAND_STEPS * ROWS;
            if (counts)
                UNROLL for (int at = 0; at < BAND_STEPS * ROWS; at++) uses[at] =
                    v_fma(posterior[at % ROWS], shares[at], uses[at]);
            vec padded[SPILL + ROWS], *sources = padded + SPILL;
            sources[-1] = sources[-2] = v_zero();
            EACH_ROW(r) sources[r] = posterior[r] * shares[share_index(0, r)];
            EACH_ROW(r) UNROLL for (int k = 1; k < BAND_STEPS; k++) {
                if (has_step(shape, k, r))
                    sources[r - k] = v_fma(posterior[r], shares[share_index(k, r)], sources[r - k]);
            }
            UNROLL for (int k = 0; k < spilled_rows(shape); k++) {
                sources[ROWS - 1 - k] += v_slide(sources[-1 - k], carry[f * SPILL + k], 1);
                carry[f * SPILL + k] = sources[-1 - k];
            }
            EACH_ROW(r) posterior[r] = sources[r];
        }
        vec *out = w->tile + f % WIDTH * ROWS;
        EACH_ROW(r) out[r] = posterior[r];
        if (shape == BAND_CTC)
            out[0] = posterior[0] + posterior[2];
        if (f % WIDTH == 0)
            add_tile(shape, w, strip, f);
    }
    EACH_ROW(r) w->posterior[strip * ROWS + r] = posterior[r];
    if (counts)
        UNROLL for (int at = 0; at < BAND_STEPS * ROWS; at++)
            add_lanes(w->step_counts + strip * BAND_STEPS * STRIP + at * WIDTH, uses[at]);
}

/* Writes the posterior at hand as a row of the task's counts. */
static void count_states(const band_workspace *w, int row) {
    int64_t n = w->task->graph.n_states;
    for (int64_t i = 0; i < n; i++)
        w->task->counts[row * n + i] =
            factor_of(w->task) * ((const real *)w->posterior)[striped(i)];
}

static void count_steps(const band_workspace *w) {
    int64_t n = w->task->graph.n_states;
    for (int k = 0; k < BAND_STEPS; k++)
        for (int64_t i = 0; i < n; i++)
            w->task->counts[k * n + i] =
                factor_of(w->task) *
                w->step_counts[(i / STRIP * BAND_STEPS + k) * STRIP + striped(i % STRIP)];
}

/* Writes the posteriors of the block from frame t, and moves the goal to that frame. The lattice
 * has its strips from `lowest` on. */
static void smooth_block(band_workspace *w, int64_t t, int64_t lowest) {
    int count = (int)min64(BLOCK, w->n_frames - t),
        n_steps = (int)min64(BLOCK, w->n_frames - 1 - t);
    range strips = {max64((w->goal.first - w->reach * BLOCK) / STRIP, lowest),
                    ceil_div(w->goal.end, STRIP)};
    range slots =
        w->task->form == POSTERIORS_BY_STATE
            ? (range){strips.first * STRIP, min64(strips.end * STRIP, w->posteriors.n_slots)}
            : slots_of(w, strips);
    memset(slot_values(&w->posteriors, (int)slots.first), 0,
           (slots.end - slots.first) * BLOCK * sizeof(real));
    memset(w->carry, 0, BLOCK * SPILL * sizeof(vec));
    for (int64_t strip = strips.end - 1; strip >= strips.first; strip--)
        BY_SHAPE(w->task->graph.shape, smooth_strip, w, strip, count, n_steps,
                 lattice_at(w, t, strip));
    write_posteriors(w, t, count, slots);
    normalise_posterior(w, strips);
}

#endif
