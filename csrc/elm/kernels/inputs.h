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

/* Lists WIDTH inputs of a tile's rows, from `first`, and returns how many are listed then. */
INLINE int64_t list_inputs(const real *const *rows, int64_t first, uint32_t keep, real *values,
                           int32_t *offsets, int64_t listed, vbits *excess) {
    enum { SQUARES = (ROWS + WIDTH - 1) / WIDTH };
    vec squares[SQUARES][WIDTH];
    vbits any = {0};
    UNROLL for (int r = 0; r < SQUARES * WIDTH; r++) {
        vec x = squares[r / WIDTH][r % WIDTH] = v_load(rows[r < ROWS ? r : 0] + first);
        any |= (vbits)v_abs(x);
        *excess |= (vbits)v_set((real)largest_value(PRECISION)) - (vbits)v_abs(x);
    }
    UNROLL for (int s = 0; s < SQUARES; s++) v_transpose(squares[s]);
    keep |= ~v_bits(v_equal((vec)any, v_zero()));
    UNROLL for (int i = 0; i < WIDTH; i++) {
        UNROLL for (int r = 0; r < ROWS; r += WIDTH)
            memcpy(values + listed * ROWS + r, &squares[r / WIDTH][i],
                   min64(WIDTH, ROWS - r) * sizeof(real));
        offsets[listed] = (int32_t)((first + i) * PANEL);
        listed += keep >> i & 1;
    }
    return listed;
}

/* Takes the tile's rows from `x`, whose first is row `at` of the block. Returns whether all
 * values are in range. A short tile repeats its last row. */
INLINE bool pack_tile(const elmark_elm *elm, const double *scale, const real *x, int64_t at,
                      int64_t count, const packed_inputs *packed, int64_t tile) {
    int64_t inputs = elm->inputs, listed = 0;
    real *values = (real *)packed->values + tile * inputs * ROWS;
    int32_t *offsets = packed->offsets + tile * inputs;
    int32_t *span_end = packed->span_ends + tile * ceil_div(inputs, INPUT_SPAN);
    const real *rows[ROWS];
    UNROLL for (int r = 0; r < ROWS; r++) rows[r] =
        x + min64(packed->order[tile * ROWS + r] - at, count - 1) * inputs;
    real_bits largest = 0, keep = !elm->skips_zeros;
    vbits excess = {0}; /* a lane's top bit is set by a magnitude above the limit */
    for (int64_t k = 0; k < inputs; *span_end++ = (int32_t)listed) {
        int64_t end = min64(k + INPUT_SPAN, inputs);
        for (; !ELMARK_SMALL && !scale && k + WIDTH <= end; k += WIDTH)
            listed = list_inputs(rows, k, keep ? UINT32_MAX : 0, values, offsets, listed, &excess);
        for (; k < end; k++) {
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
    vec signs = (vec)((excess & (vbits)v_set(-0.0f)) | (vbits)v_set(1));
    return largest <= magnitude((real)largest_value(PRECISION)) && !v_any(v_less(signs, v_zero()));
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
        bool in_range = elm->scale ? pack_tile(elm, elm->scale, rows, at, count, packed, tile)
                                   : pack_tile(elm, NULL, rows, at, count, packed, tile);
        if (!in_range)
            return false;
    }
    return true;
}

#endif
