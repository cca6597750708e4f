/* Packs rows of X into tiles; see packed_inputs. */
#ifndef ELMARK_ELM_INPUTS_H
#define ELMARK_ELM_INPUTS_H

#include "elm/kernels/grouping.h"
#include "elm/layer.h"
#include "elm/transform.h"
#include "elm/values.h"
#include "linalg/matrix.h"

_Static_assert(ROW_UNIT % ROWS == 0, "tiles must not straddle a unit of rows");

/* Bits that order as the magnitudes do, with NaN on top. */
INLINE real_bits magnitude(real x) {
    real_bits bits;
    memcpy(&bits, &x, sizeof bits);
    return bits << 1;
}

/* Takes the tile's rows from `x`, whose first is row `at` of the block. Returns the largest
 * magnitude. A short tile repeats its last row. */
INLINE real_bits pack_tile(const elmark_elm *elm, const double *scale, const real *x, int64_t at,
                           int64_t count, const packed_inputs *packed, int64_t tile) {
    int64_t inputs = elm->inputs, listed = 0;
    real *values = (real *)packed->values + tile * inputs * ROWS;
    int32_t *offsets = packed->offsets + tile * inputs;
    int32_t *span_end = packed->span_ends + tile * ceil_div(inputs, INPUT_SPAN);
    const real *rows[ROWS];
    UNROLL for (int r = 0; r < ROWS; r++) rows[r] =
        x + min64(packed->order[tile * ROWS + r] - at, count - 1) * inputs;
    real_bits largest = 0, keep = !elm->skips_zeros;
    for (int64_t k = 0; k < inputs; *span_end++ = (int32_t)listed) {
        for (int64_t end = min64(k + INPUT_SPAN, inputs); k < end; k++) {
            real_bits top = keep;
            UNROLL for (int r = 0; r < ROWS; r++) {
                real value = scale ? (real)(rows[r][k] * scale[k]) : rows[r][k];
                values[listed * ROWS + r] = value;
                top = magnitude(value) > top ? magnitude(value) : top;
            }
            offsets[listed] = (int32_t)(k * PANEL);
            listed += top != 0;
            largest = top > largest ? top : largest;
        }
    }
    return largest;
}

static void order_rows(const elmark_elm *elm, const real *x, int64_t count, int32_t *order,
                       int64_t at) {
    for (int32_t i = 0; i < round_up(count, ROWS); i++)
        order[i] = i;
    if (elm->skips_zeros && elm->n_panels >= LEAST_GROUPED_PANELS && count > ROWS &&
        is_sparse(x, elm->inputs))
        for (int64_t first = 0; first < count; first += GROUPED_ROWS)
            group_rows(x, elm->inputs, order + first, (int)min64(GROUPED_ROWS, count - first));
    for (int32_t i = 0; i < round_up(count, ROWS); i++)
        order[i] += (int32_t)at;
}

static bool pack_inputs(const elmark_elm *elm, const elmark_matrix *x, int64_t first, int64_t count,
                        const packed_inputs *packed, int64_t at) {
    real *converted = (real *)packed->converted + at * elm->inputs;
    const real *rows = converted;
    if (!elm->transforms)
        rows = elmark_matrix_rows(x, first, count, elm->origin, PRECISION, converted);
    else if (!elmark_transform_rows(elm, x, first, count,
                                    packed->scratch + at / ROW_UNIT * x->columns, converted))
        return false;
    order_rows(elm, rows, count, packed->order + at, at);
    for (int64_t tile = at / ROWS; tile * ROWS < at + count; tile++) {
        real_bits largest = elm->scale ? pack_tile(elm, elm->scale, rows, at, count, packed, tile)
                                       : pack_tile(elm, NULL, rows, at, count, packed, tile);
        if (largest > magnitude((real)largest_value(PRECISION)))
            return false;
    }
    return true;
}

#endif
