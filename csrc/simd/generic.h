/* Any processor, at any vector width: the compiler's vector extensions alone. Included by simd.h.
 */
enum { REGISTERS = ELMARK_VECTOR_BYTES == 64 ? 32 : 16 };
typedef vbits vmask;
#define ELMARK_UNFUSED /* v_fma rounds its product */

INLINE vec v_add_aside(vec a, vec b) { return a + b; }
INLINE vec v_fma(vec a, vec b, vec c) { return a * b + c; }
INLINE vmask v_less(vec a, vec b) { return (vmask)(a < b); }
INLINE vmask v_equal(vec a, vec b) { return (vmask)(a == b); }
INLINE vec v_select(vmask mask, vec a, vec b) {
    return (vec)((mask & (vbits)a) | (~mask & (vbits)b));
}
INLINE vec v_max(vec a, vec b) { return v_select(v_less(b, a), a, b); }
INLINE vec v_min(vec a, vec b) { return v_select(v_less(a, b), a, b); }

INLINE uint32_t v_bits(vmask mask) {
    uint32_t bits = 0;
    UNROLL for (int i = 0; i < WIDTH; i++) bits |= (uint32_t)mask[i] & UINT32_C(1) << i;
    return bits;
}
INLINE bool v_any(vmask mask) { return v_bits(mask) != 0; }

INLINE vec v_zip(vec a, vec b, int from) {
    vec zipped = a;
    UNROLL for (int i = 0; i < WIDTH; i++) zipped[i] = (i % 2 ? b : a)[from + i / 2];
    return zipped;
}

#include "simd/zip_transpose.h"
