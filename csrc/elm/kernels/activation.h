/* What each kind of neuron sums over its inputs, and what it makes of the sum. */
#ifndef ELMARK_ELM_ACTIVATION_H
#define ELMARK_ELM_ACTIVATION_H

#include "elm/kernels/panel.h"
#include "elmark.h"
#include "simd/math.h"

/* Distances are summed from differences: expanding the square cancels far from the origin. */
INLINE vec distance_step(elmark_neuron_kind kind, vec difference, vec total) {
    return kind == ELMARK_RBF_L2   ? v_fma(difference, difference, total)
           : kind == ELMARK_RBF_L1 ? total + v_abs(difference)
                                   : v_max(total, v_abs(difference));
}

/* exp(x) = scale * (even + odd) / (even - odd), where scale is a power of two and the rest a Pade
 * approximant, good to the last place. It has half the latency of v_exps' polynomial, and sigm and
 * tanh have to divide anyway. */
#if ELMARK_BITS == 64
static const real PADE_EVEN[] = {1.0 / 665280, 1.0 / 792, 5.0 / 44, 1};
static const real PADE_ODD[] = {1.0 / 15840, 1.0 / 66, 0.5};
#else
static const real PADE_EVEN[] = {0.1f, 1}, PADE_ODD[] = {1.0f / 120, 0.5f};
#endif

/* Between these, 4 * scale is finite; at the lower one scale is zero. */
#define LEAST_EXPONENT ((real)(-EXPONENT_BIAS * LN2))
#define GREATEST_EXPONENT ((real)((EXPONENT_BIAS - 2) * LN2))

INLINE vec exponent_of(elmark_neuron_kind kind, vec total, vec bias) {
    vec x = kind == ELMARK_SIGM     ? total + bias
            : kind == ELMARK_TANH   ? (total + bias) * 2
            : kind == ELMARK_RBF_L2 ? total * bias
                                    : total * total * bias;
    return v_clamp(x, LEAST_EXPONENT, GREATEST_EXPONENT);
}

INLINE vec from_exponential(elmark_neuron_kind kind, vec scale, vec even, vec odd) {
    vec above = even + odd, below = even - odd;
    if (kind == ELMARK_SIGM)
        return below / v_fma(scale, above, below);
    if (kind == ELMARK_TANH) /* with a numerator that does not cancel near zero */
        return v_fma(scale - 1, above, odd + odd) / v_fma(scale, above, below);
    return scale * above / below;
}

/* Rows that advance in step, to overlap their long chains. */
enum { LOCKSTEP_ROWS = REGISTERS == 32 ? 6 : 3 };

#define EACH_ROW UNROLL for (int r = 0; r < rows; r++)

/* One vector of a constant number of rows, in place. */
INLINE void activate_rows(elmark_neuron_kind kind, int rows, vec bias, real *h, int64_t stride) {
    vec x[LOCKSTEP_ROWS], biased[LOCKSTEP_ROWS], even[LOCKSTEP_ROWS], odd[LOCKSTEP_ROWS];
    if (kind == ELMARK_LIN || kind == ELMARK_RELU) {
        EACH_ROW x[r] = v_load(h + r * stride) + bias;
        EACH_ROW v_store(h + r * stride, kind == ELMARK_LIN ? x[r] : v_max(x[r], v_set(0)));
        return;
    }
    EACH_ROW x[r] = exponent_of(kind, v_load(h + r * stride), bias);
    EACH_ROW biased[r] = v_fma(x[r], v_set((real)LOG2E), v_set(EXPONENT_MAGIC));
    /* One part of LN2 will do: its error is less than that of x's own last digit. */
    EACH_ROW x[r] = v_fma(biased[r] - EXPONENT_MAGIC, v_set((real)-LN2), x[r]);
    EACH_ROW {
        even[r] = v_polynomial(x[r] * x[r], PADE_EVEN, sizeof PADE_EVEN / sizeof(real));
        odd[r] = x[r] * v_polynomial(x[r] * x[r], PADE_ODD, sizeof PADE_ODD / sizeof(real));
    }
    EACH_ROW {
        vec scale = (vec)((vbits)biased[r] << MANTISSA_BITS);
        v_store(h + r * stride, from_exponential(kind, scale, even[r], odd[r]));
    }
}

#endif
