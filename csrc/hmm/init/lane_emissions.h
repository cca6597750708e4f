/* The emissions of the models in the lanes: their likelihoods, statistics and M-step. */
#ifndef ELMARK_LANE_EMISSIONS_H
#define ELMARK_LANE_EMISSIONS_H

#include "hmm/init/population.h"
#include "runtime/sizes.h"
#include "simd/math.h"

enum { PIECE = 128 }; /* the most frames that are smoothed together */
enum { ABREAST = 4 }; /* frames that go through a loop together, and hide each other's latency */
#define EACH_FRAME(f) UNROLL for (int f = 0; f < ABREAST; f++)

/* Every probability has a pseudo-count, which keeps scaled single precision in range. */
static const real PSEUDO_COUNT = 0.02f;

/* `sums`, `model` and `before` have the layout of a population's model. In `sums` the reals are
 * taken about their means. In `model` a component has its log density at the mean, the mean, its
 * covariance as L D L' with -1 / 2D in place of D, and the logarithms of its rates. */
typedef struct {
    const population *all;
    vec *sums, *model;
    vec *before;  /* the estimates of the step before, for the momentum */
    vec *typical; /* the geometric mean of D over the components, and then room for the next */
    vec *shares;  /* C x PIECE: the likelihoods of a piece, and then its posteriors */
    real *reals, *counts; /* of the piece, by columns */
    int64_t frame;        /* where the piece begins */
    int length;
    real momentum;
    real inertia; /* the frames that a rate keeps of itself, as some pieces may lack its state */
} lane_models;

INLINE vec *component(const lane_models *self, vec *model, ptrdiff_t c) {
    return model + self->all->at.components + c * self->all->at.width;
}

/* Nesterov's extrapolation of the estimate at `at`. */
INLINE vec ahead(const lane_models *self, ptrdiff_t at, vec now) {
    vec next = v_fma(now - self->before[at], v_set(self->momentum), now);
    self->before[at] = now;
    return next;
}

INLINE vec positive_ahead(const lane_models *self, ptrdiff_t at, vec now) {
    return v_max(ahead(self, at, now), now * (1 / (real)3));
}

INLINE void log_densities(bool full, const lane_models *self, const vec *own, vec *out) {
    const elmark_search *task = self->all->task;
    vec residuals[ELMARK_MAX_FULL_REALS][ABREAST];
    for (int t = 0; t < self->length; t += ABREAST) {
        const vec *factor = own + self->all->at.second;
        vec sum[ABREAST], residual[ABREAST];
        EACH_FRAME(f) sum[f] = own[0];
        for (ptrdiff_t i = 0; i < task->n_reals; i++, factor++) {
            EACH_FRAME(f) residual[f] = self->reals[i * PIECE + t + f] - own[1 + i];
            for (int j = 0; full && j < i; j++, factor++)
                EACH_FRAME(f) residual[f] = v_fma(-*factor, residuals[j][f], residual[f]);
            EACH_FRAME(f) {
                if (full)
                    residuals[i][f] = residual[f];
                sum[f] = v_fma(residual[f] * *factor, residual[f], sum[f]);
            }
        }
        for (ptrdiff_t i = 0; i < task->n_counts; i++, factor++)
            EACH_FRAME(f) sum[f] = v_fma(v_set(self->counts[i * PIECE + t + f]), *factor, sum[f]);
        EACH_FRAME(f) out[t + f] = sum[f];
    }
}

static void read_columns(const lane_models *self, const float *rows, ptrdiff_t width, real *out) {
    for (ptrdiff_t i = 0; i < width; i++) {
        for (int t = 0; t < self->length; t++)
            out[i * PIECE + t] = rows[(self->frame + t) * width + i];
        for (int t = self->length; t % ABREAST; t++)
            out[i * PIECE + t] = 0;
    }
}

/* Writes the likelihoods of the piece, over the highest of each frame, and returns the sum of the
 * logarithms of those. */
