/* Gaussians with covariance matrices.
 *
 * Missing features take their conditional mean given the others. The distance of that completed
 * frame is the marginal distance, so the vector code serves every frame, and what is left to
 * correct is the log peak, and the second moments by the conditional covariance. */
#include "hmm/emissions/gaussian.h"

#include "linalg/cholesky.h"
#include "runtime/pool.h"

/* One component's view of the features that a frame lacks. */
typedef struct {
    int d, count;         /* count is -1 before the first frame */
    int *missing;         /* which features */
    double *precision;    /* D x D: the inverse of the component's covariance */
    double *whitening;    /* count x count */
    double *covariance;   /* count x count: of the missing features, given the others */
    double *pull;         /* count */
    double log_peak_gain; /* of the marginal over the whole density */
    int *failure;
} missing_pattern;

/* The missing features of one block can take seconds. Its results are never used once this is true.
 */
static bool is_interrupted(const missing_pattern *g, int size) {
    enum { SLOW_SIZE = 16 };
    if (size >= SLOW_SIZE && *g->failure == ELMARK_OK)
        *g->failure = elmark_poll();
    return *g->failure != ELMARK_OK;
}

static missing_pattern pattern_of(const gaussian *self, const gaussian_frames *frames,
                                  ptrdiff_t component) {
    ptrdiff_t d = self->base.n_features;
    double *room = frames->workspace;
    missing_pattern g = {(int)d,
                         -1,
                         (int *)(room + 3 * d * d + d),
                         room,
                         room + d * d,
                         room + 2 * d * d,
                         room + 3 * d * d,
                         0,
                         frames->failure};
    if (frames->any_missing && !is_interrupted(&g, g.d))
        *g.failure =
            elmark_inverse_from_whitening(self->whitenings + component * d * d, g.d, g.precision);
    return g;
}

/* Notes which features of a lane are missing. Factorises only when they are others than before. */
static int find_missing(missing_pattern *g, const real *features) {
    int count = 0;
    bool changed = false;
    if (*g->failure != ELMARK_OK)
        return 0;
    for (int k = 0; k < g->d; k++) {
        if (isnan(features[k * PANEL_LANES])) {
            changed |= count >= g->count || g->missing[count] != k;
            g->missing[count++] = k;
        }
    }
    if (count == 0 || (!changed && count == g->count))
        return count;
    if (is_interrupted(g, count))
        return 0;
    g->count = count;
    /* Rounding can spoil a block of a nearly singular inverse; jitter on the diagonal restores it.
     */
    double log_determinant = NAN;
    int status = ELMARK_INVALID;
    for (double jitter = 0; status == ELMARK_INVALID && jitter < 1;
         jitter = 16 * jitter + DBL_EPSILON) {
        for (ptrdiff_t i = 0; i < count; i++) {
            for (ptrdiff_t j = 0; j <= i; j++)
                g->whitening[i * count + j] =
                    g->precision[(ptrdiff_t)g->missing[i] * g->d + g->missing[j]];
            g->whitening[i * count + i] *= 1 + jitter;
        }
        status = elmark_whitening(g->whitening, count, &log_determinant);
    }
    if (status == ELMARK_OK || status == ELMARK_INVALID)
        status = elmark_inverse_from_whitening(g->whitening, count, g->covariance);
    if ((*g->failure = status) != ELMARK_OK)
        return 0;
    g->log_peak_gain = (count * log(2 * M_PI) - log_determinant) / 2;
    return count;
}

/* Puts the conditional means into one lane of differences from the mean. */
static void complete(const missing_pattern *g, real *differences) {
    for (int i = 0; i < g->count; i++)
        differences[g->missing[i] * PANEL_LANES] = 0;
    for (int i = 0; i < g->count; i++) {
        const double *row = g->precision + (ptrdiff_t)g->missing[i] * g->d;
        g->pull[i] = 0;
        for (ptrdiff_t k = 0; k < g->d; k++)
            g->pull[i] -= row[k] * differences[k * PANEL_LANES];
    }
    for (ptrdiff_t i = 0; i < g->count; i++) {
        double mean = 0;
        for (ptrdiff_t j = 0; j < g->count; j++)
            mean += g->covariance[i * g->count + j] * g->pull[j];
        differences[g->missing[i] * PANEL_LANES] = (real)mean;
    }
}

INLINE void subtract(real *differences, const real *features, const real *point, ptrdiff_t d) {
    for (ptrdiff_t k = 0; k < d; k++) {
        real coordinate = point[k];
        EACH_HALF(at)
        v_store(differences + k * PANEL_LANES + at,
                v_load(features + k * PANEL_LANES + at) - coordinate);
    }
}

