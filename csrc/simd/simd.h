/* The vector vocabulary. A kernel includes this header and is compiled once per variant: one
 * instruction set (ELMARK_ISA) in one precision (ELMARK_BITS).
 *
 * `vec` is a compiler vector type, so + - * / and indexing work as they are. Each instruction set's
 * header adds what the compiler cannot be trusted to find:
 *
 *   v_fma(a, b, c)         a * b + c
 *   v_add_aside(a, b)      a + b, on units that v_max leaves free
 *   v_max, v_min           unspecified for NaN
 *   v_less, v_equal        a `vmask`; false for NaN
 *   v_select(mask, a, b)   a where the mask is set, otherwise b
 *   v_any(mask)
 *   v_bits(mask)           bit i is lane i
 *   v_transpose(rows)      of a square of WIDTH vectors, in place
 */
#ifndef ELMARK_SIMD_H
#define ELMARK_SIMD_H

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "runtime/small.h"

/* UNROLL is for short loops with constant bounds, whose vectors must stay in registers. With a
 * sanitizer's checks in every copy, inlined and unrolled kernels would take minutes to compile;
 * and they take three times the flash. */
#if defined(ELMARK_SANITIZED) || ELMARK_SMALL
#define INLINE static inline
#define UNROLL
#define UNROLL_4
#else
#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define UNROLL _Pragma("unroll")
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif
#define UNROLL_4 _Pragma("GCC unroll 4")
#endif

#define ELMARK_JOIN_(a, b, c, d) a##b##c##d
#define ELMARK_JOIN(a, b, c, d) ELMARK_JOIN_(a, b, c, d)
/* The name of this variant's copy of a symbol; see runtime/dispatch.h. */
#define VARIANT(name) ELMARK_JOIN(name##_, ELMARK_ISA, _f, ELMARK_BITS)

#if ELMARK_BITS == 64
typedef double real;
typedef uint64_t real_bits;
#define BY_PRECISION(in_double, in_float) in_double
#else
typedef float real;
typedef uint32_t real_bits;
#define BY_PRECISION(in_double, in_float) in_float
#endif

#define REAL_MAX BY_PRECISION(DBL_MAX, FLT_MAX)
#define REAL_MIN BY_PRECISION(DBL_MIN, FLT_MIN)
#define REAL_EPSILON BY_PRECISION(DBL_EPSILON, FLT_EPSILON)

typedef real vec __attribute__((vector_size(ELMARK_VECTOR_BYTES)));
typedef real_bits vbits __attribute__((vector_size(ELMARK_VECTOR_BYTES)));
enum { WIDTH = sizeof(vec) / sizeof(real) };

/* Each lane of a pair of vectors can pick one of CHOICES values:
 *   v_lay_out_choices(values)     in place, once
 *   v_picks(indices)              from 2 * WIDTH of them, which are `stride` apart
 *   v_pick(choices, picks, pair)
 * An instruction set that does not define HAS_PICKS gets the portable ones below. */
enum { CHOICES = 4 };

#include ELMARK_ISA_HEADER

/* Subtracting zero broadcasts, and keeps the sign of -0. */
INLINE vec v_set(real x) { return x - (vec){0}; }
INLINE vec v_zero(void) { return (vec){0}; }

typedef vec unaligned_vec __attribute__((aligned(sizeof(real))));
INLINE vec v_load(const real *from) { return *(const unaligned_vec *)from; }
INLINE void v_store(real *to, vec x) { *(unaligned_vec *)to = x; }

/* The first `count` values, then `fill`. Reads nothing beyond them. */
INLINE vec v_load_first(const real *from, int count, real fill) {
    vec x = v_set(fill);
    for (int i = 0; i < count; i++)
        x[i] = from[i];
    return x;
}

INLINE void v_store_first(real *to, vec x, int count) {
    for (int i = 0; i < count; i++)
        to[i] = x[i];
}

