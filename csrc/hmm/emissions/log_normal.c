#include "hmm/emissions/exponential.h"

INLINE void terms_of(vec x, vec *terms) {
    terms[0] = v_set(1);
    terms[1] = v_log_normal(x);
    terms[2] = terms[1] * terms[1];
}

static double natural(const double *parameters, double *eta) {
    double deviation = parameters[1], z = parameters[0] / deviation;
    eta[0] = -z * z / 2 - log(deviation) - HALF_LOG_TWO_PI;
    eta[1] = z / deviation - 1;
    eta[2] = -0.5 / deviation / deviation;
    return isfinite(eta[2]) ? z * z : INFINITY;
}

static double log_density(const double *parameters, double x) {
    double deviation = parameters[1], z = (log(x) - parameters[0]) / deviation;
    return -z * z / 2 - log(x) - log(deviation) - HALF_LOG_TWO_PI;
}

static const exponential_family log_normal = {
    {2,
     3,
     {{"meanlog", FINITE}, {"sdlog", POSITIVE}},
     DBL_MIN,
     LARGEST_VALUE,
     .reason = "but a log-normal value is positive and finite"},
    natural,
    log_density};

EXPONENTIAL_KERNELS(elmark_log_normal_kernels, log_normal, terms_of)
