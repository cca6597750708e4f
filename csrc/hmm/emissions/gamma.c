/* Gamma distributions by their mean and shape, without and with a mass at zero. */
#include "hmm/emissions/exponential.h"

INLINE void terms_of(vec x, vec *terms) {
    terms[0] = v_set(1);
    terms[1] = x;
    terms[2] = v_log_normal(x);
}

/* The log density of log(x) at log(mean). */
static double log_peak(double shape) {
    return log(shape) / 2 - HALF_LOG_TWO_PI - stirling_error(shape);
}

static double natural(const double *parameters, double *eta) {
    double mean = parameters[0], shape = parameters[1];
    eta[0] = log_peak(shape) + shape * (1 - log(mean));
    eta[1] = -shape / mean;
    eta[2] = shape - 1;
    return isfinite(eta[1]) ? shape * (1 + fabs(log(mean))) : INFINITY;
}

static double log_density(const double *parameters, double x) {
    double mean = parameters[0], shape = parameters[1], excess = (x - mean) / mean;
    double log_ratio = fabs(excess) < 0.5 ? log1p(excess) : log(x) - log(mean);
    return log_peak(shape) + shape * (log_ratio - excess) - log(x);
}

static const exponential_family positive = {
    {2,
     3,
     {{"mean", POSITIVE}, {"shape", POSITIVE}},
     DBL_MIN,
     LARGEST_VALUE,
     .reason = "but a gamma value is positive and finite, or zero if there is a zero_mass"},
    natural,
    log_density};

EXPONENTIAL_KERNELS(elmark_gamma_kernels, positive, terms_of)

INLINE void terms_with_zeros(vec x, vec *terms) {
    vmask is_zero = v_less(x, v_set(DBL_MIN));
    terms_of(x, terms);
    UNROLL for (int i = 0; i < 3; i++) terms[i] = v_select(is_zero, v_zero(), terms[i]);
    terms[3] = 1 - terms[0];
}

static double natural_with_zeros(const double *parameters, double *eta) {
    double size = natural(parameters, eta);
    eta[0] += log1p(-parameters[2]);
    eta[3] = log(parameters[2]);
    return size;
}

static double log_density_with_zeros(const double *parameters, double x) {
    return x < DBL_MIN ? log(parameters[2]) : log1p(-parameters[2]) + log_density(parameters, x);
}

static const exponential_family with_zeros = {
    {3,
     4,
     {{"mean", POSITIVE}, {"shape", POSITIVE}, {"zero_mass", PROBABILITY}},
     0,
     LARGEST_VALUE,
     .reason = "but a gamma value is finite and not negative"},
    natural_with_zeros,
    log_density_with_zeros};

EXPONENTIAL_KERNELS(elmark_gamma_with_zeros_kernels, with_zeros, terms_with_zeros)
