/* The terms of Loader's saddle-point forms (2000), in which no digits cancel at large parameters.
 */
#ifndef ELMARK_SPECIAL_H
#define ELMARK_SPECIAL_H

#include <math.h>

#define HALF_LOG_TWO_PI 0.918938533204672741780

/* What Stirling's formula lacks: log(Gamma(a)) - ((a - 1/2) log(a) - a + log(2 pi) / 2). */
static inline double stirling_error(double a) {
    if (a < 16) /* lgamma would write to a global */
        return log(tgamma(a + 1)) - (a + 0.5) * log(a) + a - HALF_LOG_TWO_PI;
    double s = 1 / (a * a);
    return (1. / 12 - s * (1. / 360 - s * (1. / 1260 - s * (1. / 1680 - s / 1188)))) / a;
}

/* The log of Poisson(x; rate) / Poisson(x; x), which is small where it matters. */
static inline double log_poisson_ratio(double x, double rate) {
    double excess = rate - x;
    return x == 0 ? -rate
                  : x * (fabs(excess) < x / 2 ? log1p(excess / x) : log(rate) - log(x)) - excess;
}

#endif
