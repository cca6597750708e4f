/* Keeps covariances positive definite, and no finer than the data can tell. */
#include <math.h>
#include <string.h>

#include "hmm/fit/fit.h"
#include "linalg/cholesky.h"
#include "linalg/eigen.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/status.h"

static const double RELATIVE_FLOOR = 1e-8;
/* Keeps the square of a scale in range. */
static const double LARGEST_SCALE = 1e150;
/* The number of matrices times the cube of their order, from which they are worth a task each. */
static const double LEAST_SHARED_WORK = 1e6;

static double squared_scale(const elmark_update *update, int64_t feature) {
    double scale = fmax(fmin(update->scales[feature], LARGEST_SCALE), 1 / LARGEST_SCALE);
    return scale * scale;
}

double elmark_relative_floor(const elmark_update *update, int64_t feature) {
    double least = RELATIVE_FLOOR * squared_scale(update, feature);
    if (update->min_variance > 0)
        return fmin(least, update->min_variance);
    /* Rounding to a grid adds this variance (Sheppard's correction). */
    double step = update->resolutions ? fmin(update->resolutions[feature], LARGEST_SCALE) : 0;
    return fmax(least, step * step / 12);
}

/* The share of a feature's squared scale below which a step does not take the c-th variance or
 * matrix: each degree of freedom halves it. A handful of frames can lie close together by chance.
 */
static double small_sample_share(const elmark_emissions *given, const elmark_update *update,
                                 const double *weights, int64_t c) {
    if (!weights || !update->resolutions || update->min_variance > 0)
        return 0;
    int64_t r = given->n_regressors, n_means = given->n_tied > 1 ? given->n_tied : 1;
    double freedom = weights[c] - (double)(n_means * (1 + r));
    freedom -= given->full_covariance ? (double)(given->n_features - r - 1) : 0;
    return freedom < SMALL_SAMPLE ? exp2(-1 - fmax(freedom, 0)) : 0;
}

int64_t elmark_count_covariances(const elmark_emissions *given) {
    int64_t each = given->full_covariance ? 1 : given->n_features - given->n_regressors;
    return tied_index(given, count_emitting(given) * each);
}

static void floor_variances(const elmark_emissions *given, const elmark_update *update,
                            const double *weights, double *variances) {
    int64_t d = given->n_features - given->n_regressors, stored = tied_index(given, d);
    for (int64_t j = 0, tied = d / stored; j < stored; j++) {
        double least = INFINITY, square = INFINITY;
        for (int64_t k = j * tied; k < (j + 1) * tied; k++) {
            least = fmin(least, elmark_relative_floor(update, k));
            square = fmin(square, squared_scale(update, k));
        }
        least = fmax(least, update->min_variance);
        for (int64_t at = j, end = count_emitting(given) * stored; at < end; at += stored) {
            double share = small_sample_share(given, update, weights, at);
            /* Raising a variance above what it was could lower the likelihood. */
            double own = share ? fmax(least, fmin(share * square, given->covariances[at])) : least;
            variances[at] = variances[at] < own ? own : variances[at];
        }
    }
}

static double shortfall(double value, double least) { return fmax(least - value, 0); }

static void whiten(const double *matrix, ptrdiff_t d, const double *roots, double *out) {
    for (ptrdiff_t i = 0; i < d; i++)
        for (ptrdiff_t j = 0; j < d; j++)
            out[i * d + j] = matrix[i * d + j] / (roots[i] * roots[j]);
}

/* Returns ELMARK_OK if the matrix exceeds share * diag(roots^2), ELMARK_INVALID if not, or a
 * failure. */
static int exceeds(const double *matrix, ptrdiff_t d, const double *roots, double share,
                   double *work) {
    whiten(matrix, d, roots, work);
    for (ptrdiff_t k = 0; k < d; k++)
        work[k * (d + 1)] -= share;
    return elmark_cholesky(work, d);
}

/* Gives the most likely matrix that exceeds the floors in every direction. They rise to a share of
 * each variance, so that it can be factorised after rounding. `work` has d x (d + 1) values. */
static int floor_matrix(const elmark_update *update, double scale_share, const double *previous,
                        double *matrix, ptrdiff_t d, double *work) {
    double share = update->precision == ELMARK_FLOAT32 ? 1e-5 : 1e-10, *roots = work + d * d;
    for (ptrdiff_t k = 0; k < d; k++) {
        double *variance = matrix + k * (d + 1);
        if (update->min_variance > 0 && *variance < update->min_variance)
            *variance = update->min_variance;
        double least = fmax(elmark_relative_floor(update, k), share * *variance);
        roots[k] = sqrt(fmax(least, scale_share * squared_scale(update, k)));
    }
    int status = exceeds(matrix, d, roots, 1, work);
    if (status != ELMARK_INVALID)
        return status;
    /* Raising a matrix above what it was could lower the likelihood. */
    if (scale_share > RELATIVE_FLOOR && exceeds(previous, d, roots, 1 - 1e-6, work) != ELMARK_OK) {
        memcpy(matrix, previous, d * d * sizeof(double));
        return floor_matrix(update, 0, NULL, matrix, d, work);
    }
    whiten(matrix, d, roots, work);
    TRY(elmark_map_eigenvalues(work, d, shortfall, 1));
    for (ptrdiff_t i = 0; i < d; i++)
        for (ptrdiff_t j = 0; j < d; j++)
            matrix[i * d + j] += roots[i] * roots[j] * work[i * d + j];
    return ELMARK_OK;
}

typedef struct {
    const elmark_emissions *given;
    const elmark_update *update;
    const double *weights;
    double *matrices;
    int64_t d, per_task;
} request;

static int floor_matrices(void *context, int64_t task) {
    const request *self = context;
    int64_t d = self->d, first = task * self->per_task;
    double *work = elmark_allocate(d * (d + 1) * sizeof(double));
    int status = work ? elmark_poll() : ELMARK_NO_MEMORY;
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    for (int64_t k = first; k < first + self->per_task && status == ELMARK_OK; k++) {
        double share = small_sample_share(self->given, self->update, self->weights, k);
        const double *previous = share ? self->given->covariances + k * d * d : NULL;
        status = floor_matrix(self->update, share, previous, self->matrices + k * d * d, d, work);
    }
    fpmode_restore(mode);
    elmark_release(work);
    return status;
}

int elmark_floor(const elmark_emissions *given, const elmark_update *update, const double *weights,
                 double *covariances) {
    if (!given->full_covariance) {
        floor_variances(given, update, weights, covariances);
        return ELMARK_OK;
    }
    int64_t d = given->n_features - given->n_regressors, count = elmark_count_covariances(given);
    int64_t per_task = (double)count * (double)(d * d) * (double)d < LEAST_SHARED_WORK ? count : 1;
    return elmark_parallel_for(count / per_task, floor_matrices,
                               &(request){given, update, weights, covariances, d, per_task});
}

int elmark_hmm_floor_covariances(const elmark_emissions *given, const elmark_update *update) {
    REQUIRE(given && update && update->covariances && update->scales,
            "the covariances or their scales are NULL");
    REQUIRE(given->family == ELMARK_GAUSSIAN, "only Gaussians have covariances");
    TRY(elmark_check_gaussian_sizes(given));
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    int status = elmark_floor(given, update, NULL, update->covariances);
    fpmode_restore(mode);
    return elmark_report(status);
}
