/* Exponentials, logarithms and powers of two over the vocabulary. All need round-to-nearest, and
 * none takes NaN. The polynomials are Chebyshev fits, good to about two units in the last place. */
#ifndef ELMARK_SIMD_MATH_H
#define ELMARK_SIMD_MATH_H

#include "simd/simd.h"

#define LN2 0.693147180559945309417
#define LOG2E 1.44269504088896340736
/* LN2 in two parts; the first is short enough that its product with an exponent is exact. */
#define LN2_HIGH BY_PRECISION(0x1.62e42feep-1, 0x1.62e4p-1f)
#define LN2_LOW BY_PRECISION(0x1.a39ef35793c76p-33, 0x1.7f7d1cp-20f)

enum { MANTISSA_BITS = BY_PRECISION(52, 23), EXPONENT_BIAS = BY_PRECISION(1023, 127) };
/* Adding this rounds to an integer and leaves it, biased, in the low bits. */
#define EXPONENT_MAGIC ((real)(BY_PRECISION(0x1.8p52, 0x1.8p23) + EXPONENT_BIAS))

/* mantissa * 2^exponent, with a range far beyond that of `real`. Zero has the exponent -inf. */
typedef struct {
    vec mantissa, exponent;
} vextended;

/* Horner's rule for `n` values in lockstep: one alone would wait on its own latency. */
INLINE void v_polynomials(int n, const vec *x, const real *coefficients, int count, vec *sums) {
    UNROLL for (int k = 0; k < n; k++) sums[k] = v_set(coefficients[0]);
    UNROLL for (int i = 1; i < count; i++) {
        UNROLL for (int k = 0; k < n; k++) sums[k] = v_fma(sums[k], x[k], v_set(coefficients[i]));
    }
}

INLINE vec v_polynomial(vec x, const real *coefficients, int count) {
    vec sum;
    v_polynomials(1, &x, coefficients, count, &sum);
    return sum;
}

/* 2^k for whole k up to EXPONENT_BIAS; zero below the normal range, -inf included. */
INLINE vec v_pow2(vec k) {
    return (vec)((vbits)(v_max(k, v_set(-EXPONENT_BIAS)) + EXPONENT_MAGIC) << MANTISSA_BITS);
}

/* floor(log2(x)) for x >= 0; -EXPONENT_BIAS for zero and denormals. */
INLINE vec v_exponent(vec x) {
    vbits integer = (vbits)v_set(EXPONENT_MAGIC - EXPONENT_BIAS);
    return (vec)((vbits)x >> MANTISSA_BITS | integer) - EXPONENT_MAGIC;
}

/* In [1, 2) for normal x; 0 where `is_zero`. */
INLINE vec v_mantissa(vec x, vmask is_zero) {
    vbits one = (vbits)v_select(is_zero, v_zero(), v_set(1));
    return (vec)(((vbits)x & ~(vbits)v_set(INFINITY)) | one);
}

/* Splits x, which is zero or positive and normal. */
INLINE vextended v_extend(vec x) {
    vmask is_zero = v_equal(x, v_zero());
    return (vextended){v_mantissa(x, is_zero), v_select(is_zero, v_set(-INFINITY), v_exponent(x))};
}

/* Of (exp(r) - 1 - r) / r^2 for |r| <= LN2 / 2. */
static const real EXP_SERIES[] = {
#if ELMARK_BITS == 64
    2.7476783291118864e-07, 2.7635006283049167e-06, 2.4801931848865004e-05, 0.00019841185202457102,
    0.0013888888516009944,  0.00833333337089256,    0.041666666668137634,   0.1666666666661151,
    0.49999999999998324
#else
    0.00139261836f, 0.00836317905f, 0.0416665546f, 0.16666577f, 0.5f
#endif
};
enum { EXP_TERMS = sizeof EXP_SERIES / sizeof(real), MAX_LOCKSTEP = 8 };

/* v_fma for the reduction of an exponential's argument. From a size of `a` on, the product with
 * LN2_HIGH is no longer exact, and a back end that would round it has to take the slow way. */
