/* Exact dot products of 8-bit integers, in the single-precision variants.
 *
 * A 32-bit lane holds DOT_DEPTH signed values, the first in its lowest bits.
 *   v_dot(a, b, c)   c + the sum of a * b over the values of each lane
 * Where DOT_BIAS is not 0, the values of `a` are unsigned, and that much greater than they stand
 * for. A back end may be compiled again with further instructions for this; see meson.build. */
#ifndef ELMARK_SIMD_DOT_H
#define ELMARK_SIMD_DOT_H

#include "simd/simd.h"

typedef int32_t vint __attribute__((vector_size(ELMARK_VECTOR_BYTES), aligned(sizeof(int32_t))));

#if defined(ELMARK_DOT_AVX512_VNNI)
enum { DOT_DEPTH = 4, DOT_BIAS = 128 };
/* Given the intrinsic, GCC copies each accumulator to another register and back. */
INLINE vint v_dot(vint a, vint b, vint c) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    return c;
}
#elif defined(ELMARK_DOT_AVX512_BW) || defined(ELMARK_DOT_AVX2)
enum { DOT_DEPTH = 2, DOT_BIAS = 0 };
INLINE vint v_dot(vint a, vint b, vint c) {
#ifdef ELMARK_DOT_AVX2
    return c + (vint)_mm256_madd_epi16((__m256i)a, (__m256i)b);
#else
    return c + (vint)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#endif
}
#elif defined(ELMARK_DOT_NEON_DOTPROD)
enum { DOT_DEPTH = 4, DOT_BIAS = 0 };
INLINE vint v_dot(vint a, vint b, vint c) {
    return (vint)vdotq_s32((int32x4_t)c, (int8x16_t)a, (int8x16_t)b);
}
#elif defined(ELMARK_DOT_NEON)
enum { DOT_DEPTH = 2, DOT_BIAS = 0 };
INLINE vint v_dot(vint a, vint b, vint c) {
    return (vint)vpadalq_s16((int32x4_t)c, vmulq_s16((int16x8_t)a, (int16x8_t)b));
}
#else
enum { DOT_DEPTH = 2, DOT_BIAS = 0 };
INLINE vint v_dot(vint a, vint b, vint c) {
    typedef int16_t vshort __attribute__((vector_size(ELMARK_VECTOR_BYTES)));
    vint products = (vint)((vshort)a * (vshort)b);
    return c + (products >> 16) + ((vint)((vbits)products << 16) >> 16);
}
#endif

enum { DOT_BITS = 32 / DOT_DEPTH };

INLINE vint v_set_int(int32_t x) { return x + (vint){0}; }

/* Lanes with `values` at one place below DOT_DEPTH, and zero at the others. */
INLINE vint v_dot_place(vint values, int place) {
    return (vint)(((vbits)values & ((1u << DOT_BITS) - 1)) << (place * DOT_BITS));
}

/* A lane of signed values, as the first operand of v_dot takes it. */
INLINE int32_t dot_biased(int32_t lane) { return DOT_BIAS ? lane ^ (int32_t)0x80808080 : lane; }

#endif
