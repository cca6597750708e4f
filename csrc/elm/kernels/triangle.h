/* The loops of a Gram product, for floating-point and integer panels alike. The includer defines:
 *
 *   element, accumulator    a value of a panel, and a vector of their sums
 *   HEIGHT, IS_SLICED       the rows of a tile, and whether its left operand is a copy
 *   left_element(x)         what that copy holds
 *   DEPTH, STEP_ROWS        the samples in an element, and the rows of a panel that a step takes
 *   step_row(n, a, b, c)    adds a step's products of column `a` and n vectors `b` to `c`
 *   panel_pair              what start_of and entries_of need
 *   is_wanted, pair_of      of left panel i and right panel j
 *   start_of(pair, row, v)  the value from which an accumulator starts
 *
 * and after this file, entries_of: what some lanes of an accumulator add to the sums.
 */
#include "runtime/memory.h"
#include "runtime/sizes.h"

enum { LEFT_STRIDE = IS_SLICED ? (int)HEIGHT : (int)PANEL };

enum { LEFT_LEAD = 10 * PANEL * sizeof(element) }; /* the processor misses so long a stride */

typedef accumulator unaligned_accumulator __attribute__((aligned(sizeof(element))));
typedef double sum_vec __attribute__((vector_size(sizeof(vec)), aligned(sizeof(double))));
enum { SUM_WIDTH = sizeof(vec) / sizeof(double) };

typedef struct {
    const element *left, *right;
    int64_t steps, sums_stride;
    double *sums;
    uintptr_t ahead;
} tile_operands;

/* The rows of the sums are fetched one at a time: a burst of prefetches would stall or be lost. */
INLINE void multiply_vectors(int rows, int vectors, const tile_operands *of, element *values) {
    unaligned_accumulator *stored = (unaligned_accumulator *)values;
    accumulator tile[HEIGHT * VECTORS];
    UNROLL for (int r = 0; r < rows; r++) {
        UNROLL for (int v = 0; v < vectors; v++) tile[r * VECTORS + v] = stored[r * VECTORS + v];
    }
    const element *left = of->left, *right = of->right;
    uintptr_t ahead = of->ahead;
    for (int64_t k = 0, row = 0; row < rows; row++) {
        uintptr_t sums = (uintptr_t)of->sums + row * of->sums_stride * sizeof(double);
        UNROLL for (size_t i = 0; i < vectors * WIDTH * sizeof(double); i += CACHE_LINE)
            prefetch_to_write((void *)(sums + i));
        prefetch_to_write((void *)(sums + vectors * WIDTH * sizeof(double) - 1));
        for (int64_t end = row < rows - 1 ? k + of->steps / (rows + 1) : of->steps; k < end;
             k++, left += STEP_ROWS * LEFT_STRIDE, right += STEP_ROWS * PANEL) {
            prefetch_ahead(ahead, k * STEP_ROWS);
            if (!IS_SLICED)
                __builtin_prefetch((const void *)((uintptr_t)left + LEFT_LEAD));
            UNROLL for (int r = 0; r < rows; r++)
                step_row(vectors, left + r, right, tile + r * VECTORS);
        }
    }
    UNROLL for (int r = 0; r < rows; r++) {
        UNROLL for (int v = 0; v < vectors; v++) stored[r * VECTORS + v] = tile[r * VECTORS + v];
    }
}

INLINE void multiply_rows(int rows, int64_t columns, const tile_operands *of, element *values) {
    if (columns > 2 * WIDTH)
        multiply_vectors(rows, VECTORS, of, values);
    else if (columns > WIDTH)
        multiply_vectors(rows, 2, of, values);
    else
        multiply_vectors(rows, 1, of, values);
}

/* The tile takes every register, so it gets a function with nothing else in it. One of half the
 * height is for the last neurons, and for few outputs. */
static NOINLINE void multiply(int64_t rows, int64_t columns, const tile_operands *of,
                              element *values) {
    if (rows > HEIGHT / 2)
        multiply_rows(HEIGHT, columns, of, values);
    else
        multiply_rows(HEIGHT / 2, columns, of, values);
}