INLINE vec v_fma_reducing(vec a, real b, vec c) {
    vec result = v_fma(a, v_set(b), c);
#ifdef ELMARK_UNFUSED
    vmask is_large = v_less(v_set(BY_PRECISION(0x1p21, 0x1p9f)), v_abs(a));
    for (uint32_t lanes = v_bits(is_large); lanes; lanes &= lanes - 1) {
        int i = __builtin_ctz(lanes);
        result[i] = BY_PRECISION(__builtin_fma(a[i], b, c[i]), (float)((double)a[i] * b + c[i]));
    }
#endif
    return result;
}

/* x - k * LN2 */
INLINE vec v_exp_remainder(vec x, vec k) {
    return v_fma(k, v_set(-LN2_LOW), v_fma_reducing(k, -LN2_HIGH, x));
}

/* Tang's (1989) reduction by a table of 2^(j / 16), which takes the degree from 10 to 6. */
INLINE void v_exps_by_table(int n, vec *x) {
    enum { TABLE_BITS = 4, FRACTION = MANTISSA_BITS - TABLE_BITS };
    static const real powers[1 << TABLE_BITS] = {
        1.0000000000000000, 1.0442737824274138, 1.0905077326652577, 1.1387886347566916,
        1.189207115002721,  1.241857812073484,  1.2968395546510096, 1.3542555469368927,
        1.4142135623730951, 1.4768261459394993, 1.5422108254079407, 1.6104903319492543,
        1.681792830507429,  1.7562521603732995, 1.8340080864093424, 1.9152065613971474,
    };
    static const real coefficients[] = {0.001388895353980282,
                                        0.008333449727448539,
                                        0.041666666668253124,
                                        0.1666666666530073,
                                        0.4999999999999999,
                                        1,
                                        1};
    vec magic = v_set(EXPONENT_MAGIC + 15 * EXPONENT_BIAS), table[2];
    /* Less what the shifted index adds to it below, an entry is its power's mantissa. */
    UNROLL for (int v = 0; v < 2; v++) table[v] =
        (vec)((vbits)v_load(powers + v * WIDTH % 16) - (vbits)v_set(1) -
              (v_integers(v_iota() + (real)(v * WIDTH)) << FRACTION));
    vec scales[MAX_LOCKSTEP], series[MAX_LOCKSTEP];
    UNROLL for (int k = 0; k < n; k++) {
        x[k] = v_max(x[k], v_set((real)(-EXPONENT_BIAS * LN2)));
        vec biased = v_fma(x[k], v_set((real)(16 * LOG2E)), magic);
        scales[k] =
            (vec)(((vbits)biased << FRACTION) + (vbits)v_lookup(table[0], table[1], (vbits)biased));
        x[k] = v_fma(biased - magic, v_set((real)(-LN2 / 16)), x[k]);
    }
    v_polynomials(n, x, coefficients, sizeof coefficients / sizeof(real), series);
    UNROLL for (int k = 0; k < n; k++) x[k] = series[k] * scales[k];
}

/* exp(x) for x <= EXPONENT_BIAS * LN2. Below the normal range it is only within REAL_MIN, and zero
 * from half of that down to -inf. In place, for a constant n of at most MAX_LOCKSTEP vectors. The
 * rounding of LN2 counts for no more than that of x itself. */
INLINE void v_exps(int n, vec *x) {
    if (LOOKS_UP && ELMARK_BITS == 64) {
        v_exps_by_table(n, x);
        return;
    }
    vec scales[MAX_LOCKSTEP], series[MAX_LOCKSTEP];
    UNROLL for (int k = 0; k < n; k++) {
        x[k] = v_max(x[k], v_set((real)(-EXPONENT_BIAS * LN2)));
        vec biased = v_fma(x[k], v_set((real)LOG2E), v_set(EXPONENT_MAGIC));
        scales[k] = (vec)((vbits)biased << MANTISSA_BITS);
        x[k] = v_fma(biased - EXPONENT_MAGIC, v_set((real)-LN2), x[k]);
    }
    v_polynomials(n, x, EXP_SERIES, EXP_TERMS, series);
    UNROLL for (int k = 0; k < n; k++) x[k] =
        v_fma(v_fma(series[k], x[k], v_set(1)), x[k], v_set(1)) * scales[k];
}

/* exp(x) without overflow, and without underflow down to -REAL_MAX / 2. The mantissa is 0 or in
 * (1/3, 3). */
