/* The conjugate posteriors of variational Bayes (Beal 2003; Bishop 2006, section 10.2). */
#include <math.h>
#include <string.h>

#include "hmm/emissions/digamma.h"
#include "hmm/emissions/special.h"
#include "hmm/fit/fit.h"
#include "linalg/cholesky.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/status.h"

typedef struct {
    double value, slope; /* log(Gamma(x)) and digamma(x) */
} log_gamma;

/* Both come from Stirling's series, past a rising product and its derivative. */
static inline log_gamma log_gamma_at(double x) {
    double product = 1, derivative = 0;
    if (!(x > 0))
        return (log_gamma){NAN, NAN};
    for (; x < 16; x++) {
        derivative = derivative * x + product;
        product *= x;
    }
    double logarithm = log(x);
    return (log_gamma){(x - 0.5) * logarithm - x + HALF_LOG_TWO_PI + stirling_error(x) -
                           log(product),
                       logarithm + digamma_less_log(x) - derivative / product};
}

/* The Bregman divergence of log(Gamma), of which those of both families are made. */
static double gamma_divergence(double posterior, double prior) {
    if (posterior == prior)
        return 0;
    log_gamma at = log_gamma_at(posterior);
    return log_gamma_at(prior).value - at.value + (posterior - prior) * at.slope;
}

static double sum_of(const double *values, int64_t count) {
    double sum = 0;
    for (int64_t k = 0; k < count; k++)
        sum += values[k];
    return sum;
}

static int poll_at(int64_t index) {
    return (index + 1) % VALUES_PER_POLL ? ELMARK_OK : elmark_report(elmark_poll());
}

int elmark_dirichlet_logs(int64_t n_rows, int64_t width, const double *concentrations,
                          const double *offsets, double *logs) {
    for (int64_t i = 0, at = 0; i < n_rows; i++) {
        double of_total = log_gamma_at(sum_of(concentrations + at, width)).slope;
        for (int64_t j = 0; j < width; j++, at++) {
            logs[at] = log_gamma_at(concentrations[at]).slope - of_total + prior_at(offsets, j);
            TRY(poll_at(at));
        }
    }
    return ELMARK_OK;
}

int elmark_dirichlet_shares(int64_t n_rows, int64_t width, const double *concentrations,
                            double *shares, double *log_totals) {
    TRY(elmark_dirichlet_logs(n_rows, width, concentrations, NULL, shares));
    for (int64_t i = 0; i < n_rows; i++) {
        double *row = shares + i * width, highest = -INFINITY, total = 0;
        for (int64_t j = 0; j < width; j++)
            highest = row[j] > highest ? row[j] : highest;
        for (int64_t j = 0; j < width; j++) {
            total += row[j] = exp(row[j] - highest);
            TRY(poll_at(i * width + j));
        }
        for (int64_t j = 0; j < width; j++)
            row[j] /= total;
        log_totals[i] = highest + log(total);
    }
    return ELMARK_OK;
}

int elmark_dirichlet_divergence(int64_t n_rows, int64_t width, const double *posterior,
                                const double *prior, double *divergence) {
    *divergence = 0;
    for (int64_t i = 0, at = 0; i < n_rows; i++) {
        double own = -gamma_divergence(sum_of(posterior + at, width), sum_of(prior + at, width));
        for (int64_t j = 0; j < width; j++, at++) {
            own += gamma_divergence(posterior[at], prior[at]);
            TRY(poll_at(at));
        }
        *divergence += own;
    }
    return ELMARK_OK;
}

/* The Gaussians whose covariances have the shape of `scale`. */
static elmark_emissions shape_of(const elmark_normal_wishart *self) {
    return (elmark_emissions){ELMARK_GAUSSIAN,
                              self->n_states,
                              self->n_features,
                              .n_mixtures = 1,
                              .full_covariance = self->full_covariance,
                              .n_tied = self->n_tied};
}

