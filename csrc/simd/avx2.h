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

/* Shuffles across the halves of a vector are four times as slow on Zen. So doubles are picked as
 * their low and their high words, of which each half holds all four. */
#define HAS_PICKS
typedef struct {
    __v8si words[BY_PRECISION(1, 2)];
} vpicks;

INLINE void v_lay_out_choices(real *values) {
    if (ELMARK_BITS == 64)
        _mm256_storeu_ps((float *)values,
                         _mm256_permutevar8x32_ps(_mm256_loadu_ps((float *)values),
                                                  _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7)));
}

INLINE vpicks v_picks(const int *indices, ptrdiff_t stride) {

    vpicks picks;
    UNROLL for (int v = 0; v < WIDTH / 4; v++, indices += 8 * stride) {
        /* For doubles, in the order that unpacking undoes. */
        const int *third = indices + BY_PRECISION(4, 2) * stride,
                  *fifth = indices + BY_PRECISION(2, 4) * stride;
        picks.words[v] = (__v8si){indices[0],          indices[stride],    third[0],
                                  third[stride],       fifth[0],           fifth[stride],
                                  indices[6 * stride], indices[7 * stride]};
    }
    return picks;
}

INLINE __m256 v_pick_words(const real *choices, __v8si picks) {
    return _mm256_permutevar_ps(_mm256_broadcast_ps((const __m128 *)choices), (__m256i)picks);
}

INLINE void v_pick(const real *choices, vpicks picks, vec *pair) {
#if ELMARK_BITS == 64
    __m256 low = v_pick_words(choices, picks.words[0]),
           high = v_pick_words(choices + 2, picks.words[0]);
    pair[0] = (vec)_mm256_unpacklo_ps(low, high);
    pair[1] = (vec)_mm256_unpackhi_ps(low, high);
#else
    UNROLL for (int v = 0; v < 2; v++) pair[v] = v_pick_words(choices, picks.words[v]);
#endif
}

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
