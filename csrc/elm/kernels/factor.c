#include "elm/factor.h"

#include "elm/kernels/panel.h"
#include "runtime/pool.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

enum { POLL_COLUMNS = 2 * BLOCK_COLUMNS }; /* so a block is never interrupted */
_Static_assert(BLOCK_COLUMNS % PANEL == 0 && PANEL % ROWS == 0, "tiles must fill a block");

/* A short panel repeats its last row. */
static void to_panel(const double *from, int64_t rows, int64_t stride, int64_t columns,
                     double *panel) {
    for (int first = 0; first < PANEL; first += WIDTH) {
        const double *sources[WIDTH];
        UNROLL for (int i = 0; i < WIDTH; i++) sources[i] =
            from + min64(first + i, rows - 1) * stride;
        int64_t j = 0;
        for (; j + WIDTH <= columns; j += WIDTH) {
            vec square[WIDTH];
            UNROLL for (int i = 0; i < WIDTH; i++) square[i] = v_load(sources[i] + j);
            v_transpose(square);
            tile_store(WIDTH, 1, square, panel + j * PANEL + first, PANEL);
        }
        for (; j < columns; j++)
            v_store(panel + j * PANEL + first, v_gather(sources, j));
    }
}

static void from_panel(const double *panel, int64_t rows, int64_t stride, int64_t columns,
                       double *to) {
    for (int64_t first = 0; first < rows; first += WIDTH) {
        int64_t j = 0;
        for (; first + WIDTH <= rows && j + WIDTH <= columns; j += WIDTH) {
            vec square[WIDTH];
            UNROLL for (int i = 0; i < WIDTH; i++) square[i] =
                v_load(panel + (j + i) * PANEL + first);
            v_transpose(square);
            tile_store(WIDTH, 1, square, to + first * stride + j, stride);
        }
        for (; j < columns; j++)
            for (int64_t row = first; row < min64(first + WIDTH, rows); row++)
                to[row * stride + j] = panel[j * PANEL + row];
    }
}

/* Takes from `count` columns of a panel, `first` onwards, what the columns from `known` to before
 * them explain. `factor` has their rows of F. Small products are summed before a large value can
 * round them away. Here and below, `count` and the panel's `vectors` in use are constants. */
INLINE void eliminate(int count, int vectors, left_operand factor, int64_t known, int64_t first,
                      double *panel) {
    vec tile[ROWS * VECTORS];
    tile_clear(SUM_PRODUCT, count, vectors, tile);
    factor.data += known * factor.depth_stride;
    tile_accumulate(SUM_PRODUCT, count, vectors, first - known, factor,
                    (right_operand){panel + known * PANEL, PANEL}, tile);
    double *q = panel + first * PANEL;
    UNROLL for (int r = 0; r < count; r++, q += PANEL) {
        UNROLL for (int v = 0; v < vectors; v++)
            v_store(q + v * WIDTH, v_load(q + v * WIDTH) - tile[r * vectors + v]);
    }
}

INLINE void scale_column(int vectors, double *column, double gain) {
    UNROLL for (int i = 0; i < vectors * WIDTH; i += WIDTH)
        v_store(column + i, v_load(column + i) * gain);
}

INLINE void forward_tile(int count, int vectors, matrix_rows factor, int64_t first, double *panel) {
    const double *row = factor.data + first * factor.stride;
    eliminate(count, vectors, (left_operand){row, factor.stride, 1}, 0, first, panel);
    UNROLL for (int r = 0; r < count; r++, row += factor.stride) {
        eliminate(1, vectors, (left_operand){row + first, 0, 1}, 0, r, panel + first * PANEL);
        scale_column(vectors, panel + (first + r) * PANEL, 1 / row[first + r]);
    }
}

INLINE int sweep_forward(int vectors, matrix_rows factor, int64_t n_panels, double *panels) {
    int64_t j = 0, stride = factor.count * PANEL;
    for (; j + ROWS <= factor.count; j += ROWS) {
        if ((j + ROWS) % POLL_COLUMNS == 0)
            TRY(elmark_poll());
        for (int64_t p = 0; p < n_panels; p++)
            forward_tile(ROWS, vectors, factor, j, panels + p * stride);
    }
    for (; j < factor.count; j++)
        for (int64_t p = 0; p < n_panels; p++)
            forward_tile(1, vectors, factor, j, panels + p * stride);
    return ELMARK_OK;
}