static int64_t wishart_of(const elmark_normal_wishart *self, int64_t state) {
    return self->full_covariance && self->n_tied > 1 ? 0 : state;
}

static int64_t count_wisharts(const elmark_normal_wishart *self) {
    return wishart_of(self, self->n_states - 1) + 1;
}

/* The number of values in `scale` of each. */
static int64_t scale_size(const elmark_normal_wishart *self) {
    int64_t d = self->n_features;
    return self->full_covariance ? d * d : self->n_tied > 1 ? 1 : d;
}

void elmark_normal_wishart_constants(const elmark_normal_wishart *self, double *constants) {
    int d = self->n_features;
    for (int64_t i = 0; i < self->n_states; i++) {
        double dof = self->dof[wishart_of(self, i)];
        double sum = d * (log(2 / dof) + 2 * HALF_LOG_TWO_PI - 1 / self->beta[i]);
        for (int k = 0; k < d; k++)
            sum += log_gamma_at((dof - k) / 2).slope;
        constants[i] = sum / 2;
    }
}

/* With S the posterior's inverse scale and P the prior's. */
typedef struct {
    double trace, log_determinant; /* of S^-1 P */
    double distances;              /* of the means from their priors under S^-1, times their beta */
} comparison;

static comparison compare_variances(const elmark_normal_wishart *self,
                                    const elmark_normal_wishart *prior, int64_t i) {
    int64_t d = self->n_features, size = scale_size(self);
    comparison result = {0};
    for (int64_t k = 0; k < d; k++) {
        int64_t at = i * size + k % size;
        double ratio = prior->scale[at] / self->scale[at];
        double offset = self->means[i * d + k] - prior->means[i * d + k];
        result.trace += ratio;
        result.log_determinant += log(ratio);
        result.distances += prior->beta[i] * offset * offset / self->scale[at];
    }
    return result;
}

static int require_definite(int status, const char *kind) {
    REQUIRE(status != ELMARK_INVALID, "scale_%s_ must be positive definite", kind);
    return elmark_report(status);
}

/* `work` has d x (2 d + 1) values. */
static int compare_matrices(const elmark_normal_wishart *self, const elmark_normal_wishart *prior,
                            int64_t w, double *work, comparison *result) {
    int64_t d = self->n_features, n_sharing = self->n_states / count_wisharts(self);
    double *whitening = memcpy(work, self->scale + w * d * d, d * d * sizeof *work);
    double *factor = memcpy(work + d * d, prior->scale + w * d * d, d * d * sizeof *work);
    double *product = work + 2 * d * d, own_log_determinant;
    TRY(require_definite(elmark_whitening(whitening, (int)d, &own_log_determinant), "posterior"));
    TRY(require_definite(elmark_cholesky(factor, d), "prior"));
    *result = (comparison){.log_determinant = -own_log_determinant};
    for (int64_t j = 0; j < d; j++) {
        const double *row = whitening + j * d;
        result->log_determinant += 2 * log(factor[j * d + j]);
        memset(product, 0, d * sizeof *product);
        for (int64_t k = 0; k <= j; k++)
            for (int64_t column = 0; column <= k; column++)
                product[column] += row[k] * factor[k * d + column];
        for (int64_t k = 0; k <= j; k++)
            result->trace += product[k] * product[k];
        for (int64_t i = w; i < w + n_sharing; i++) {
            double white = 0;
            for (int64_t k = 0; k <= j; k++)
                white += row[k] * (self->means[i * d + k] - prior->means[i * d + k]);
            result->distances += prior->beta[i] * white * white;
        }
        TRY(elmark_report(elmark_poll_after(j * j / 2)));
    }
    return ELMARK_OK;
}

