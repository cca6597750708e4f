/* The projection: sums over the inputs, a tile at a time, and then the activation of the panel. */
#include "elm/layer.h"

#include "elm/kernels/activation.h"
#include "elm/kernels/inputs.h"
#include "elm/kernels/outputs.h"

/* A difference needs a register, and the full tile may leave none. */
enum { DISTANCE_ROWS = ROWS * VECTORS + VECTORS + 2 > REGISTERS ? ROWS / 2 : ROWS };

/* One tile's listed inputs of one span, and the weights of a panel. */
typedef struct {
    const real *values, *weights;
    const int32_t *offsets, *order;
    int64_t count;
    uintptr_t ahead;
} tile_span;

/* Goes on from the totals in `h`, or starts them. `kind`, `rows` and `vectors` are constants, and
 * the rest of the panel's width gets zeros. */
INLINE void sum_tile(elmark_neuron_kind kind, int rows, int vectors, tile_span span, bool start,
                     real *h, int64_t h_stride) {
    vec tile[ROWS * VECTORS];
    tile_clear(SUM_PRODUCT, rows, vectors, tile);
    if (!start)
        UNROLL for (int r = 0; r < rows; r++) {
            UNROLL for (int v = 0; v < vectors; v++) tile[r * vectors + v] =
                v_load(h + span.order[r] * h_stride + v * WIDTH);
        }
    for (int64_t i = 0; i < span.count; i++) {
        const real *x = span.values + i * ROWS, *weights = span.weights + span.offsets[i];
        prefetch_ahead(span.ahead, i);
        if (!is_radial(kind))
            tile_accumulate(SUM_PRODUCT, rows, vectors, 1, (left_operand){x, 1, 0},
                            (right_operand){weights, 0}, tile);
        else
            UNROLL for (int r = 0; r < rows; r++) {
                UNROLL for (int v = 0; v < vectors; v++) tile[r * vectors + v] =
                    distance_step(kind, x[r] - v_load(weights + v * WIDTH), tile[r * vectors + v]);
            }
    }
    UNROLL for (int r = 0; r < rows; r++) {
        UNROLL for (int v = 0; v < VECTORS; v++)
            v_store(h + span.order[r] * h_stride + v * WIDTH,
                    v < vectors ? tile[r * vectors + v] : v_zero());
    }
}

INLINE void sum_panel(elmark_neuron_kind kind, int vectors, const elmark_elm *elm,
                      const packed_inputs *packed, int64_t rows, int64_t panel, real *h,
                      int64_t h_stride) {
    int64_t inputs = elm->inputs, spans = ceil_div(inputs, INPUT_SPAN);
    const real *weights = (const real *)elm->weights + panel * inputs * PANEL;
    uintptr_t ahead = (uintptr_t)(weights + inputs * PANEL);
    size_t share = inputs * PANEL * sizeof(real) / (spans * ceil_div(rows, ROWS));
    for (int64_t s = 0; s < spans; s++) {
        for (int64_t tile = 0; tile * ROWS < rows; tile++) {
            const int32_t *ends = packed->span_ends + tile * spans;
            int64_t done = s ? ends[s - 1] : 0, first = tile * inputs + done;
            tile_span span = {(const real *)packed->values + first * ROWS,
                              weights,
                              packed->offsets + first,
                              packed->order + tile * ROWS,
                              ends[s] - done,
                              ahead};
            ahead += share;
            if (is_radial(kind))
                for (int r = 0; r < ROWS; r += DISTANCE_ROWS) {
                    sum_tile(kind, DISTANCE_ROWS, vectors, span, s == 0, h, h_stride);
                    span.values += DISTANCE_ROWS;
                    span.order += DISTANCE_ROWS;
                }
            else if (rows - tile * ROWS == 1)
                sum_tile(kind, 1, vectors, span, s == 0, h, h_stride);
            else
                sum_tile(kind, ROWS, vectors, span, s == 0, h, h_stride);
        }
    }
}

