/* Y += H beta'. Outputs are few, so the lanes run along the neurons and are added up last. */
#ifndef ELMARK_ELM_OUTPUTS_H
#define ELMARK_ELM_OUTPUTS_H

#include "elm/kernels/panel.h"

typedef struct {
    const real *h, *beta;
    int64_t h_stride, beta_stride, neurons, y_stride;
    vec last_weights[VECTORS]; /* of the outputs in hand, for the neurons that fill no vector */
} output_sums;

INLINE void add_output_tile(int rows, int outputs, const output_sums *sums, int64_t row,
                            int64_t output, real *y) {
    const real *h = sums->h + row * sums->h_stride, *beta = sums->beta + output * sums->beta_stride;
    vec tile[ROWS * VECTORS];
    tile_clear(SUM_PRODUCT, rows, outputs, tile);
    int64_t whole = sums->neurons / WIDTH * WIDTH;
    for (int64_t j = 0; j < whole; j += WIDTH) {
        UNROLL for (int r = 0; r < rows; r++) {
            UNROLL for (int c = 0; c < outputs; c++) tile[r * outputs + c] =
                v_fma(v_load(h + r * sums->h_stride + j), v_load(beta + c * sums->beta_stride + j),
                      tile[r * outputs + c]);
        }
    }
    if (whole < sums->neurons) {
        int rest = (int)(sums->neurons - whole);
        vmask is_neuron = v_less(v_iota(), v_set((real)rest));
        UNROLL for (int c = 0; c < outputs; c++) {
            vec weights = sums->last_weights[c];
            UNROLL for (int r = 0; r < rows; r++) tile[r * outputs + c] =
                v_fma(v_select(is_neuron, v_load(h + r * sums->h_stride + whole), v_zero()),
                      weights, tile[r * outputs + c]);
        }
    }
    UNROLL for (int r = 0; r < rows; r++) {
        UNROLL for (int c = 0; c < outputs; c++) y[(row + r) * sums->y_stride + output + c] +=
            v_sum(tile[r * outputs + c]);
    }
}

INLINE void add_output_columns(int outputs, output_sums *sums, int64_t rows, int64_t output,
                               real *y) {
    int rest = (int)(sums->neurons % WIDTH);
    for (int c = 0; c < outputs; c++)
        sums->last_weights[c] = v_load_first(
            sums->beta + (output + c) * sums->beta_stride + sums->neurons - rest, rest, 0);
    int64_t row = 0;
    for (; row + ROWS <= rows; row += ROWS)
        add_output_tile(ROWS, outputs, sums, row, output, y);
    for (; row < rows; row++)
        add_output_tile(1, outputs, sums, row, output, y);
}

static void add_outputs(const void *h, int64_t h_stride, int64_t rows, int64_t neurons,
                        const void *beta, int64_t beta_stride, int64_t outputs, void *y) {
    output_sums sums = {h, beta, h_stride, beta_stride, neurons, outputs};
    int64_t output = 0;
    for (; output + VECTORS <= outputs; output += VECTORS)
        add_output_columns(VECTORS, &sums, rows, output, y);
    for (; output < outputs; output++)
        add_output_columns(1, &sums, rows, output, y);
}

#endif
