/* AVX2 with FMA. Included by simd.h. */
#include <immintrin.h>

#define X86(name) BY_PRECISION(_mm256_##name##_pd, _mm256_##name##_ps)
enum { REGISTERS = 16 };
typedef vec vmask;

INLINE vec v_fma(vec a, vec b, vec c) { return X86(fmadd)(a, b, c); }
/* Zen adds and compares on the same two pipes. The compiler must not see that the factor is 1. */
INLINE vec v_add_aside(vec a, vec b) {
    vec one = X86(set1)(1);
    __asm__("" : "+v"(one));
    return v_fma(a, one, b);
}
INLINE vec v_max(vec a, vec b) { return X86(max)(a, b); }
INLINE vec v_min(vec a, vec b) { return X86(min)(a, b); }
INLINE vmask v_less(vec a, vec b) { return X86(cmp)(a, b, _CMP_LT_OQ); }
INLINE vmask v_equal(vec a, vec b) { return X86(cmp)(a, b, _CMP_EQ_OQ); }
INLINE vec v_select(vmask mask, vec a, vec b) { return X86(blendv)(b, a, mask); }
INLINE uint32_t v_bits(vmask mask) { return (uint32_t)X86(movemask)(mask); }
INLINE bool v_any(vmask mask) { return X86(movemask)(mask) != 0; }

INLINE void v_transpose(vec rows[WIDTH]) {
    vec halves[WIDTH]; /* transposed within each 128-bit half */
#if ELMARK_BITS == 64
    UNROLL for (int i = 0; i < WIDTH; i += 2) {
        halves[i] = _mm256_unpacklo_pd(rows[i], rows[i + 1]);
        halves[i + 1] = _mm256_unpackhi_pd(rows[i], rows[i + 1]);
    }
#else
    UNROLL for (int i = 0; i < WIDTH; i += 4) {
        vec low01 = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        vec high01 = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
        vec low23 = _mm256_unpacklo_ps(rows[i + 2], rows[i + 3]);
        vec high23 = _mm256_unpackhi_ps(rows[i + 2], rows[i + 3]);
        halves[i] = _mm256_shuffle_ps(low01, low23, 0x44);
        halves[i + 1] = _mm256_shuffle_ps(low01, low23, 0xee);
        halves[i + 2] = _mm256_shuffle_ps(high01, high23, 0x44);
        halves[i + 3] = _mm256_shuffle_ps(high01, high23, 0xee);
    }
#endif
    UNROLL for (int i = 0; i < WIDTH / 2; i++) {
        rows[i] = X86(permute2f128)(halves[i], halves[i + WIDTH / 2], 0x20);
        rows[i + WIDTH / 2] = X86(permute2f128)(halves[i], halves[i + WIDTH / 2], 0x31);
    }
}
