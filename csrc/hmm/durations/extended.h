/* Single probabilities in extended range; simd/math.h has vectors of them. */
#ifndef ELMARK_DURATIONS_EXTENDED_H
#define ELMARK_DURATIONS_EXTENDED_H

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

/* mantissa * 2^exponent. The mantissa is near 1; zero has the exponent -inf. */
typedef struct {
    double mantissa, exponent;
} extended;

#define EXTENDED_ZERO ((extended){0, -INFINITY})
#define EXTENDED_ONE ((extended){1, 0})
#define NATS_PER_BIT 0.693147180559945309417

/* 2^k for whole k up to 1023; zero below the normal range, -inf included. */
static inline double power_of_two(double k) {
    uint64_t bits;
    k = (k > -1023 ? k : -1023) +
        (0x1.8p52 + 1023); /* leaves the biased exponent in the low bits */
    memcpy(&bits, &k, sizeof bits);
    bits <<= 52;
    memcpy(&k, &bits, sizeof k);
    return k;
}

/* The same number with a mantissa in [1, 2). The one given is zero or normal. */
static inline extended normalised(double mantissa, double exponent) {
    if (mantissa == 0)
        return EXTENDED_ZERO;
    uint64_t bits;
    memcpy(&bits, &mantissa, sizeof bits);
    exponent += (double)((int64_t)(bits >> 52) - 1023);
    bits = (bits & ((UINT64_C(1) << 52) - 1)) | UINT64_C(1023) << 52;
    memcpy(&mantissa, &bits, sizeof bits);
    return (extended){mantissa, exponent};
}

/* For x from 0 to 2^900, denormals included. */
static inline extended extended_of(double x) { return normalised(x * 0x1p64, -64); }

static inline extended extended_exp(double x) {
    double k = floor(x / NATS_PER_BIT);
    if (!(k > -0x1p52)) /* x has no fractional digits left */
        return x > -INFINITY ? (extended){1, k} : EXTENDED_ZERO;
    return normalised(exp(fma(k, -NATS_PER_BIT, x) - k * 2.3190468138462996e-17), k);
}

static inline double extended_log(extended x) {
    return x.mantissa > 0 ? log(x.mantissa) + x.exponent * NATS_PER_BIT : -INFINITY;
}

static inline extended extended_product(extended a, extended b) {
    return normalised(a.mantissa * b.mantissa, a.exponent + b.exponent);
}

static inline extended extended_sum(extended a, extended b) {
    double top = a.exponent > b.exponent ? a.exponent : b.exponent;
    top = top > -DBL_MAX ? top : -DBL_MAX;
    return normalised(a.mantissa * power_of_two(a.exponent - top) +
                          b.mantissa * power_of_two(b.exponent - top),
                      top);
}

/* part / whole, where that is at most about 1 and the whole is not zero. */
static inline double share_of(extended part, extended whole) {
    return part.mantissa / whole.mantissa * power_of_two(part.exponent - whole.exponent);
}

#endif
