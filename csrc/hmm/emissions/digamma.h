#ifndef ELMARK_DIGAMMA_H
#define ELMARK_DIGAMMA_H

/* digamma(x) - log(x) for x >= 16, by Stirling's series. */
static inline double digamma_less_log(double x) {
    double s = 1 / (x * x);
    return -0.5 / x - s * (1. / 12 - s * (1. / 120 - s * (1. / 252 - s * (1. / 240 - s / 132))));
}

#endif