static int sum_divergences(const elmark_normal_wishart *self, const elmark_normal_wishart *prior,
                           double *work, double *divergence) {
    int d = self->n_features;
    double sum = 0;
    for (int64_t i = 0; i < self->n_states; i++) {
        double share = prior->beta[i] / self->beta[i];
        sum += d * (share - 1 - log(share)) / 2;
    }
    for (int64_t w = 0; w < count_wisharts(self); w++) {
        comparison found;
        if (self->full_covariance)
            TRY(compare_matrices(self, prior, w, work, &found));
        else
            found = compare_variances(self, prior, w);
        double dof = self->dof[w], prior_dof = prior->dof[w];
        sum += (dof * (found.distances + found.trace - d) - prior_dof * found.log_determinant) / 2;
        for (int k = 0; k < d; k++)
            sum += gamma_divergence((dof - k) / 2, (prior_dof - k) / 2);
    }
    *divergence = sum;
    return ELMARK_OK;
}

int elmark_normal_wishart_divergence(const elmark_normal_wishart *self,
                                     const elmark_normal_wishart *prior, double *divergence) {
    double *work = elmark_allocate((2 * scale_size(self) + self->n_features) * sizeof *work);
    int status =
        work ? sum_divergences(self, prior, work, divergence) : elmark_report(ELMARK_NO_MEMORY);
    elmark_release(work);
    return status;
}

/* Adds state i's scatter about its new mean, and that of its prior mean, to the inverse scale. */
static void add_scatter(const elmark_normal_wishart *prior, const elmark_counts *counts,
                        const double *centres, int64_t i, const elmark_normal_wishart *out) {
    int64_t d = out->n_features, size = scale_size(out);
    const double *mean = out->means + i * d, *prior_mean = prior->means + i * d;
    const double *centre = centres + i * d, *first = counts->first + i * d;
    double *scale = out->scale + wishart_of(out, i) * size;
    bool full = out->full_covariance;
    for (int64_t j = 0; j < d; j++)
        for (int64_t k = full ? 0 : j; k <= j; k++) {
            double shift_j = mean[j] - centre[j], shift_k = mean[k] - centre[k];
            double scatter = counts->second[full ? (i * d + j) * d + k : i * d + j] +
                             (counts->weights[i] * shift_j - first[j]) * shift_k -
                             shift_j * first[k] +
                             prior->beta[i] * (mean[j] - prior_mean[j]) * (mean[k] - prior_mean[k]);
            if (full)
                scale[k * d + j] = scale[j * d + k] += scatter;
            else
                scale[j % size] += scatter / (double)(d / size);
        }
}

static int floor_scale(const elmark_normal_wishart *self, const elmark_update *floors) {
    int64_t size = scale_size(self), count = count_wisharts(self) * size;
    elmark_emissions shape = shape_of(self);
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    for (int64_t at = 0; at < count; at++)
        self->scale[at] /= self->dof[at / size];
    int status = elmark_floor(&shape, floors, NULL, self->scale);
    for (int64_t at = 0; at < count; at++)
        self->scale[at] *= self->dof[at / size];
    fpmode_restore(mode);
    return elmark_report(status);
}

int elmark_normal_wishart_update(const elmark_normal_wishart *prior, const elmark_counts *counts,
                                 const double *centres, const double *fixed_means,
                                 const elmark_update *floors, const elmark_normal_wishart *out) {
    int64_t d = out->n_features;
    memcpy(out->dof, prior->dof, count_wisharts(out) * sizeof(double));
    memcpy(out->scale, prior->scale, count_wisharts(out) * scale_size(out) * sizeof(double));
    for (int64_t i = 0; i < out->n_states; i++) {
        out->beta[i] = prior->beta[i] + counts->weights[i];
        out->dof[wishart_of(out, i)] += counts->weights[i];
        for (int64_t at = i * d; at < (i + 1) * d; at++) {
            double pull = counts->first[at] + prior->beta[i] * (prior->means[at] - centres[at]);
            out->means[at] = fixed_means ? fixed_means[at] : centres[at] + pull / out->beta[i];
        }
        add_scatter(prior, counts, centres, i, out);
    }
    return floor_scale(out, floors);
}
