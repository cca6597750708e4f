/* What Gaussian mixtures share whatever their covariances: reading frames, and mixing. */
#include "hmm/emissions/gaussian.h"

#include "simd/math.h"

static const covariance_kernels *covariance_of(const gaussian *self) {
    return self->full ? &VARIANT(elmark_full_kernels) : &VARIANT(elmark_diagonal_kernels);
}

static const char *validate(const emissions *base, const elmark_matrix *frames, int64_t row,
                            int64_t column) {
    double value = elmark_matrix_at(frames, row, column);
    if (column < ((const gaussian *)base)->n_regressors && !isfinite(value))
        return "but regressors must be finite";
    return isinf(value) ? "but features must be finite, or NaN where missing" : NULL;
}

/* Returns false if a feature is infinite, or a regressor is missing. */
static bool read_frames(const gaussian *self, const frame_block *block, real *scratch,
                        gaussian_frames *frames) {
    ptrdiff_t d = self->base.n_features, stride = panel_stride(d), size = stride * block->steps;
    panel components = {scratch + 3 * size, panel_stride(self->n_components)};
    *frames = (gaussian_frames){
        block->steps,      false,
        {scratch, stride}, {{scratch + size, stride}, {scratch + 2 * size, stride}},
        components,        (double *)panel_row(components, block->steps, 0),
        block->failure};
    panel_read(block, self->origin, frames->features, frames->spare[0].data);

    /* A sum that is not finite is a hint; the frames seldom need a closer look. */
    real sum = 0;
    for (ptrdiff_t k = 0; k < d; k++)
        sum += panel_sum(frames->features, k, block->steps);
    frames->any_missing = !isfinite(sum);
    for (ptrdiff_t k = 0; frames->any_missing && k < self->n_regressors; k++)
        if (isnan(panel_sum(frames->features, k, block->steps)))
            return false;
    for (int s = 0; frames->any_missing && s < block->steps; s++)
        for (ptrdiff_t at = 0; at < d * PANEL_LANES; at += WIDTH)
            if (v_any(v_equal(v_abs(v_load(panel_row(frames->features, s, 0) + at)),
                              v_set(INFINITY))))
                return false;
    return true;
}

/* Replaces one step's log densities by densities relative to the highest of each emitter, whose
 * logarithm goes to `highest` unless that is NULL. */
static void relative_densities(const gaussian *self, real *components, real *highest) {
    panel_subtract_highest(components, self->base.n_emitters, self->n_mixtures, highest);
    panel_exp(components, self->n_components, components);
}

/* At least 1, unless every component has the density zero. */
INLINE vec total_density(const real *components, ptrdiff_t count) {
    vec total = v_zero();
    for (ptrdiff_t k = 0; k < count; k++)
        total += v_load(components + k * PANEL_LANES);
    return total;
}

/* The log of each emitter's total density, from the logs in frames->components. */
static void mix_logs(const gaussian *self, const gaussian_frames *frames, panel out) {
    ptrdiff_t n = self->base.n_emitters, m = self->n_mixtures;
    real *logs = frames->components.data; /* each total is written behind what is still needed */
    for (int s = 0; s < frames->steps; s++)
        relative_densities(self, panel_row(frames->components, s, 0), panel_row(out, s, 0));
    for (int s = 0; s < frames->steps; s++)
        for (ptrdiff_t i = 0; i < n; i++)
            EACH_HALF(at)
    v_store(logs + (s * n + i) * PANEL_LANES + at,
            total_density(panel_row(frames->components, s, i * m) + at, m));
    panel_log(logs, frames->steps * n, logs);
    for (int s = 0; s < frames->steps; s++) {
        for (real *highest = panel_row(out, s, 0); highest < panel_row(out, s, n);
             highest += WIDTH, logs += WIDTH) {
            /* A total is at least 1, or else 0. */
            vec rest = v_load(logs);
            v_store(highest,
                    v_select(v_less(rest, v_set(-1)), v_set(-INFINITY), v_load(highest) + rest));
        }
    }
}

static bool log_likelihoods(const emissions *base, const frame_block *block, panel out,
                            void *scratch) {
    const gaussian *self = (const gaussian *)base;
    gaussian_frames frames;
    if (!read_frames(self, block, scratch, &frames))
        return false;
    int m = self->n_mixtures;
    covariance_of(self)->log_densities(self, &frames, m == 1 ? out : frames.components);
    if (m > 1)
        mix_logs(self, &frames, out);
    return true;
}

/* Relative to the highest component of all, the mixtures need no logarithms. */
static bool likelihoods(const emissions *base, const frame_block *block, panel out, panel shifts,
                        void *scratch) {
    const gaussian *self = (const gaussian *)base;
    gaussian_frames frames;
    if (!read_frames(self, block, scratch, &frames))
        return false;
    int m = self->n_mixtures;
    panel components = m == 1 ? out : frames.components;
    covariance_of(self)->log_densities(self, &frames, components);
    if (!panel_relative(components, self->n_components, block->steps, shifts, true))
        return false;
    for (int s = 0; m > 1 && s < block->steps; s++)
        for (ptrdiff_t i = 0, n = base->n_emitters; i < n; i++)
            EACH_HALF(at)
    v_store(panel_row(out, s, i) + at, total_density(panel_row(components, s, i * m) + at, m));
    return true;
}

