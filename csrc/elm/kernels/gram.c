#include "elm/gram.h"

#include "elm/kernels/panel.h"
#include "elm/values.h"
#include "runtime/memory.h"
#include "runtime/sizes.h"

enum { BLOCK_ROWS = 384 };

static bool pack(const void *rows, int64_t count, int64_t columns, const double *gains,
                 void *panels, int64_t panel_stride) {
    bool in_range = true;
    for (int64_t first = 0; first < columns; first += PANEL) {
        int64_t width = min64(PANEL, columns - first);
        real *to = (real *)panels + first / PANEL * panel_stride;
        memset(to, 0, (size_t)count * PANEL * sizeof(real));
        for (int64_t row = 0; row < count; row++) {
            const real *from = (const real *)rows + row * columns + first;
            real gain = gains ? (real)gains[row] : 1;
            for (int64_t i = 0; i < width; i++) {
                in_range &= fabs(from[i]) <= (real)largest_value(PRECISION);
                to[row * PANEL + i] = from[i] * gain;
            }
        }
    }
    return in_range;
}

typedef double sum_vec __attribute__((vector_size(sizeof(vec)), aligned(sizeof(double))));
enum { SUM_WIDTH = sizeof(vec) / sizeof(double) };

INLINE sum_vec widened(const real *values) {
    sum_vec wide = {0};
    UNROLL for (int i = 0; i < SUM_WIDTH; i++) wide[i] = values[i];
    return wide;
}

/* For a tile that crosses the diagonal or the edge. */
static void add_clipped(const gram_product *product, const real *values, column_range rows,
                        column_range columns) {
    for (int64_t r = 0; r < rows.count; r++) {
        double *sums = product->sums + (rows.first + r) * product->sums_stride + columns.first;
        int64_t width = columns.count;
        if (product->lower_only)
            width = min64(width, rows.first + r + 1 - columns.first);
        for (int64_t i = 0; i < width; i++)
            sums[i] += product->factor * values[r * PANEL + i];
    }
}

/* The tile takes every register, so it gets a function with nothing else in it. */
static NOINLINE void multiply(int64_t samples, const real *left, const real *right, uintptr_t ahead,
                              real *values) {
    vec tile[ROWS * VECTORS];
    tile_clear(SUM_PRODUCT, ROWS, VECTORS, tile);
    for (int64_t k = 0; k < samples; k++) {
        prefetch_ahead(ahead, k);
        tile_accumulate(SUM_PRODUCT, ROWS, VECTORS, 1, (left_operand){left + k * ROWS, 1, 0},
                        (right_operand){right + k * PANEL, 0}, tile);
    }
    tile_store(ROWS, VECTORS, tile, values, PANEL);
}

INLINE void update_tile(const gram_product *product, const real *left, const real *right,
                        column_range rows, column_range columns, uintptr_t ahead) {
    _Alignas(vec) real values[ROWS * PANEL];
    if (rows.count < ROWS || columns.count < PANEL ||
        (product->lower_only && columns.first + PANEL > rows.first)) {
        multiply(product->samples, left, right, ahead, values);
        add_clipped(product, values, rows, columns);
        return;
    }
    ptrdiff_t stride = product->sums_stride;
    double *sums = product->sums + rows.first * stride + columns.first, factor = product->factor;
    UNROLL for (int r = 0; r < ROWS; r++) {
        UNROLL for (int i = 0; i < PANEL; i += CACHE_LINE / sizeof(double))
            prefetch_to_write(sums + r * stride + i);
        prefetch_to_write(sums + r * stride + PANEL - 1);
    }
    multiply(product->samples, left, right, ahead, values);
    for (int r = 0; r < ROWS; r++)
        UNROLL for (int i = 0; i < PANEL; i += SUM_WIDTH) * (sum_vec *)(sums + r * stride + i) +=
            factor * widened(values + r * PANEL + i);
}

/* Cuts a panel into slices as wide as the tile is high, so that a tile reads whole cache lines. */
static void slice_panel(const real *panel, int64_t samples, real *slices) {
    for (int64_t k = 0; k < samples; k++)
        UNROLL for (int r = 0; r < PANEL; r += ROWS)
            memcpy(slices + r * samples + k * ROWS, panel + k * PANEL + r, ROWS * sizeof(real));
}

/* The left panels stay in the second-level cache while the right ones pass by. */
static void update(const gram_product *product, void *workspace) {
    int64_t samples = product->samples;
    for (int64_t i = 0; i < product->left.count; i++)
        slice_panel((const real *)product->left.data + i * product->panel_stride, samples,
                    (real *)workspace + i * PANEL * samples);
    for (int64_t j = 0; j < product->right.count; j++) {
        const real *right = (const real *)product->right.data + j * product->panel_stride;
        column_range columns = product->right.columns[j];
        uintptr_t ahead = (uintptr_t)(right + product->panel_stride);
        for (int64_t i = 0; i < product->left.count; i++) {
            column_range rows = product->left.columns[i];
            if (product->lower_only && rows.first < columns.first)
                continue;
            for (int64_t r = 0; r < rows.count; r += ROWS) {
                update_tile(product, (real *)workspace + (i * PANEL + r) * samples, right,
                            (column_range){rows.first + r, min64(ROWS, rows.count - r)}, columns,
                            ahead);
                ahead += samples * AHEAD_BYTES;
            }
        }
    }
}

const gram_kernels VARIANT(elmark_gram_kernels) = {PANEL, BLOCK_ROWS, pack, update};
