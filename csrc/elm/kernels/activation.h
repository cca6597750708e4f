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

#define EACH_VECTOR UNROLL for (int v = 0; v < VECTORS; v++)

/* One row of a panel, in place. Its vectors advance in step, to overlap their long chains. */
INLINE void activate_row(elmark_neuron_kind kind, const real *biases, real *h) {
    vec x[VECTORS], biased[VECTORS], even[VECTORS], odd[VECTORS];
    if (kind == ELMARK_LIN) {
        EACH_VECTOR v_store(h + v * WIDTH, v_load(h + v * WIDTH) + v_load(biases + v * WIDTH));
        return;
    }
    if (kind == ELMARK_RELU) {
        EACH_VECTOR x[v] = v_load(h + v * WIDTH) + v_load(biases + v * WIDTH);
        EACH_VECTOR v_store(h + v * WIDTH, v_max(x[v], v_set(0)));
        return;
    }
    EACH_VECTOR x[v] = exponent_of(kind, v_load(h + v * WIDTH), v_load(biases + v * WIDTH));
    EACH_VECTOR biased[v] = v_fma(x[v], v_set((real)LOG2E), v_set(EXPONENT_MAGIC));
    /* One part of LN2 will do: its error is less than that of x's own last digit. */
    EACH_VECTOR x[v] = v_fma(biased[v] - EXPONENT_MAGIC, v_set((real)-LN2), x[v]);
    EACH_VECTOR {
        even[v] = v_polynomial(x[v] * x[v], PADE_EVEN, sizeof PADE_EVEN / sizeof(real));
        odd[v] = x[v] * v_polynomial(x[v] * x[v], PADE_ODD, sizeof PADE_ODD / sizeof(real));
    }
    EACH_VECTOR {
        vec scale = (vec)((vbits)biased[v] << MANTISSA_BITS);
        v_store(h + v * WIDTH, from_exponential(kind, scale, even[v], odd[v]));
    }
}

#endif
