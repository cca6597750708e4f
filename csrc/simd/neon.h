/* NEON on AArch64. Included by simd.h. */
#include <arm_neon.h>

#define ARM(name) BY_PRECISION(name##_f64, name##_f32)
enum { REGISTERS = 32 };
typedef BY_PRECISION(uint64x2_t, uint32x4_t) vmask;

INLINE vec v_add_aside(vec a, vec b) { return a + b; }
INLINE vec v_fma(vec a, vec b, vec c) { return ARM(vfmaq)(c, a, b); }
INLINE vec v_max(vec a, vec b) { return ARM(vmaxq)(a, b); }
INLINE vec v_min(vec a, vec b) { return ARM(vminq)(a, b); }
INLINE vmask v_less(vec a, vec b) { return ARM(vcltq)(a, b); }
INLINE vmask v_equal(vec a, vec b) { return ARM(vceqq)(a, b); }
INLINE vec v_select(vmask mask, vec a, vec b) { return ARM(vbslq)(mask, a, b); }
INLINE uint32_t v_bits(vmask mask) {
    return BY_PRECISION((uint32_t)vaddvq_u64(mask & ((vmask){1, 2})),
                        vaddvq_u32(mask & ((vmask){1, 2, 4, 8})));
}
INLINE bool v_any(vmask mask) { return vmaxvq_u32((uint32x4_t)mask) != 0; }
INLINE vec v_zip(vec a, vec b, int from) { return from ? ARM(vzip2q)(a, b) : ARM(vzip1q)(a, b); }

#include "simd/zip_transpose.h"