/* Runs its body for each band of a component's scales, which has `depth` columns. */
#define EACH_BAND(depth, scales, d)                                  \
    for (ptrdiff_t depth = (d - 1) % WHITENING_ROWS + 1; depth <= d; \
         depth += WHITENING_ROWS, scales += WHITENING_ROWS * d)

/* Column k of a band, from `first_row` down, times the differences from `mean` unless that is NULL.
 */
INLINE void whiten_column(const real *band, ptrdiff_t k, int first_row, const real *values,
                          const real *mean, vec *tile) {
    vec differences[TILE_VECTORS];
    EACH_HALF(at) {
        vec x = v_load(values + k * PANEL_LANES + at);
        differences[at / WIDTH] = v_held(mean ? x - mean[k] : x);
    }
    UNROLL for (int r = first_row; r < WHITENING_ROWS; r++) {
        UNROLL for (int v = 0; v < TILE_VECTORS; v++) tile[r * TILE_VECTORS + v] =
            v_fma(v_set(band[k * WHITENING_ROWS + r]), differences[v], tile[r * TILE_VECTORS + v]);
    }
}

/* The last columns are a triangle, whose zeros are skipped. */
INLINE void whiten_band(const real *band, ptrdiff_t depth, const real *values, const real *mean,
                        vec *tile) {
    tile_clear(SUM_PRODUCT, WHITENING_ROWS, TILE_VECTORS, tile);
    for (ptrdiff_t k = 0; k <= depth - WHITENING_ROWS; k++)
        whiten_column(band, k, 0, values, mean, tile);
    UNROLL for (int r = 1; r < WHITENING_ROWS; r++) if (depth + r >= WHITENING_ROWS)
        whiten_column(band, depth + r - WHITENING_ROWS, r, values, mean, tile);
}

/* Subtracts the squared distances of one step's values from a row of log peaks. */
INLINE void subtract_distances(const real *scales, ptrdiff_t d, const real *values,
                               const real *mean, real *result) {
    vec sums[TILE_VECTORS] = {0};
    EACH_BAND(depth, scales, d) {
        vec tile[WHITENING_ROWS * TILE_VECTORS];
        whiten_band(scales, depth, values, mean, tile);
        UNROLL for (int k = 0; k < WHITENING_ROWS * TILE_VECTORS; k++) sums[k % TILE_VECTORS] =
            v_fma(tile[k], tile[k], sums[k % TILE_VECTORS]);
    }
    EACH_HALF(at) {
        vec sum = sums[at / WIDTH]; /* NaN if it overflowed with both signs */
        v_store(result + at,
                v_select(v_equal(sum, sum), v_load(result + at) - sum, v_set(-INFINITY)));
    }
}

/* Neither is inlined: among the caller's variables the compiler spills an accumulator. */
static __attribute__((noinline)) void subtract_norms(const real *scales, ptrdiff_t d,
                                                     const real *differences, real *result) {
    subtract_distances(scales, d, differences, NULL, result);
}

static __attribute__((noinline, nonnull)) void subtract_from_mean(const real *scales, ptrdiff_t d,
                                                                  const real *features,
                                                                  const real *mean, real *result) {
    subtract_distances(scales, d, features, mean, result);
}

static void log_densities(const gaussian *self, const gaussian_frames *frames, panel out) {
    ptrdiff_t d = self->base.n_features, rows = padded_rows(self);
    real *differences = frames->spare[0].data;
    for (ptrdiff_t c = 0; c < self->n_components; c++) {
        missing_pattern g = pattern_of(self, frames, c);
        for (int s = 0; s < frames->steps; s++) {
            const real *features = panel_row(frames->features, s, 0);
            real *result = panel_row(out, s, c);
            EACH_HALF(at) v_store(result + at, v_set(self->log_peaks[c]));
            if (!frames->any_missing) {
                subtract_from_mean(self->scales + c * rows * d, d, features, self->means + c * d,
                                   result);
                continue;
            }
            subtract(differences, features, self->means + c * d, d);
            for (int lane = 0; frames->any_missing && lane < PANEL_LANES; lane++) {
                int count = find_missing(&g, features + lane);
                if (count > 0) {
                    complete(&g, differences + lane);
                    result[lane] = count == d - self->n_regressors
                                       ? self->log_weights[c]
                                       : (real)(result[lane] + g.log_peak_gain);
                }
            }
            subtract_norms(self->scales + c * rows * d, d, differences, result);
        }
    }
}