INLINE sum_vec widened(const element *values) {
    sum_vec wide = {0};
    UNROLL for (int lane = 0; lane < SUM_WIDTH; lane++) wide[lane] = values[lane];
    return wide;
}

INLINE sum_vec entries_of(const panel_pair *pair, int64_t row, int64_t column, sum_vec totals);

INLINE void add_row(const panel_pair *pair, int64_t row, const element *values, int64_t count,
                    double *sums) {
    int64_t i = 0;
    for (; i + SUM_WIDTH <= count; i += SUM_WIDTH)
        *(sum_vec *)(sums + i) += entries_of(pair, row, i, widened(values + i));
    if (i < count) {
        sum_vec last = entries_of(pair, row, i, widened(values + i));
        for (int lane = 0; i + lane < count; lane++)
            sums[i + lane] += last[lane];
    }
}

/* Row r of the tile has `reach + r` columns up to the diagonal. */
INLINE void update_tile(const tile_operands *of, const panel_pair *pair, int64_t first_row,
                        int64_t rows, int64_t columns, int64_t reach) {
    _Alignas(vec) element values[HEIGHT * PANEL];
    UNROLL for (int r = 0; r < HEIGHT; r++) {
        UNROLL for (int v = 0; v < VECTORS; v++)((unaligned_accumulator *)values)[r * VECTORS + v] =
            start_of(pair, first_row + r, v);
    }
    multiply(rows, min64(columns, reach + rows - 1), of, values);
    for (int64_t r = 0; r < rows; r++)
        add_row(pair, first_row + r, values + r * PANEL, min64(columns, reach + r),
                of->sums + r * of->sums_stride);
}

/* Cuts a panel into slices as wide as the tile is high. */
static void slice_panel(const element *restrict panel, int64_t length, element *restrict slices) {
    for (int64_t k = 0; k < length; k++)
        UNROLL for (int r = 0; r < PANEL; r += HEIGHT) {
            element slice[HEIGHT];
            UNROLL for (int i = 0; i < HEIGHT; i++) slice[i] =
                left_element(panel[k * PANEL + r + i]);
            memcpy(slices + r * length + k * HEIGHT, slice, sizeof slice);
        }
}

static bool is_due(const gram_product *product, int64_t i, int64_t j) {
    return is_wanted(product, i, j) &&
           !(product->lower_only &&
             product->left.columns[i].first < product->right.columns[j].first);
}

/* The left panels stay in the second-level cache while the right ones pass by. */
static void update(const gram_product *product, void *workspace) {
    int64_t steps = ceil_div(product->samples, DEPTH * STEP_ROWS), length = steps * STEP_ROWS;
    int64_t stride = product->panel_stride;
    const element *panels = product->left.data;
    element *slices = workspace;
    for (int64_t i = 0; IS_SLICED && i < product->left.count; i++)
        for (int64_t j = 0; j < product->right.count; j++)
            if (is_due(product, i, j)) {
                slice_panel(panels + i * stride, length, slices + i * PANEL * length);
                break;
            }
    tile_operands of = {.steps = steps, .sums_stride = product->sums_stride};
    for (int64_t j = 0; j < product->right.count; j++) {
        column_range columns = product->right.columns[j];
        of.right = (const element *)product->right.data + j * stride;
        of.ahead = (uintptr_t)(of.right + stride);
        for (int64_t i = 0; i < product->left.count; i++) {
            if (!is_due(product, i, j))
                continue;
            column_range rows = product->left.columns[i];
            panel_pair pair = pair_of(product, i, j);
            for (int64_t r = 0; r < rows.count; r += HEIGHT, of.ahead += length * AHEAD_BYTES) {
                of.left = IS_SLICED ? slices + (i * PANEL + r) * length : panels + i * stride + r;
                of.sums = product->sums + (rows.first + r) * of.sums_stride + columns.first;
                update_tile(&of, &pair, r, min64(HEIGHT, rows.count - r), columns.count,
                            product->lower_only ? rows.first + r + 1 - columns.first : PANEL);
            }
        }
    }
}