static vec find_likelihoods(lane_models *self) {
    const elmark_search *task = self->all->task;
    ptrdiff_t n_symbols = task->n_symbols, count = self->all->at.n_components;
    const int *symbols = n_symbols ? task->symbols + self->frame * n_symbols : NULL;
    read_columns(self, task->reals, task->n_reals, self->reals);
    read_columns(self, task->counts, task->n_counts, self->counts);
    for (ptrdiff_t c = 0; c < count; c++) {
        const vec *own = component(self, self->model, c), *log_rates = own + self->all->at.symbols;
        vec *out = self->shares + c * PIECE;
        if (task->full)
            log_densities(true, self, own, out);
        else
            log_densities(false, self, own, out);
        for (int t = 0; task->n_symbols && t < self->length; t++) {
            vec sum = out[t];
            for (const int *at = symbols + t * n_symbols; at < symbols + (t + 1) * n_symbols; at++)
                sum += log_rates[*at];
            out[t] = sum;
        }
    }
    vec total = v_zero();
    for (int t = 0; t < self->length; t += ABREAST) {
        vec *first = self->shares + t, *end = first + count * PIECE, top[ABREAST], x[ABREAST];
        EACH_FRAME(f) top[f] = first[f];
        for (vec *row = first + PIECE; row < end; row += PIECE)
            EACH_FRAME(f) top[f] = v_max(top[f], row[f]);
        for (vec *row = first; row < end; row += PIECE) {
            EACH_FRAME(f) x[f] = row[f] - top[f];
            v_exps(ABREAST, x);
            EACH_FRAME(f) row[f] = t + f < self->length ? x[f] : v_zero();
        }
        EACH_FRAME(f) total += t + f < self->length ? top[f] : v_zero();
    }
    return total;
}

INLINE void add_up(vec *sum, const vec *parts) { EACH_FRAME(f) *sum += parts[f]; }

/* Makes the likelihoods of component c into posteriors, by `factors` that lie N apart, and adds the
 * piece to its sums. */
static void add_statistics(const lane_models *self, ptrdiff_t c, const vec *factors) {
    const elmark_search *task = self->all->task;
    const vec *means = component(self, self->model, c) + 1;
    vec *weights = self->shares + c * PIECE;
    vec *sums = component(self, self->sums, c), *second = sums + self->all->at.second;
    vec weight[ABREAST] = {0};
    for (int t = 0, n = task->n_states; t < self->length; t += ABREAST)
        EACH_FRAME(f) if (t + f < self->length) weight[f] += weights[t + f] *= factors[(t + f) * n];
    add_up(sums, weight);
    for (ptrdiff_t i = 0; i < task->n_reals; i++) {
        const real *x = self->reals + i * PIECE;
        vec terms[PIECE], mean = means[i], first[ABREAST] = {0}, squares[ABREAST] = {0};
        for (int t = 0; t < self->length; t += ABREAST) {
            EACH_FRAME(f) {
                vec deviation = x[t + f] - mean;
                first[f] += terms[t + f] = weights[t + f] * deviation;
                squares[f] = v_fma(terms[t + f], deviation, squares[f]);
            }
        }
        for (ptrdiff_t j = first_partner(task, (int)i); j < i; j++) {
            const real *y = self->reals + j * PIECE;
            vec products[ABREAST] = {0}, other = means[j];
            for (int t = 0; t < self->length; t += ABREAST)
                EACH_FRAME(f) products[f] = v_fma(terms[t + f], y[t + f] - other, products[f]);
            add_up(second++, products);
        }
        add_up(second++, squares);
        add_up(sums + 1 + i, first);
    }
    for (ptrdiff_t i = 0; i < task->n_counts; i++) {
        vec events[ABREAST] = {0};
        for (int t = 0; t < self->length; t += ABREAST)
            EACH_FRAME(f)
        events[f] = v_fma(weights[t + f], v_set(self->counts[i * PIECE + t + f]), events[f]);
        add_up(sums + self->all->at.tallies + i, events);
    }
    vec *tallies = sums + self->all->at.symbols;
    for (int64_t t = 0, n = task->n_symbols, at = self->frame * n; n && t < self->length; t++) {
        vec share = weights[t];
        for (int64_t end = at + n; at < end; at++)
            tallies[task->symbols[at]] += share;
    }
}

