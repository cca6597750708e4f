#include "hmm/emissions/exponential.h"

INLINE void terms_of(vec x, vec *terms) {
    terms[0] = v_set(1);
    terms[1] = v_log_normal(x);
    terms[2] = v_log1p(-x);
}

/* The log density of logit(x) at its mode. */
static double log_peak(double a, double b) {
    return (log(a) + log(b) - log(a + b)) / 2 - HALF_LOG_TWO_PI + stirling_error(a + b) -
           stirling_error(a) - stirling_error(b);
}

static double natural(const double *parameters, double *eta) {
    double a = parameters[0], b = parameters[1], size = a * log1p(b / a) + b * log1p(a / b);
    eta[0] = log_peak(a, b) + size;
    eta[1] = a - 1;
    eta[2] = b - 1;
    return size;
}

static double log_density(const double *parameters, double x) {
    double a = parameters[0], b = parameters[1];
    return log_peak(a, b) + log_poisson_ratio(a, (a + b) * x) +
           log_poisson_ratio(b, (a + b) * (1 - x)) - log(x) - log1p(-x);
}

static const exponential_family beta = {
    {2,
     3,
     {{"a", POSITIVE}, {"b", POSITIVE}},
     DBL_MIN,
     1 - DBL_EPSILON / 2,
     .reason = "but a beta value lies strictly between 0 and 1"},
    natural,
    log_density};

EXPONENTIAL_KERNELS(elmark_beta_kernels, beta, terms_of)
