/* Across states, the transition counts of a large dense matrix are one product: the lattice's
 * filtered messages, transposed, times its ratios. */
#ifndef ELMARK_RECURSION_LATTICE_COUNTS_H
#define ELMARK_RECURSION_LATTICE_COUNTS_H

#include "hmm/recursion/tiles.h"
#include "hmm/recursion/workspace.h"

/* COUNT_ROWS of each of COUNT_STEPS messages stay in the first cache. */
enum { COUNT_ROWS = REGISTERS / 4, COUNT_VECTORS = 3, COUNT_STEPS = 256 };

static bool counts_in_lattice(const workspace *w) {
    return has_strips(&w->ahead) && !w->chain->columns && !w->job->weights;
}

INLINE void add_products(double *sums, vec x, const double *factors) {
    *(doubles *)sums += __builtin_convertvector(x, doubles) * *(const doubles *)factors;
}

/* The last tile of rows overlaps the one before, and adds only those from `next` on. */
INLINE void count_tile(int vectors, const workspace *w, const real *from, const real *to, int steps,
                       ptrdiff_t next, ptrdiff_t column, double *counts) {
    ptrdiff_t n = w->n, first = min64(next, n - COUNT_ROWS);
    vec totals[COUNT_ROWS * COUNT_VECTORS];
    tile_clear(SUM_PRODUCT, COUNT_ROWS, vectors, totals);
    tile_accumulate(SUM_PRODUCT, COUNT_ROWS, vectors, steps,
                    (left_operand){from + first, 1, w->stride},
                    (right_operand){to + column, w->stride}, totals);
    real sums[COUNT_ROWS][COUNT_VECTORS * WIDTH];
    tile_store(COUNT_ROWS, vectors, totals, sums[0], COUNT_VECTORS * WIDTH);
    for (ptrdiff_t i = next - first; i < COUNT_ROWS; i++) {
        const double *factors = w->chain->values + (first + i) * n + column;
        double *row = counts + (first + i) * n + column;
        UNROLL for (int at = 0; at < vectors * WIDTH; at += WIDTH) {
            if (at + WIDTH < vectors * WIDTH || column + at + WIDTH <= n)
                add_products(row + at, v_load(sums[i] + at), factors + at);
            else
                for (ptrdiff_t j = at; j < n - column; j++)
                    row[j] += sums[i][j] * factors[j];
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
        for (ptrdiff_t row = 0; row < w->n; row += COUNT_ROWS) {
            for (ptrdiff_t v = 0, count; v < w->rows; v += count) {
                count = block_size(w->rows - v, COUNT_VECTORS);
#define TILE_OF(size) count_tile(size, w, from, to, steps, row, v *WIDTH, counts)
                WITH_BLOCK_SIZE(count, COUNT_VECTORS, TILE_OF);
            }
        }
    }
}

#endif