static NOINLINE int forward_panels(matrix_rows factor, int64_t n_panels, double *panels) {
    return sweep_forward(VECTORS, factor, n_panels, panels);
}

/* Takes `count` solved columns, `first` onwards, out of those from `begin` to before them. That
 * reads F by rows, as the forward sweep does. */
INLINE void take_out(int count, int vectors, matrix_rows factor, int64_t begin, int64_t first,
                     double *panel) {
    vec solved[ROWS * VECTORS];
    UNROLL for (int r = 0; r < count; r++) {
        UNROLL for (int v = 0; v < vectors; v++) solved[r * vectors + v] =
            v_load(panel + (first + r) * PANEL + v * WIDTH);
    }
    const double *rows = factor.data + first * factor.stride;
    for (int64_t j = begin; j < first; j++) {
        vec sums[VECTORS] = {0};
        UNROLL for (int r = 0; r < count; r++) {
            vec entry = v_set(rows[r * factor.stride + j]);
            UNROLL for (int v = 0; v < vectors; v++) sums[v] =
                v_fma(entry, solved[r * vectors + v], sums[v]);
        }
        double *q = panel + j * PANEL;
        UNROLL for (int v = 0; v < vectors; v++)
            v_store(q + v * WIDTH, v_load(q + v * WIDTH) - sums[v]);
    }
}

INLINE int sweep_back(int vectors, matrix_rows factor, double *panel) {
    for (int64_t j = factor.count - 1, whole = factor.count / ROWS * ROWS; j >= 0; j--) {
        scale_column(vectors, panel + j * PANEL, 1 / factor.data[j * factor.stride + j]);
        take_out(1, vectors, factor, j < whole ? j / ROWS * ROWS : 0, j, panel);
        if (j < whole && j % ROWS == 0)
            take_out(ROWS, vectors, factor, 0, j, panel);
        if ((j + 1) % POLL_COLUMNS == 0)
            TRY(elmark_poll());
    }
    return ELMARK_OK;
}

static int substitute(sweeps which, matrix_rows factor, const double *h, matrix_rows q,
                      double *panels) {
    int64_t size = factor.count;
    bool is_narrow = q.count <= WIDTH;
    for (int64_t row = 0; row < q.count; row += PANEL)
        to_panel(h + row * q.stride, min64(PANEL, q.count - row), q.stride, size,
                 panels + row * size);
    TRY(is_narrow ? sweep_forward(1, factor, 1, panels)
                  : forward_panels(factor, ceil_div(q.count, PANEL), panels));
    for (int64_t row = 0; row < q.count; row += PANEL) {
        double *panel = panels + row * size;
        if (which == FORWARD_AND_BACK)
            TRY(is_narrow ? sweep_back(1, factor, panel) : sweep_back(VECTORS, factor, panel));
        from_panel(panel, min64(PANEL, q.count - row), q.stride, size, q.data + row * q.stride);
    }
    return ELMARK_OK;
}

/* The columns of a panel from `first` on, which cross the diagonal. Its lanes are their rows of F.
 */
static bool factor_corner(int64_t first, int64_t count, double *panel) {
    for (int64_t tile = 0; tile < count; tile += ROWS) {
        eliminate(ROWS, VECTORS, (left_operand){panel + tile, 1, PANEL}, 0, first + tile, panel);
        for (int64_t lane = tile; lane < min64(tile + ROWS, count); lane++) {
            eliminate(1, VECTORS, (left_operand){panel + lane, 0, PANEL}, first + tile,
                      first + lane, panel);
            double *column = panel + (first + lane) * PANEL;
            if (!(column[lane] > 0))
                return false;
            double pivot = sqrt(column[lane]);
            scale_column(VECTORS, column, 1 / pivot);
            column[lane] = pivot;
            memset(column, 0, lane * sizeof *column);
        }
    }
    return true;
}

static bool factor(matrix_rows square, double *panel) {
    for (int64_t first = 0; first < square.count; first += PANEL) {
        int64_t count = min64(PANEL, square.count - first);
        double *rows = square.data + first * square.stride;
        memset(panel + first * PANEL, 0, PANEL * PANEL * sizeof(double));
        to_panel(rows, count, square.stride, first + count, panel);
        forward_panels((matrix_rows){square.data, first, square.stride}, 1, panel);
        if (!factor_corner(first, count, panel))
            return false;
        from_panel(panel, count, square.stride, first + count, rows);
    }
    return true;
}

const factor_kernels VARIANT(elmark_factor_kernels) = {substitute, factor};
