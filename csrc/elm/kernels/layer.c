#include "elm/layer.h"

#include "elm/kernels/activation.h"
#include "elm/kernels/panel.h"
#include "elm/values.h"
#include "linalg/matrix.h"
#include "runtime/sizes.h"

_Static_assert(ROW_UNIT % ROWS == 0, "tiles must not straddle a unit of rows");

/* A difference needs a register, and the full tile may leave none. */
enum { DISTANCE_ROWS = ROWS * VECTORS + VECTORS + 2 > REGISTERS ? ROWS / 2 : ROWS };

/* Bits that order as the magnitudes do, with NaN on top. */
INLINE real_bits magnitude(real x) {
    real_bits bits;
    memcpy(&bits, &x, sizeof bits);
    return bits << 1;
}

/* Returns the largest magnitude. A short tile repeats its last row. */
INLINE real_bits pack_tile(const elmark_elm *elm, const double *scale, const real *x,
                           int64_t height, const packed_inputs *packed, int64_t tile) {
    int64_t inputs = elm->inputs, listed = 0;
    real *values = (real *)packed->values + tile * inputs * ROWS;
    int32_t *offsets = packed->offsets + tile * inputs;
    int32_t *span_end = packed->span_ends + tile * ceil_div(inputs, INPUT_SPAN);
    const real *rows[ROWS];
    UNROLL for (int r = 0; r < ROWS; r++) rows[r] = x + min64(r, height - 1) * inputs;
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

static bool pack(const elmark_elm *elm, const elmark_matrix *x, int64_t first, int64_t count,
                 const packed_inputs *packed, int64_t at) {
    const real *rows = elmark_matrix_rows(x, first, count, elm->origin, PRECISION,
                                          (real *)packed->converted + at * elm->inputs);
    for (int64_t row = 0; row < count; row += ROWS) {
        const real *from = rows + row * elm->inputs;
        int64_t tile = (at + row) / ROWS;
        real_bits largest = elm->scale ? pack_tile(elm, elm->scale, from, count - row, packed, tile)
                                       : pack_tile(elm, NULL, from, count - row, packed, tile);
        if (largest > magnitude((real)largest_value(PRECISION)))
            return false;
    }
    return true;
}

/* One tile's listed inputs of one span, and the weights of a panel. */
typedef struct {
    const real *values, *weights;
    const int32_t *offsets;
    int64_t count;
    uintptr_t ahead;
} tile_span;

/* Goes on from the totals in `h`, or starts them. `kind` and `rows` are constants. */
INLINE void sum_tile(elmark_neuron_kind kind, int rows, tile_span span, bool start, real *h,
                     int64_t h_stride) {
    vec tile[ROWS * VECTORS];
    tile_clear(SUM_PRODUCT, rows, VECTORS, tile);
    if (!start)
        UNROLL for (int r = 0; r < rows; r++) {
            UNROLL for (int v = 0; v < VECTORS; v++) tile[r * VECTORS + v] =
                v_load(h + r * h_stride + v * WIDTH);
        }
    for (int64_t i = 0; i < span.count; i++) {
        const real *x = span.values + i * ROWS, *weights = span.weights + span.offsets[i];
        prefetch_ahead(span.ahead, i);
        if (!is_radial(kind))
            tile_accumulate(SUM_PRODUCT, rows, VECTORS, 1, (left_operand){x, 1, 0},
                            (right_operand){weights, 0}, tile);
        else
            UNROLL for (int r = 0; r < rows; r++) {
                UNROLL for (int v = 0; v < VECTORS; v++) tile[r * VECTORS + v] =
                    distance_step(kind, x[r] - v_load(weights + v * WIDTH), tile[r * VECTORS + v]);
            }
    }
    tile_store(rows, VECTORS, tile, h, h_stride);
}

INLINE void sum_panel(elmark_neuron_kind kind, const elmark_elm *elm, const packed_inputs *packed,
                      int64_t rows, int64_t panel, real *h, int64_t h_stride) {
    int64_t inputs = elm->inputs, spans = ceil_div(inputs, INPUT_SPAN);
    const real *weights = (const real *)elm->weights + panel * inputs * PANEL;
    uintptr_t ahead = (uintptr_t)(weights + inputs * PANEL);
    size_t share = inputs * PANEL * sizeof(real) / (spans * ceil_div(rows, ROWS));
    for (int64_t s = 0; s < spans; s++) {
        for (int64_t tile = 0; tile * ROWS < rows; tile++) {
            const int32_t *ends = packed->span_ends + tile * spans;
            int64_t done = s ? ends[s - 1] : 0, first = tile * inputs + done;
            tile_span span = {(const real *)packed->values + first * ROWS, weights,
                              packed->offsets + first, ends[s] - done, ahead};
            ahead += share;
            real *totals = h + tile * ROWS * h_stride;
            if (is_radial(kind))
                for (int r = 0; r < ROWS; r += DISTANCE_ROWS, span.values += DISTANCE_ROWS)
                    sum_tile(kind, DISTANCE_ROWS, span, s == 0, totals + r * h_stride, h_stride);
            else if (rows - tile * ROWS == 1)
                sum_tile(kind, 1, span, s == 0, totals, h_stride);
            else
                sum_tile(kind, ROWS, span, s == 0, totals, h_stride);
        }
    }
}

INLINE void activate(elmark_neuron_kind kind, const real *biases, int64_t rows, real *h,
                     int64_t h_stride) {
    for (int64_t row = 0; row < rows; row++, h += h_stride)
        activate_row(kind, biases, h);
}

static void project(const elmark_elm *elm, const packed_inputs *packed, int64_t rows, int64_t panel,
                    const double *gains, void *h, int64_t h_stride) {
    elmark_neuron_kind kind = elm->kinds[panel];
    if (kind == ELMARK_RBF_L1)
        sum_panel(ELMARK_RBF_L1, elm, packed, rows, panel, h, h_stride);
    else if (kind == ELMARK_RBF_L2)
        sum_panel(ELMARK_RBF_L2, elm, packed, rows, panel, h, h_stride);
    else if (kind == ELMARK_RBF_LINF)
        sum_panel(ELMARK_RBF_LINF, elm, packed, rows, panel, h, h_stride);
    else
        sum_panel(ELMARK_LIN, elm, packed, rows, panel, h, h_stride);

    const real *biases = (const real *)elm->biases + panel * PANEL;
    if (kind == ELMARK_LIN)
        activate(ELMARK_LIN, biases, rows, h, h_stride);
    else if (kind == ELMARK_SIGM)
        activate(ELMARK_SIGM, biases, rows, h, h_stride);
    else if (kind == ELMARK_TANH)
        activate(ELMARK_TANH, biases, rows, h, h_stride);
    else if (kind == ELMARK_RBF_L2)
        activate(ELMARK_RBF_L2, biases, rows, h, h_stride);
    else
        activate(ELMARK_RBF_L1, biases, rows, h, h_stride);

    for (int64_t row = 0; gains && row < rows; row++) {
        real *values = (real *)h + row * h_stride;
        UNROLL for (int i = 0; i < PANEL; i += WIDTH)
            v_store(values + i, v_load(values + i) * (real)gains[row]);
    }
}

/* Outputs are few, so their lanes run along the neurons and are added up last. */
typedef struct {
    const real *h, *beta;
    int64_t h_stride, beta_stride, neurons, y_stride;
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
    real totals[ROWS * VECTORS];
    UNROLL for (int r = 0; r < rows; r++) {
        UNROLL for (int c = 0; c < outputs; c++) totals[r * outputs + c] =
            v_sum(tile[r * outputs + c]);
    }
    for (int r = 0; r < rows; r++) {
        for (int c = 0; c < outputs; c++) {
            real total = totals[r * outputs + c];
            for (int64_t j = whole; j < sums->neurons; j++)
                total += h[r * sums->h_stride + j] * beta[c * sums->beta_stride + j];
            y[(row + r) * sums->y_stride + output + c] += total;
        }
    }
}

INLINE void add_output_columns(int outputs, const output_sums *sums, int64_t rows, int64_t output,
                               real *y) {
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

extern const gram_kernels VARIANT(elmark_gram_kernels);
const layer_kernels VARIANT(elmark_layer_kernels) = {&VARIANT(elmark_gram_kernels), ROWS, pack,
                                                     project, add_outputs};
