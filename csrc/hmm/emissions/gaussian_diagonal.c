/* Gaussians with independent features. */
#include "hmm/emissions/gaussian.h"

enum { BLOCK = 4 }; /* components that share each load of a feature */

INLINE void density_block(int count, bool missing, const gaussian *self,
                          const gaussian_frames *frames, ptrdiff_t first, panel out) {
    ptrdiff_t d = self->base.n_features;
    const real *means = self->means + first * d, *scales = self->scales + first * d;
    const real *peaks = (missing ? self->log_weights : self->log_peaks) + first;
    panel features = frames->features;
    for (int s = 0, steps = frames->steps; s < steps; s++) {
        vec sums[BLOCK][TILE_VECTORS] = {0};
        for (ptrdiff_t k = 0; k < d; k++) {
            UNROLL for (int c = 0; c < count; c++) {
                EACH_HALF(at) {
                    vec x = v_load(panel_row(features, s, k) + at), *sum = &sums[c][at / WIDTH];
                    vec z = (x - means[c * d + k]) * scales[c * d + k];
                    if (missing) /* a feature's own peak counts only where it is there */
                        *sum += v_select(
                            v_equal(x, x),
                            v_fma(z, z, v_set(-self->feature_log_peaks[(first + c) * d + k])),
                            v_zero());
                    else
                        *sum = v_fma(z, z, *sum);
                }
            }
        }
        UNROLL for (int c = 0; c < count; c++) EACH_HALF(at)
            v_store(panel_row(out, s, first + c) + at, peaks[c] - sums[c][at / WIDTH]);
    }
}

static void log_densities(const gaussian *self, const gaussian_frames *frames, panel out) {
    for (ptrdiff_t c = 0, left = self->n_components; left > 0;) {
        int count = (int)min64(left, frames->any_missing ? 2 : BLOCK);
        if (frames->any_missing && count == 2)
            density_block(2, true, self, frames, c, out);
        else if (frames->any_missing)
            density_block(1, true, self, frames, c, out);
        else if (count == 1)
            density_block(1, false, self, frames, c, out);
        else if (count == 2)
            density_block(2, false, self, frames, c, out);
        else if (count == 3)
            density_block(3, false, self, frames, c, out);
        else
            density_block(BLOCK, false, self, frames, c, out);
        c += count;
        left -= count;
    }
}

enum { FEATURES = 4 }; /* features that share each load of a weight */

/* The moments of `count` features from `k` on, for component c. */
INLINE void moment_block(int count, bool missing, const gaussian *self,
                         const gaussian_frames *frames, panel weights, ptrdiff_t c, ptrdiff_t k,
                         double *first, double *second) {
    ptrdiff_t entry = c * self->base.n_features + k;
    const real *centres = self->centres + entry;
    panel features = frames->features;
    vec sums[FEATURES] = {0}, squares[FEATURES] = {0}, absent[FEATURES] = {0};
    for (int s = 0, steps = frames->steps; s < steps; s++) {
        EACH_HALF(at) {
            vec weight = v_load(panel_row(weights, s, c) + at);
            UNROLL for (int f = 0; f < count; f++) {
                vec x = v_load(panel_row(features, s, k + f) + at);
                if (missing) {
                    absent[f] += v_select(v_equal(x, x), v_zero(), weight);
                    x = v_select(v_equal(x, x), x, v_set(self->means[entry + f]));
                }
                vec difference = x - centres[f], weighted = weight * difference;
                sums[f] += weighted;
                squares[f] = v_fma(weighted, difference, squares[f]);
            }
        }
    }
    UNROLL for (int f = 0; f < count; f++) {
        first[entry + f] += v_sum(sums[f]);
        second[entry + f] += v_sum(
            missing ? v_fma(absent[f], v_set(self->variances[entry + f]), squares[f]) : squares[f]);
        if (missing)
            second[(ptrdiff_t)self->n_components * self->base.n_features + entry + f] +=
                v_sum(absent[f]);
    }
}

static void add_moments(const gaussian *self, const gaussian_frames *frames, panel weights,
                        double *first, double *second) {
    for (ptrdiff_t k = 0, d = self->base.n_features; k < d;) {
        bool whole_block = d - k >= FEATURES && !frames->any_missing;
        for (ptrdiff_t c = 0; c < self->n_components; c++) {
            if (whole_block)
                moment_block(FEATURES, false, self, frames, weights, c, k, first, second);
            else if (frames->any_missing)
                moment_block(1, true, self, frames, weights, c, k, first, second);
            else
                moment_block(1, false, self, frames, weights, c, k, first, second);
        }
        k += whole_block ? FEATURES : 1;
    }
}

static void add_gradients(const gaussian *self, const gaussian_frames *frames, panel weights,
                          panel out) {
    ptrdiff_t d = self->base.n_features;
    for (int s = 0; s < frames->steps; s++) {
        for (ptrdiff_t k = 0; k < d; k++) {
            vec sums[TILE_VECTORS] = {0};
            for (ptrdiff_t c = 0; c < self->n_components; c++) {
                real mean = self->means[c * d + k], scale = self->scales[c * d + k];
                EACH_HALF(at)
                sums[at / WIDTH] =
                    v_fma(v_load(panel_row(weights, s, c) + at) * scale,
                          (v_load(panel_row(frames->features, s, k) + at) - mean) * scale,
                          sums[at / WIDTH]);
            }
            EACH_HALF(at)
            v_store(panel_row(out, s, k) + at,
                    v_load(panel_row(out, s, k) + at) - 2 * sums[at / WIDTH]);
        }
    }
}

const covariance_kernels VARIANT(elmark_diagonal_kernels) = {log_densities, add_moments,
                                                             add_gradients};
