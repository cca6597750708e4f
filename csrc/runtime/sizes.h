/* Integer helpers for counts and extents. */
#ifndef ELMARK_SIZES_H
#define ELMARK_SIZES_H

#include <stdint.h>

static inline int64_t min64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max64(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t clamp64(int64_t x, int64_t low, int64_t high) {
    return min64(max64(x, low), high);
}
static inline int64_t ceil_div(int64_t x, int64_t divisor) { return (x + divisor - 1) / divisor; }
static inline int64_t round_up(int64_t x, int64_t unit) { return ceil_div(x, unit) * unit; }

#endif