INLINE void activate(elmark_neuron_kind kind, const real *biases, int64_t rows, int64_t columns,
                     real *h, int64_t h_stride) {
    for (; rows >= LOCKSTEP_ROWS; rows -= LOCKSTEP_ROWS, h += LOCKSTEP_ROWS * h_stride)
        for (int64_t i = 0; i < columns; i += WIDTH)
            activate_rows(kind, LOCKSTEP_ROWS, v_load(biases + i), h + i, h_stride);
    for (; rows > 0; rows--, h += h_stride)
        for (int64_t i = 0; i < columns; i += WIDTH)
            activate_rows(kind, 1, v_load(biases + i), h + i, h_stride);
}

/* To the nearest step, and ties to even. The top of the range has no code, and gets the last. */
static void round_panel(rounding grid, int64_t rows, real *h, int64_t h_stride) {
    real magic = (real)BY_PRECISION(0x1.8p52, 0x1.8p23) / (real)grid.steps;
    vec highest = v_set((real)(INT8_MAX + grid.zero) / (real)grid.steps);
    for (int64_t row = 0; row < rows; row++, h += h_stride)
        UNROLL for (int i = 0; i < PANEL; i += WIDTH)
            v_store(h + i, v_min(v_load(h + i) + magic - magic, highest));
}

static void project(const elmark_elm *elm, const packed_inputs *packed, int64_t rows, int64_t panel,
                    const double *gains, void *h, int64_t h_stride) {
    elmark_neuron_kind kind = elm->kinds[panel];
    int64_t columns = elm->columns[panel].count;
    if (kind == ELMARK_RBF_L1)
        sum_panel(ELMARK_RBF_L1, VECTORS, elm, packed, rows, panel, h, h_stride);
    else if (kind == ELMARK_RBF_L2)
        sum_panel(ELMARK_RBF_L2, VECTORS, elm, packed, rows, panel, h, h_stride);
    else if (kind == ELMARK_RBF_LINF)
        sum_panel(ELMARK_RBF_LINF, VECTORS, elm, packed, rows, panel, h, h_stride);
    else if (columns > 2 * WIDTH || ELMARK_SMALL)
        sum_panel(ELMARK_LIN, VECTORS, elm, packed, rows, panel, h, h_stride);
    else if (columns > WIDTH)
        sum_panel(ELMARK_LIN, 2, elm, packed, rows, panel, h, h_stride);
    else
        sum_panel(ELMARK_LIN, 1, elm, packed, rows, panel, h, h_stride);

    const real *biases = (const real *)elm->biases + panel * PANEL;
    if (kind == ELMARK_LIN)
        activate(ELMARK_LIN, biases, rows, columns, h, h_stride);
    else if (kind == ELMARK_RELU)
        activate(ELMARK_RELU, biases, rows, columns, h, h_stride);
    else if (kind == ELMARK_SIGM)
        activate(ELMARK_SIGM, biases, rows, columns, h, h_stride);
    else if (kind == ELMARK_TANH)
        activate(ELMARK_TANH, biases, rows, columns, h, h_stride);
    else if (kind == ELMARK_RBF_L2)
        activate(ELMARK_RBF_L2, biases, rows, columns, h, h_stride);
    else
        activate(ELMARK_RBF_L1, biases, rows, columns, h, h_stride);
    if (elm->rounds && rounding_of(kind).steps)
        round_panel(rounding_of(kind), rows, h, h_stride);

    for (int64_t row = 0; gains && row < rows; row++) {
        real *values = (real *)h + row * h_stride;
        UNROLL for (int i = 0; i < PANEL; i += WIDTH)
            v_store(values + i, v_load(values + i) * (real)gains[row]);
    }
}

extern const gram_kernels VARIANT(elmark_gram_kernels);
const layer_kernels VARIANT(elmark_layer_kernels) = {&VARIANT(elmark_gram_kernels), ROWS,
                                                     pack_inputs, project, add_outputs};
