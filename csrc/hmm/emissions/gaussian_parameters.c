/* Checks the parameters of Gaussian mixtures, and prepares them for the kernels. */

#include "hmm/emissions/gaussian.h"
#include "hmm/probabilities.h"
#include "linalg/cholesky.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/status.h"

static const double LOG_2PI = 1.83787706640934548356, SQRT_HALF = 0.70710678118654752440;
/* Of a matrix's asymmetry, relative to its standard deviations; admits single-precision products.
 */
static const double ASYMMETRY = 1e-5;

/* Leaves moments room to be weighted and summed. */
static const double LARGEST_SQUARE = BY_PRECISION(1e305, 1e30);

/* A component's index as the caller writes it. */
typedef struct {
    char text[32];
} index_text;

static index_text name_of(const elmark_emissions *given, int64_t component) {
    index_text name;
    int emitter = (int)(component / given->n_mixtures),
        mixture = (int)(component % given->n_mixtures);
    if (given->n_mixtures == 1)
        elmark_format(name.text, sizeof name.text, "%d", emitter);
    else
        elmark_format(name.text, sizeof name.text, "%d, %d", emitter, mixture);
    return name;
}

static const double *matrix_of(const elmark_emissions *given, int64_t c) {
    int64_t d = given->n_features - given->n_regressors;
    return given->covariances + tied_index(given, c) * d * d;
}

static double variance_of(const elmark_emissions *given, int64_t c, int64_t k) {
    int64_t d = given->n_features - given->n_regressors;
    return given->full_covariance ? matrix_of(given, c)[k * (d + 1)]
                                  : given->covariances[tied_index(given, c * d + k)];
}

static int check_component(const elmark_emissions *given, int64_t c) {
    int64_t all = given->n_features, d = all - given->n_regressors;
    for (int k = 0; k < all; k++) {
        double mean = given->means[c * all + k];
        REQUIRE(isfinite(mean), "means[%s, %d] is %g; it must be finite", name_of(given, c).text, k,
                mean);
        REQUIRE(!given->centres || isfinite(given->centres[c * all + k]),
                "the centres must be finite");
    }
    for (int64_t k = 0, count = d * given->n_regressors; k < count; k++)
        REQUIRE(isfinite(given->coefficients[c * count + k]), "coefficients[%s] must be finite",
                name_of(given, c).text);
    const double *covariance = given->full_covariance ? matrix_of(given, c) : NULL;
    for (int k = 0; k < d; k++) {
        double variance = variance_of(given, c, k);
        REQUIRE(variance > 0 && variance < INFINITY,
                "covars[%s] has the variance %g for feature %d; it must be positive and finite",
                name_of(given, c).text, variance, k);
        REQUIRE(variance >= 1 / LARGEST_SQUARE && variance <= LARGEST_SQUARE,
                "covars[%s] has the variance %g for feature %d, which is out of range in this "
                "precision",
                name_of(given, c).text, variance, k);
        for (int j = 0; covariance && j < k; j++)
            REQUIRE(fabs(covariance[k * d + j] - covariance[j * d + k]) <=
                        ASYMMETRY * sqrt(variance) * sqrt(covariance[j * (d + 1)]),
                    "covars[%s] must be symmetric and finite, but has %g at [%d, %d] and %g at "
                    "[%d, %d]",
                    name_of(given, c).text, covariance[k * d + j], k, j, covariance[j * d + k], j,
                    k);
    }
    return elmark_report(elmark_poll_after(covariance ? d * d : d));
}

static int check(const elmark_emissions *given) {
    int64_t m = given->n_mixtures;
    TRY(elmark_check_gaussian_sizes(given));
    REQUIRE(given->covariances && (given->weights || m == 1),
            "the Gaussians lack covariances or weights");
    REQUIRE(given->coefficients || !given->n_regressors, "the regression lacks coefficients");
    for (int64_t i = 0; given->weights && i < given->n_emitters; i++)
        TRY(elmark_check_distribution(given->weights + i * m, m, "weights", i, NULL));
    for (int64_t c = 0; c < given->n_emitters * m; c++)
        TRY(check_component(given, c));
    return ELMARK_OK;
}

static void lay_out(arena *memory, void *owner) {
    gaussian *self = owner;
    size_t c = self->n_components, d = self->base.n_features;
    arena_take(memory, 1, sizeof *self);
    if (ELMARK_BITS == 32)
        self->origin = arena_take(memory, d, sizeof(double));
    self->means = arena_take(memory, c * d, sizeof(real));
    self->centres = arena_take(memory, c * d, sizeof(real));
    self->log_weights = arena_take(memory, c, sizeof(real));
    self->log_peaks = arena_take(memory, c, sizeof(real));
    self->scales = arena_take(memory, c * d * (self->full ? padded_rows(self) : 1), sizeof(real));
    if (self->full) {
        self->whitenings = arena_take(memory, c * d * d, sizeof(double));
    } else {
        self->variances = arena_take(memory, c * d, sizeof(real));
        self->feature_log_peaks = arena_take(memory, c * d, sizeof(real));
    }
}

/* Single precision keeps its digits for the spread of the data by rounding about the means' mean,
 * where they lie far from zero. */
static void choose_origin(gaussian *self, const double *means) {
    int64_t d = self->base.n_features;
    bool shifted = false;
    for (int64_t k = 0; k < d; k++) {
        double low = means[k], high = means[k];
        for (int64_t c = 1; c < self->n_components; c++) {
            low = fmin(low, means[c * d + k]);
            high = fmax(high, means[c * d + k]);
        }
        double nearest = low > 0 ? low : fmin(high, 0);
        self->origin[k] = fabs(nearest) > high - low ? nearest : 0;
        shifted |= self->origin[k] != 0;
    }
    if (!shifted)
        self->origin = NULL;
}