/* Completes one step's differences from the centre, and adds the conditional covariances. */
static void complete_moments(const gaussian *self, missing_pattern *g, ptrdiff_t c,
                             const real *features, const real *weights, real *differences,
                             double *second) {
    ptrdiff_t d = g->d;
    const real *mean = self->means + c * d, *centre = self->centres + c * d;
    subtract(differences, features, mean, d);
    for (int lane = 0; lane < PANEL_LANES; lane++) {
        int count = find_missing(g, features + lane);
        if (count > 0)
            complete(g, differences + lane);
        for (ptrdiff_t i = 0; i < count; i++)
            for (ptrdiff_t j = 0; j <= i; j++)
                second[g->missing[i] * d + g->missing[j]] +=
                    weights[lane] * g->covariance[i * count + j];
    }
    for (ptrdiff_t k = 0; k < d; k++) {
        EACH_HALF(at) {
            vec x = v_load(features + k * PANEL_LANES + at);
            real *difference = differences + k * PANEL_LANES + at;
            v_store(difference, v_select(v_equal(x, x), x - centre[k],
                                         v_load(difference) + (mean[k] - centre[k])));
        }
    }
}

INLINE bool has_weight(const real *weights) {
    return v_any(v_less(v_zero(), v_load(weights) + v_load(weights + WIDTH)));
}

static void add_moments(const gaussian *self, const gaussian_frames *frames, panel weights,
                        double *first, double *second) {
    ptrdiff_t d = self->base.n_features;
    /* Times the root of its weight, a difference serves both sides of the product. */
    panel scaled = frames->spare[0], roots = {frames->spare[1].data, PANEL_LANES};
    for (ptrdiff_t c = 0; c < self->n_components; c++) {
        missing_pattern g = pattern_of(self, frames, c);
        int used = 0; /* the steps in which some frame has weight */
        for (int s = 0; s < frames->steps; s++) {
            const real *features = panel_row(frames->features, s, 0),
                       *weight = panel_row(weights, s, c);
            if (!has_weight(weight))
                continue;
            real *step = panel_row(scaled, used, 0);
            vec root[] = {v_sqrt(v_load(weight)), v_sqrt(v_load(weight + WIDTH))};
            tile_store(1, TILE_VECTORS, root, panel_row(roots, used++, 0), 0);
            if (frames->any_missing)
                complete_moments(self, &g, c, features, weight, step, second + c * d * d);
            const real *values = frames->any_missing ? step : features,
                       *centre = frames->any_missing ? NULL : self->centres + c * d;
            for (ptrdiff_t k = 0; k < d; k++) {
                real less = centre ? centre[k] : 0;
                EACH_HALF(at)
                v_store(step + k * PANEL_LANES + at,
                        (v_load(values + k * PANEL_LANES + at) - less) * root[at / WIDTH]);
            }
        }
        panel_dots(&(dot_products){scaled, roots, (int)d, 1, .steps = used}, first + c * d);
        panel_dots(&(dot_products){scaled, scaled, (int)d, (int)d, used, .lower = true},
                   second + c * d * d);
    }
}

/* slopes -= 2 * weights * scales' * scales * differences, for one step. */
static void add_slopes(const real *scales, ptrdiff_t d, const real *differences,
                       const real *weights, real *slopes) {
    EACH_BAND(depth, scales, d) {
        vec tile[WHITENING_ROWS * TILE_VECTORS];
        whiten_band(scales, depth, differences, NULL, tile);
        UNROLL for (int k = 0; k < WHITENING_ROWS * TILE_VECTORS; k++) tile[k] *=
            -2 * v_load(weights + k % TILE_VECTORS * WIDTH);
        for (ptrdiff_t j = 0; j < depth; j++) {
            EACH_HALF(at) {
                vec slope = v_load(slopes + j * PANEL_LANES + at);
                UNROLL for (int r = 0; r < WHITENING_ROWS; r++) slope =
                    v_fma(v_set(scales[j * WHITENING_ROWS + r]),
                          tile[r * TILE_VECTORS + at / WIDTH], slope);
                v_store(slopes + j * PANEL_LANES + at, slope);
            }
        }
    }
}

static void add_gradients(const gaussian *self, const gaussian_frames *frames, panel weights,
                          panel out) {
    ptrdiff_t d = self->base.n_features;
    real *differences = frames->spare[0].data;
    for (ptrdiff_t c = 0; c < self->n_components; c++) {
        missing_pattern g = pattern_of(self, frames, c);
        for (int s = 0; s < frames->steps; s++) {
            const real *features = panel_row(frames->features, s, 0),
                       *weight = panel_row(weights, s, c);
            if (!has_weight(weight))
                continue;
            subtract(differences, features, self->means + c * d, d);
            for (int lane = 0; frames->any_missing && lane < PANEL_LANES; lane++)
                if (find_missing(&g, features + lane) > 0)
                    complete(&g, differences + lane);
            add_slopes(self->scales + c * padded_rows(self) * d, d, differences, weight,
                       panel_row(out, s, 0));
        }
    }
}

const covariance_kernels VARIANT(elmark_full_kernels) = {log_densities, add_moments, add_gradients};
