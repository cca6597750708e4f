/* The slopes of a switching regression. Given those, the residuals are frames of a plain Gaussian,
 * whose estimates, priors and floors therefore serve here too. */
#include <math.h>
#include <string.h>

#include "hmm/fit/fit.h"
#include "linalg/eigen.h"
#include "runtime/memory.h"
#include "runtime/status.h"

typedef struct {
    ptrdiff_t all, r; /* features, and regressors among them */
    double *scatter, *inverse, *vector, *squares;
} workspace;

static void lay_out(arena *memory, void *owner) {
    workspace *self = owner;
    self->scatter = arena_take(memory, self->all * self->all, sizeof(double));
    self->inverse = arena_take(memory, self->r * self->r, sizeof(double));
    self->vector = arena_take(memory, self->all, sizeof(double));
    self->squares = arena_take(memory, self->r, sizeof(double));
}

/* Output i of a joint vector, less what its regressors explain. */
static double residual(const double *joint, ptrdiff_t i, const double *slopes, ptrdiff_t r) {
    double rest = joint[r + i];
    for (ptrdiff_t k = 0; k < r; k++)
        rest -= slopes[i * r + k] * joint[k];
    return rest;
}

/* The point that the plane turns about, less the centre: the mean of the frames, unless the plane
 * is held at its intercept or at `means`. */
static void find_pivot(const elmark_update *update, const moments *sums, const double *slopes,
                       const double *means, const workspace *work) {
    for (ptrdiff_t k = 0, r = work->r; k < work->all; k++) {
        if (update->fixed_intercepts)
            work->vector[k] = (k < r ? 0 : residual(means, k - r, slopes, r)) - sums->centre[k];
        else if (update->means)
            work->vector[k] = sums->first[k] / sums->exposure[k];
        else
            work->vector[k] = means[k] - sums->centre[k];
    }
}

/* Solving for the change leaves alone the slopes that the data say nothing of. */
static int improve_slopes(const elmark_update *update, const moments *sums, double *slopes,
                          double *means, const workspace *work) {
    ptrdiff_t all = work->all, r = work->r;
    moments about_pivot = *sums;
    double *scatter = about_pivot.second =
        memcpy(work->scatter, sums->second, all * all * sizeof(double));
    find_pivot(update, sums, slopes, means, work);
    elmark_shift_second_moments(&about_pivot, work->vector);
    for (ptrdiff_t k = 0; k < r; k++) {
        memcpy(work->inverse + k * r, scatter + k * all, r * sizeof(double));
        work->squares[k] = fmax(sums->second[k * (all + 1)], scatter[k * (all + 1)]);
    }
    TRY(elmark_pseudo_inverse(work->inverse, r, work->squares, update->precision));
    for (ptrdiff_t i = 0; i < all - r; i++) {
        for (ptrdiff_t k = 0; k < r; k++)
            work->vector[k] = residual(scatter + k * all, i, slopes, r);
        for (ptrdiff_t k = 0; k < r; k++) {
            double change = 0;
            for (ptrdiff_t j = 0; j < r; j++)
                change += work->inverse[k * r + j] * work->vector[j];
            slopes[i * r + k] += change;
            if (update->fixed_intercepts)
                means[r + i] += change * means[k];
        }
    }
    return ELMARK_OK;
}

static void take_residuals(moments *sums, bool full, const double *slopes, const double *means,
                           const workspace *work) {
    ptrdiff_t all = work->all, r = work->r, d = all - r;
    double *mixed = work->scatter; /* residuals by joint features */
    for (ptrdiff_t i = 0; i < d; i++)
        for (ptrdiff_t k = 0; k < all; k++)
            mixed[i * all + k] = residual(sums->second + k * all, i, slopes, r);
    for (ptrdiff_t k = 0; k < r; k++)
        sums->centre[k] -= means[k];
    for (ptrdiff_t i = 0; i < d; i++) {
        sums->centre[r + i] = residual(sums->centre, i, slopes, r);
        sums->first[r + i] = residual(sums->first, i, slopes, r);
        if (!full)
            sums->second[i] = residual(mixed + i * all, i, slopes, r);
        for (ptrdiff_t j = 0; full && j <= i; j++)
            sums->second[i * d + j] = sums->second[j * d + i] =
                residual(mixed + i * all, j, slopes, r);
    }
    *sums = (moments){
        d, full, sums->centre + r, sums->exposure + r, sums->first + r, sums->second, sums->spare};
}

int elmark_regress(const m_step *step, int64_t c, moments *sums, double *slopes, double *means) {
    const elmark_emissions *given = step->emissions;
    workspace work = {.all = given->n_features, .r = given->n_regressors};
    void *memory = arena_allocate(lay_out, &work);
    if (!memory)
        return ELMARK_NO_MEMORY;
    ptrdiff_t n_slopes = (work.all - work.r) * work.r;
    memcpy(slopes, given->coefficients + c * n_slopes, n_slopes * sizeof(double));
    int status = ELMARK_OK;
    if (step->update->coefficients && step->counts->weights[c] > LEAST_WEIGHT)
        status = improve_slopes(step->update, sums, slopes, means, &work);
    take_residuals(sums, given->full_covariance, slopes, means, &work);
    elmark_release(memory);
    return status;
}