static double prepare_diagonal(gaussian *self, int64_t c, const elmark_emissions *given) {
    int64_t d = self->base.n_features;
    double log_peak = 0;
    for (int64_t k = 0; k < d; k++) {
        double variance = variance_of(given, c, k);
        double feature_log_peak = -(LOG_2PI + log(variance)) / 2;
        self->scales[c * d + k] = (real)(SQRT_HALF / sqrt(variance));
        self->variances[c * d + k] = (real)variance;
        self->feature_log_peaks[c * d + k] = (real)feature_log_peak;
        log_peak += feature_log_peak;
    }
    return log_peak;
}

/* Spreads the whitening of the residuals, in place, to one of all features: the regressors get
 * rows of zeros, and columns that subtract their share. */
static void add_regressors(double *whitening, int64_t d, int64_t regressors,
                           const double *coefficients) {
    int64_t outputs = d - regressors;
    for (int64_t i = outputs - 1; i >= 0; i--) {
        double *row = whitening + (regressors + i) * d;
        memmove(row + regressors, whitening + i * outputs, (i + 1) * sizeof(double));
        for (int64_t k = 0; k < regressors; k++) {
            row[k] = 0;
            for (int64_t j = 0; j <= i; j++)
                row[k] -= row[regressors + j] * coefficients[j * regressors + k];
        }
    }
    memset(whitening, 0, regressors * d * sizeof(double));
}

static int prepare_full(gaussian *self, int64_t c, const elmark_emissions *given,
                        double *log_peak) {
    int64_t d = self->base.n_features, rows = padded_rows(self), outputs = d - self->n_regressors;
    double *whitening = self->whitenings + c * d * d;
    if (given->full_covariance) {
        memcpy(whitening, matrix_of(given, c), outputs * outputs * sizeof(double));
    } else {
        memset(whitening, 0, outputs * outputs * sizeof(double));
        for (int64_t k = 0; k < outputs; k++)
            whitening[k * (outputs + 1)] = variance_of(given, c, k);
    }
    double log_determinant;
    int status = elmark_whitening(whitening, (int)outputs, &log_determinant);
    REQUIRE(status != ELMARK_INVALID, "covars[%s] must be positive definite",
            name_of(given, c).text);
    TRY(elmark_report(status));
    if (self->n_regressors)
        add_regressors(whitening, d, self->n_regressors,
                       given->coefficients + c * outputs * self->n_regressors);
    real *scales = memset(self->scales + c * rows * d, 0, rows * d * sizeof(real));
    for (int64_t i = 0, row = rows - d; i < d; i++, row++) {
        real *band = scales + row / WHITENING_ROWS * WHITENING_ROWS * d + row % WHITENING_ROWS;
        for (int64_t j = 0; j <= i; j++)
            band[j * WHITENING_ROWS] = (real)(SQRT_HALF * whitening[i * d + j]);
    }
    *log_peak = -((double)outputs * LOG_2PI + log_determinant) / 2;
    return elmark_report(elmark_poll_after(d * d));
}

static int prepare(gaussian *self, const elmark_emissions *given) {
    int64_t d = given->n_features;
    if (self->origin)
        choose_origin(self, given->means);
    const double *centres = given->centres ? given->centres : given->means;
    for (int64_t c = 0; c < self->n_components; c++) {
        for (int64_t k = 0; k < d; k++) {
            double origin = self->origin ? self->origin[k] : 0;
            double farthest =
                fmax(fabs(given->means[c * d + k] - origin), fabs(centres[c * d + k] - origin));
            REQUIRE(ELMARK_BITS == 64 || farthest <= sqrt(LARGEST_SQUARE),
                    "means[%s, %d] is %g, which is out of range in this precision",
                    name_of(given, c).text, (int)k, given->means[c * d + k]);
            self->means[c * d + k] = (real)(given->means[c * d + k] - origin);
            self->centres[c * d + k] = (real)(centres[c * d + k] - origin);
        }
        double log_peak = 0;
        if (self->full)
            TRY(prepare_full(self, c, given, &log_peak));
        else
            log_peak = prepare_diagonal(self, c, given);
        double log_weight = given->weights ? log(given->weights[c]) : 0;
        self->log_weights[c] = (real)log_weight;
        self->log_peaks[c] = (real)(log_weight + log_peak);
    }
    return ELMARK_OK;
}

int gaussian_create(const elmark_emissions *given, emissions **out) {
    TRY(check(given));
    int64_t c = (int64_t)given->n_emitters * given->n_mixtures, d = given->n_features;
    bool full = has_cross_moments(given) && d > 1;
    gaussian draft = {
        .base = {.frames_name = "X",
                 .n_emitters = given->n_emitters,
                 .n_features = given->n_features,
                 .n_columns = given->n_features,
                 .n_statistics = c * (1 + d + (full ? d * d : 2 * d)),
                 .rows_per_step = max64(c, d),
                 .operations =
                     c * ((full ? d * (d + 8) / 2 : 2 * d) + (given->n_mixtures > 1 ? 20 : 0)) +
                     4 * d,
                 .scratch_bytes = full ? missing_workspace(d) * sizeof(double) : 0,
                 .scratch_bytes_per_step = (3 * panel_stride(d) + panel_stride(c)) * sizeof(real)},
        .n_mixtures = given->n_mixtures,
        .n_components = (int)c,
        .n_regressors = given->n_regressors,
        .full = full};
    gaussian *self = arena_allocate_lasting(lay_out, &draft);
    if (!self)
        return elmark_report(ELMARK_NO_MEMORY);
    *self = draft;
    int status = prepare(self, given);
    if (status == ELMARK_OK)
        *out = &self->base;
    else
        elmark_release(self);
    return status;
}
