/* AVX-512F. Included by simd.h. */
#include <immintrin.h>

#define X86(name) BY_PRECISION(_mm512_##name##_pd, _mm512_##name##_ps)
#define X86_COMPARE BY_PRECISION(_mm512_cmp_pd_mask, _mm512_cmp_ps_mask)
enum { REGISTERS = 32 };
typedef BY_PRECISION(__mmask8, __mmask16) vmask;

INLINE vec v_fma(vec a, vec b, vec c) { return X86(fmadd)(a, b, c); }
/* Zen adds and compares on the same two pipes. The compiler must not see that the factor is 1. */
INLINE vec v_add_aside(vec a, vec b) {
    vec one = X86(set1)(1);
    __asm__("" : "+v"(one));
    return v_fma(a, one, b);
}
INLINE vec v_max(vec a, vec b) { return X86(max)(a, b); }
INLINE vec v_min(vec a, vec b) { return X86(min)(a, b); }
INLINE vmask v_less(vec a, vec b) { return X86_COMPARE(a, b, _CMP_LT_OQ); }
INLINE vmask v_equal(vec a, vec b) { return X86_COMPARE(a, b, _CMP_EQ_OQ); }
INLINE vec v_select(vmask mask, vec a, vec b) { return X86(mask_blend)(mask, b, a); }
INLINE uint32_t v_bits(vmask mask) { return mask; }
INLINE bool v_any(vmask mask) { return mask != 0; }

#define HAS_LOOKUP
INLINE vec v_lookup(vec low, vec high, vbits indices) {
    return X86(permutex2var)(low, (__m512i)indices, high);
}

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

INLINE void v_transpose(vec rows[WIDTH]) {
    enum { QUARTER = WIDTH / 4 };
    __m512d quarters[WIDTH]; /* transposed within each 128-bit quarter */
#if ELMARK_BITS == 64
    UNROLL for (int i = 0; i < WIDTH; i += 2) {
        quarters[i] = _mm512_unpacklo_pd(rows[i], rows[i + 1]);
        quarters[i + 1] = _mm512_unpackhi_pd(rows[i], rows[i + 1]);
    }
#else
    UNROLL for (int i = 0; i < WIDTH; i += 4) {
        __m512d low01 = (__m512d)_mm512_unpacklo_ps(rows[i], rows[i + 1]);
        __m512d high01 = (__m512d)_mm512_unpackhi_ps(rows[i], rows[i + 1]);
        __m512d low23 = (__m512d)_mm512_unpacklo_ps(rows[i + 2], rows[i + 3]);
        __m512d high23 = (__m512d)_mm512_unpackhi_ps(rows[i + 2], rows[i + 3]);
        quarters[i] = _mm512_unpacklo_pd(low01, low23);
        quarters[i + 1] = _mm512_unpackhi_pd(low01, low23);
        quarters[i + 2] = _mm512_unpacklo_pd(high01, high23);
        quarters[i + 3] = _mm512_unpackhi_pd(high01, high23);
    }
#endif
    UNROLL for (int i = 0; i < QUARTER; i++) {
        const __m512d *q = quarters + i;
        __m512d even01 = _mm512_shuffle_f64x2(q[0], q[QUARTER], 0x88);
        __m512d odd01 = _mm512_shuffle_f64x2(q[0], q[QUARTER], 0xdd);
        __m512d even23 = _mm512_shuffle_f64x2(q[2 * QUARTER], q[3 * QUARTER], 0x88);
        __m512d odd23 = _mm512_shuffle_f64x2(q[2 * QUARTER], q[3 * QUARTER], 0xdd);
        rows[i] = (vec)_mm512_shuffle_f64x2(even01, even23, 0x88);
        rows[i + QUARTER] = (vec)_mm512_shuffle_f64x2(odd01, odd23, 0x88);
        rows[i + 2 * QUARTER] = (vec)_mm512_shuffle_f64x2(even01, even23, 0xdd);
        rows[i + 3 * QUARTER] = (vec)_mm512_shuffle_f64x2(odd01, odd23, 0xdd);
    }
}