/* 0 for a frame that is missing whole, otherwise 1. */
INLINE vec observed(const real *features, ptrdiff_t d) {
    vec any = v_zero();
    for (ptrdiff_t k = 0; k < d; k++) {
        vec x = v_load(features + k * PANEL_LANES);
        any = v_select(v_equal(x, x), v_set(1), any);
    }
    return any;
}

/* Shares each emitter's weight among its components, into frames->components. */
static void share_weights(const gaussian *self, const gaussian_frames *frames, panel weights) {
    int m = self->n_mixtures;
    if (m > 1)
        covariance_of(self)->log_densities(self, frames, frames->components);
    for (int s = 0; s < frames->steps; s++) {
        if (m > 1)
            relative_densities(self, panel_row(frames->components, s, 0), NULL);
        EACH_HALF(at) {
            vec counts = frames->any_missing
                             ? observed(panel_row(frames->features, s, self->n_regressors) + at,
                                        self->base.n_features - self->n_regressors)
                             : v_set(1);
            for (int i = 0; i < self->base.n_emitters; i++) {
                real *shares = panel_row(frames->components, s, i * m) + at;
                vec weight = v_load(panel_row(weights, s, i) + at) * counts;
                if (m == 1) {
                    v_store(shares, weight);
                    continue;
                }
                weight /= v_max(total_density(shares, m), v_set(1));
                for (ptrdiff_t k = 0; k < m; k++)
                    v_store(shares + k * PANEL_LANES, v_load(shares + k * PANEL_LANES) * weight);
            }
        }
    }
}

/* Reads a valid block, and returns the weights of the components. */
static panel weigh_components(const gaussian *self, const frame_block *block, panel weights,
                              void *scratch, gaussian_frames *frames) {
    read_frames(self, block, scratch, frames);
    if (self->n_mixtures == 1 && !frames->any_missing)
        return weights;
    share_weights(self, frames, weights);
    return frames->components;
}

static panel gradient(const emissions *base, const frame_block *block, panel weights,
                      void *scratch) {
    const gaussian *self = (const gaussian *)base;
    gaussian_frames frames;
    weights = weigh_components(self, block, weights, scratch, &frames);
    panel out = frames.spare[1];
    memset(out.data, 0, block->steps * out.stride * sizeof(real));
    covariance_of(self)->add_gradients(self, &frames, weights, out);
    for (int s = 0; frames.any_missing && s < block->steps; s++) {
        for (ptrdiff_t at = 0; at < base->n_features * (ptrdiff_t)PANEL_LANES; at += WIDTH) {
            vec x = v_load(panel_row(frames.features, s, 0) + at);
            real *slope = panel_row(out, s, 0) + at;
            v_store(slope, v_select(v_equal(x, x), v_load(slope), v_zero()));
        }
    }
    return out;
}

static void accumulate(const emissions *base, const frame_block *block, panel weights,
                       double *statistics, void *scratch) {
    const gaussian *self = (const gaussian *)base;
    gaussian_frames frames;
    weights = weigh_components(self, block, weights, scratch, &frames);
    ptrdiff_t count = self->n_components;
    for (ptrdiff_t c = 0; c < count; c++)
        statistics[c] += panel_sum(weights, c, block->steps);
    covariance_of(self)->add_moments(self, &frames, weights, statistics + count,
                                     statistics + count * (1 + base->n_features));
}

static int export_statistics(const emissions *base, double *statistics, const elmark_counts *out) {
    const gaussian *self = (const gaussian *)base;
    size_t count = self->n_components, d = base->n_features;
    const double *second = statistics + count * (1 + d);
    if (out->weights)
        memcpy(out->weights, statistics, count * sizeof(double));
    if (out->first)
        memcpy(out->first, statistics + count, count * d * sizeof(double));
    for (size_t k = 0; out->missing && k < count * d; k++)
        out->missing[k] = self->full ? 0 : second[count * d + k];
    if (out->second && !self->full)
        memcpy(out->second, second, count * d * sizeof(double));
    for (size_t c = 0; out->second && self->full && c < count; c++)
        for (size_t i = 0; i < d; i++)
            for (size_t j = 0; j <= i; j++)
                out->second[(c * d + i) * d + j] = out->second[(c * d + j) * d + i] =
                    second[(c * d + i) * d + j];
    return ELMARK_OK;
}

const family_kernels VARIANT(elmark_gaussian_kernels) = {
    gaussian_create, validate,          log_likelihoods, likelihoods,
    accumulate,      export_statistics, gradient};