/* Lane i is rows[i][column]. Plain loads: gather instructions are slower on most processors. */
INLINE vec v_gather(const real *const *rows, ptrdiff_t column) {
    vec x = v_zero();
    UNROLL for (int i = 0; i < WIDTH; i++) x[i] = rows[i][column];
    return x;
}

#ifndef HAS_PICKS
typedef struct {
    int of_lane[2][WIDTH];
} vpicks;

INLINE void v_lay_out_choices(real *values) { (void)values; }

INLINE vpicks v_picks(const int *indices, ptrdiff_t stride) {
    vpicks picks;
    UNROLL for (int i = 0; i < 2 * WIDTH; i++) picks.of_lane[i / WIDTH][i % WIDTH] =
        indices[i * stride];
    return picks;
}

INLINE void v_pick(const real *choices, vpicks picks, vec *pair) {
    UNROLL for (int v = 0; v < 2; v++) {
        vec picked = v_zero();
        UNROLL for (int i = 0; i < WIDTH; i++) picked[i] = choices[picks.of_lane[v][i]];
        pair[v] = picked;
    }
}
#endif

/* v_lookup(low, high, indices): lane i is entry indices[i] % LOOKUP_SIZE of a table in two vectors.
 * It is worth using only where LOOKS_UP; the portable one is there for the sanitizers' wide build.
 */
enum { LOOKUP_SIZE = 2 * WIDTH, LOOKS_UP = ELMARK_VECTOR_BYTES == 64 };

#ifndef HAS_LOOKUP
INLINE vec v_lookup(vec low, vec high, vbits indices) {
    vec found = low;
    UNROLL for (int i = 0; i < WIDTH; i++) found[i] =
        (indices[i] & WIDTH ? high : low)[indices[i] % WIDTH];
    return found;
}
#endif

/* Whole numbers that are not negative, and fit the mantissa, as integers. */
INLINE vbits v_integers(vec x) {
    vec magic = v_set(BY_PRECISION(0x1p52, 0x1p23f)); /* its last digit is worth 1 */
    return (vbits)(x + magic) ^ (vbits)magic;
}

/* A loaded vector that serves several instructions. GCC would let each x86 instruction load it
 * again, and loads would then set the pace. */
INLINE vec v_held(vec x) {
#if defined(__AVX2__) && ELMARK_VECTOR_BYTES == 32 || defined(__AVX512F__)
    __asm__("" : "+v"(x));
#endif
    return x;
}

INLINE vec v_sqrt(vec x) {
#ifdef X86
    return X86(sqrt)(x);
#else
    UNROLL for (int i = 0; i < WIDTH; i++) x[i] = BY_PRECISION(sqrt, sqrtf)(x[i]);
    return x;
#endif
}

INLINE vec v_iota(void) {
    vec x = v_zero();
    UNROLL for (int i = 0; i < WIDTH; i++) x[i] = (real)i;
    return x;
}

INLINE vec v_abs(vec x) { return (vec)((vbits)x & ~(vbits)v_set(-0.0f)); }
INLINE vec v_clamp(vec x, real low, real high) { return v_min(v_max(x, v_set(low)), v_set(high)); }

/* Lane i is x[i ^ distance]: one round of a butterfly. */
INLINE vec v_swap(vec x, int distance) {
    vec swapped = x;
    UNROLL for (int i = 0; i < WIDTH; i++) swapped[i] = x[i ^ distance];
    return swapped;
}

/* Reductions across the lanes; every lane holds the result. */
enum { WIDTH_LOG2 = (WIDTH >= 2) + (WIDTH >= 4) + (WIDTH >= 8) + (WIDTH >= 16) };

INLINE vec v_across_sum(vec x) {
    UNROLL for (int round = 0; round < WIDTH_LOG2; round++) x += v_swap(x, 1 << round);
    return x;
}

INLINE vec v_across_max(vec x) {
    UNROLL for (int round = 0; round < WIDTH_LOG2; round++) x = v_max(x, v_swap(x, 1 << round));
    return x;
}

INLINE real v_sum(vec x) { return v_across_sum(x)[0]; }

#endif
