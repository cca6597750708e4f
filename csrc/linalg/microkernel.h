/* The register-tile product behind every dense loop of the library. */
#ifndef ELMARK_MICROKERNEL_H
#define ELMARK_MICROKERNEL_H

#include "simd/simd.h"

/* The tile that fills the register file: TILE_ROWS x TILE_VECTORS accumulators. */
enum {
    TILE_ROWS = REGISTERS == 32 ? 12 : 6,
    TILE_VECTORS = 2,
    TILE_COLUMNS = TILE_VECTORS * WIDTH
};

/* How a product combines two entries and adds them to a running total. */
typedef enum {
    SUM_PRODUCT, /* total + a * b */
    MAX_PLUS,    /* max(total, a + b) */
} semiring;

INLINE real semiring_zero(semiring ring) { return ring == MAX_PLUS ? -INFINITY : 0; }

INLINE vec semiring_step(semiring ring, vec a, vec b, vec total) {
    return ring == MAX_PLUS ? v_max(total, a + b) : v_fma(a, b, total);
}

INLINE vec semiring_times(semiring ring, vec a, vec b) { return ring == MAX_PLUS ? a + b : a * b; }

/* semiring_step for entry `index` of a large tile, where the pace is not set by latency. */
INLINE vec semiring_step_in_tile(semiring ring, int index, vec a, vec b, vec total) {
    return ring == MAX_PLUS && (WIDTH * sizeof(real) == 64 || index % 2)
               ? v_max(total, v_add_aside(a, b))
               : semiring_step(ring, a, b, total);
}

/* Entry (row, k) is data[row * row_stride + k * depth_stride]. Its entries are broadcast one by
 * one, so any strides will do. */
typedef struct {
    const real *data;
    ptrdiff_t row_stride, depth_stride;
} left_operand;

/* Entry (k, column) is data[k * depth_stride + column]. */
typedef struct {
    const real *data;
    ptrdiff_t depth_stride;
} right_operand;

/* In all three functions `ring`, `rows` and `vectors` must be compile-time constants, and
 * tile[row * vectors + v] holds columns v * WIDTH onwards of that row. */

INLINE void tile_clear(semiring ring, int rows, int vectors, vec *tile) {
    UNROLL for (int r = 0; r < rows; r++) {
        UNROLL for (int v = 0; v < vectors; v++) tile[r * vectors + v] = v_set(semiring_zero(ring));
    }
}

/* tile += left * right, over k < depth in ascending order. */
INLINE void tile_accumulate(semiring ring, int rows, int vectors, ptrdiff_t depth,
                            left_operand left, right_operand right, vec *tile) {
    for (ptrdiff_t k = 0; k < depth; k++) {
        UNROLL for (int r = 0; r < rows; r++) {
            vec a = v_set(left.data[r * left.row_stride + k * left.depth_stride]);
            UNROLL for (int v = 0; v < vectors; v++) {
                vec b = v_load(right.data + k * right.depth_stride + v * WIDTH);
                tile[r * vectors + v] =
                    semiring_step_in_tile(ring, r * vectors + v, a, b, tile[r * vectors + v]);
            }
        }
    }
}

INLINE void tile_store(int rows, int vectors, const vec *tile, real *to, ptrdiff_t row_stride) {
    UNROLL for (int r = 0; r < rows; r++) {
        UNROLL for (int v = 0; v < vectors; v++) {
            v_store(to + r * row_stride + v * WIDTH, tile[r * vectors + v]);
        }
    }
}

#endif
