/* Across states, the transition counts of a large dense matrix are one product: the lattice's
 * filtered messages, transposed, times its ratios. */
#ifndef ELMARK_RECURSION_LATTICE_COUNTS_H
#define ELMARK_RECURSION_LATTICE_COUNTS_H

#include "hmm/recursion/tiles.h"
#include "hmm/recursion/workspace.h"

/* COUNT_VECTORS of each of COUNT_STEPS messages stay in the first cache. */
enum { COUNT_ROWS = REGISTERS / 4, COUNT_VECTORS = 3, COUNT_STEPS = 128 };

static bool counts_in_lattice(const workspace *w) {
    return has_strips(&w->ahead) && !w->chain->columns && !w->job->weights;
}

/* The last tile of rows overlaps the one before. */
INLINE void count_columns(int vectors, const workspace *w, const real *from, const real *to,
                          int steps, ptrdiff_t column, double *counts) {
    ptrdiff_t n = w->n;
    for (ptrdiff_t next = 0; next < n; next += COUNT_ROWS) {
        ptrdiff_t first = min64(next, n - COUNT_ROWS);
        vec totals[COUNT_ROWS * COUNT_VECTORS];
        real sums[COUNT_ROWS][COUNT_VECTORS * WIDTH];
        tile_clear(SUM_PRODUCT, COUNT_ROWS, vectors, totals);
        tile_accumulate(SUM_PRODUCT, COUNT_ROWS, vectors, steps,
                        (left_operand){from + first, 1, w->stride},
                        (right_operand){to + column, w->stride}, totals);
        tile_store(COUNT_ROWS, vectors, totals, sums[0], COUNT_VECTORS * WIDTH);
        for (ptrdiff_t i = next; i < first + COUNT_ROWS; i++) {
            const double *restrict factors = w->chain->values + i * n + column;
            double *restrict row = counts + i * n + column;
            if (column + vectors * WIDTH <= n)
                for (int j = 0; j < vectors * WIDTH; j++)
                    row[j] += sums[i - first][j] * factors[j];
            else
                for (ptrdiff_t j = 0; j < n - column; j++)
                    row[j] += sums[i - first][j] * factors[j];
        }
    }
}

static void count_in_lattice(const workspace *w, const tile *t, double *counts) {
    bool forward = w->job->way == FORWARD;
    int s, end;
    owned_steps(w, t, 0, &s, &end);
    for (int steps; s < end; s += steps) {
        steps = (int)block_size(end - s, COUNT_STEPS);
        const real *from = (forward ? t->filtered : t->predicted) + s * w->stride,
                   *to = (forward ? t->predicted : t->filtered) + s * w->stride;
        for (ptrdiff_t v = 0, count; v < w->rows; v += count) {
            count = block_size(w->rows - v, COUNT_VECTORS);
#define COLUMNS_OF(size) count_columns(size, w, from, to, steps, v *WIDTH, counts)
            WITH_BLOCK_SIZE(count, COUNT_VECTORS, COLUMNS_OF);
        }
    }
}

#endif