/* Estimates the Gaussian whose sums are at `at`, and returns its log density at the mean. Each
 * conditional variance borrows a frame from the typical one, so that none collapses. */
static vec estimate_gaussian(const lane_models *self, ptrdiff_t at, vec weight) {
    const elmark_search *task = self->all->task;
    const vec *first = self->sums + at + 1;
    vec *means = self->model + at + 1, inverse = 1 / weight, log_peak = v_zero();
    vec lower[ELMARK_MAX_FULL_REALS][ELMARK_MAX_FULL_REALS], pivots[ELMARK_MAX_FULL_REALS];
    ptrdiff_t cell = at + self->all->at.second;
    for (int i = 0, d = task->n_reals; i < d; i++, cell++) {
        vec shift = first[i] * inverse, explained = v_zero();
        means[i] = ahead(self, at + 1 + i, means[i] + shift);
        for (int j = 0; task->full && j < i; j++, cell++) {
            vec rest = (self->sums[cell] - shift * first[j]) * inverse;
            for (int k = 0; k < j; k++)
                rest -= lower[i][k] * lower[j][k] * pivots[k];
            lower[i][j] = rest / pivots[j];
            explained += lower[i][j] * rest;
            self->model[cell] = ahead(self, cell, lower[i][j]);
        }
        vec marginal = self->sums[cell] - shift * first[i];
        vec scatter = v_max(marginal - explained * weight, marginal * 1e-5f);
        vec variance = (scatter + self->typical[i]) / (weight + 1);
        /* A pivot borrows far less, or it would bias the slopes of nearly collinear reals. */
        if (task->full)
            pivots[i] = v_max((scatter + self->typical[i] * inverse) * inverse, v_set(1e-7f));
        variance = v_clamp(variance, self->all->floors[i], 1e12f);
        variance = positive_ahead(self, cell, variance);
        vec logarithm = v_log_normal(variance);
        self->typical[d + i] += weight * logarithm;
        self->model[cell] = i < task->n_regressors ? v_zero() : -0.5f / variance;
        log_peak -= i < task->n_regressors ? v_zero() : 0.5f * logarithm;
    }
    return log_peak;
}

/* The same for the tallies, as Poisson counts. That is exact for symbols and multinomials too, as
 * their rates have a fixed sum. */
static vec estimate_rates(const lane_models *self, ptrdiff_t at, vec weight) {
    vec inverse = 1 / (weight + self->inertia), total = v_zero();
    for (ptrdiff_t cell = at + self->all->at.tallies; cell < at + self->all->at.width; cell++) {
        vec events = self->sums[cell] + PSEUDO_COUNT + self->inertia * self->before[cell];
        vec rate = positive_ahead(self, cell, events * inverse);
        self->model[cell] = v_log_normal(rate);
        total += rate;
    }
    return -total;
}

static void estimate_emissions(const lane_models *self) {
    const elmark_search *task = self->all->task;
    ptrdiff_t d = task->n_reals, width = self->all->at.width;
    vec all_weights = v_zero();
    for (ptrdiff_t state = 0; state < task->n_states; state++) {
        ptrdiff_t first = self->all->at.components + state * task->n_mix * width;
        ptrdiff_t end = first + task->n_mix * width;
        vec total = v_zero();
        for (ptrdiff_t at = first; at < end; at += width) {
            vec weight = self->sums[at] + PSEUDO_COUNT, share = positive_ahead(self, at, weight);
            self->model[at] = v_log_normal(share) + estimate_gaussian(self, at, weight) +
                              estimate_rates(self, at, weight);
            total += share;
            all_weights += weight;
        }
        total = v_log_normal(total);
        for (ptrdiff_t at = first; at < end; at += width)
            self->model[at] -= total;
    }
    for (ptrdiff_t i = 0; i < d; i++) {
        self->typical[i] = self->typical[d + i] / all_weights;
        v_exps(1, self->typical + i);
        self->typical[d + i] = v_zero();
    }
}

#endif