INLINE void v_exps_extended(int n, const vec *x, vextended *out) {
    vec rests[MAX_LOCKSTEP], series[MAX_LOCKSTEP];
    UNROLL for (int i = 0; i < n; i++) {
        vec finite = v_clamp(x[i], -REAL_MAX / 2, REAL_MAX / 2);
        vec k = out[i].exponent =
            v_fma_reducing(finite, (real)LOG2E, v_set(EXPONENT_MAGIC)) - EXPONENT_MAGIC;
        /* Where x has no fractional digits left, the remainder is rounding noise. */
        rests[i] = v_clamp(v_exp_remainder(finite, k), -1, 1);
    }
    v_polynomials(n, rests, EXP_SERIES, EXP_TERMS, series);
    UNROLL for (int i = 0; i < n; i++) {
        vmask is_zero = v_less(x[i], v_set(-REAL_MAX / 2));
        vec mantissa = v_fma(v_fma(series[i], rests[i], v_set(1)), rests[i], v_set(1));
        out[i] = (vextended){v_select(is_zero, v_zero(), mantissa),
                             v_select(is_zero, v_set(-INFINITY), out[i].exponent)};
    }
}

INLINE vextended v_exp_extended(vec x) {
    vextended result;
    v_exps_extended(1, &x, &result);
    return result;
}

/* log(m) + k * LN2, for m within a factor sqrt(2) of 1. In place of m, for n vectors in lockstep.
 */
INLINE void v_logs_reduced(int n, vec *m, const vec *k) {
#if ELMARK_BITS == 64
    static const real coefficients[] = {
        0.14617807153417325, 0.15331611722055008, 0.1818289243253687, 0.22222211089379496,
        0.28571428626253836, 0.3999999999989889,  0.666666666666667};
#else
    static const real coefficients[] = {0.295809859f, 0.399887577f, 0.666666851f};
#endif
    /* log(m) = 2 atanh((m - 1) / (m + 1)) */
    vec squares[MAX_LOCKSTEP], tails[MAX_LOCKSTEP];
    UNROLL for (int i = 0; i < n; i++) {
        m[i] = (m[i] - 1) / (m[i] + 1);
        squares[i] = m[i] * m[i];
    }
    v_polynomials(n, squares, coefficients, sizeof coefficients / sizeof(real), tails);
    UNROLL for (int i = 0; i < n; i++) {
        vec log_m = v_fma(m[i] * squares[i], tails[i], m[i] + m[i]);
        m[i] = v_fma(k[i], v_set(LN2_HIGH), v_fma(k[i], v_set(LN2_LOW), log_m));
    }
}

/* The logarithm of an extended-range number whose mantissa is zero or normal. */
INLINE vec v_log_extended(vextended x) {
    vextended parts = v_extend(x.mantissa);
    vmask is_high = v_less(v_set((real)1.4142135623730951), parts.mantissa);
    vec m = v_select(is_high, parts.mantissa * (real)0.5, parts.mantissa);
    vec k = x.exponent + v_select(is_high, parts.exponent + 1, parts.exponent);
    v_logs_reduced(1, &m, &k);
    return m;
}

/* log(x) for normal x up to 2^(EXPONENT_BIAS - 1), with less to do than v_log; zero counts as half
 * of REAL_MIN. In place, for a constant n of at most MAX_LOCKSTEP vectors. */
INLINE void v_normal_logs(int n, vec *x) {
    vec k[MAX_LOCKSTEP];
    UNROLL for (int i = 0; i < n; i++) {
        /* Counted from sqrt(1/2), the exponent leaves a mantissa within a factor sqrt(2) of 1. */
        vbits shifted = (vbits)x[i] + ((vbits)v_set(1) - (vbits)v_set((real)0.7071067811865476));
        k[i] = v_exponent((vec)shifted);
        x[i] = (vec)((vbits)x[i] + (vbits)v_set(1) - (shifted & (vbits)v_set(INFINITY)));
    }
    v_logs_reduced(n, x, k);
}

INLINE vec v_log_normal(vec x) {
    v_normal_logs(1, &x);
    return x;
}

/* log(x) for finite x >= 0. Denormals are exact unless the thread flushes them. */
INLINE vec v_log(vec x) {
    vmask is_denormal = v_less(x, v_set(REAL_MIN));
    return v_log_extended((vextended){x * v_select(is_denormal, v_set(0x1p64f), v_set(1)),
                                      v_select(is_denormal, v_set(-64), v_zero())});
}

#endif
