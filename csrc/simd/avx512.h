/* AVX-512F. Included by simd.h. */
#include <immintrin.h>

#define X86(name) BY_PRECISION(_mm512_##name##_pd, _mm512_##name##_ps)
#define X86_COMPARE BY_PRECISION(_mm512_cmp_pd_mask, _mm512_cmp_ps_mask)
enum { REGISTERS = 32 };
typedef BY_PRECISION(__mmask8, __mmask16) vmask;

INLINE vec v_add_aside(vec a, vec b) { return a + b; }
INLINE vec v_fma(vec a, vec b, vec c) { return X86(fmadd)(a, b, c); }
INLINE vec v_max(vec a, vec b) { return X86(max)(a, b); }
INLINE vec v_min(vec a, vec b) { return X86(min)(a, b); }
INLINE vmask v_less(vec a, vec b) { return X86_COMPARE(a, b, _CMP_LT_OQ); }
INLINE vmask v_equal(vec a, vec b) { return X86_COMPARE(a, b, _CMP_EQ_OQ); }
INLINE vec v_select(vmask mask, vec a, vec b) { return X86(mask_blend)(mask, b, a); }
INLINE uint32_t v_bits(vmask mask) { return mask; }
INLINE bool v_any(vmask mask) { return mask != 0; }

#define HAS_PICKS
typedef struct {
    vbits of_vector[2];
} vpicks;

INLINE void v_lay_out_choices(real *values) { (void)values; }

INLINE vpicks v_picks(const int *indices, ptrdiff_t stride) {
    vpicks picks = {0};
    UNROLL for (int v = 0; v < 2; v++) {
        vbits lanes = {0};
        UNROLL for (int i = 0; i < WIDTH; i++) lanes[i] =
            (uint32_t)indices[(v * WIDTH + i) * stride];
        picks.of_vector[v] = lanes;
    }
    return picks;
}

INLINE void v_pick(const real *choices, vpicks picks, vec *pair) {
    vec all = X86(maskz_loadu)((1 << CHOICES) - 1, choices);
    UNROLL for (int v = 0; v < 2; v++) pair[v] = X86(permutexvar)((__m512i)picks.of_vector[v], all);
}

INLINE vec v_zip(vec a, vec b, int from) {
    vbits order = {0};
    UNROLL for (int i = 0; i < WIDTH; i++) order[i] = (real_bits)(from + i / 2 + i % 2 * WIDTH);
    return X86(permutex2var)(a, (__m512i)order, b);
}

#include "simd/zip_transpose.h"
