/* Panels: one frame in each lane of a pair of vectors, so that all arithmetic is lane by lane and
 * no number of states or features wastes any of a vector. */
#ifndef ELMARK_PANEL_H
#define ELMARK_PANEL_H

#include "hmm/emissions/emissions.h"
#include "linalg/matrix.h"
#include "linalg/microkernel.h"
#include "runtime/sizes.h"

#define PRECISION BY_PRECISION(ELMARK_FLOAT64, ELMARK_FLOAT32)
enum { PANEL_LANES = TILE_COLUMNS, PANEL_ROW_BYTES = PANEL_LANES * sizeof(real) };
_Static_assert((int)PANEL_LANES <= (int)MAX_LANES, "lane masks are 32 bits wide");

/* Runs its body for each vector of a panel row; `at` is the vector's offset in the row. */
#define EACH_HALF(at) UNROLL for (int at = 0; at < PANEL_LANES; at += WIDTH)

INLINE real *panel_row(panel p, ptrdiff_t step, ptrdiff_t row) {
    return (real *)p.data + step * p.stride + row * PANEL_LANES;
}

/* The stride of a panel with so many rows: tight, unless its steps would share few cache sets. */
INLINE ptrdiff_t panel_stride(ptrdiff_t rows) {
    return (rows % 16 ? rows : rows + 1) * PANEL_LANES;
}

/* rows[k][lane] = runs[lane][offset + k], for k < count. */
INLINE void interleave(real *rows, const real *const *runs, ptrdiff_t offset, ptrdiff_t count) {
    if (count < WIDTH) {
        for (ptrdiff_t k = 0; k < count; k++)
            EACH_HALF(at) v_store(rows + k * PANEL_LANES + at, v_gather(runs + at, offset + k));
        return;
    }
    EACH_HALF(at) {
        for (ptrdiff_t next = 0; next < count; next += WIDTH) {
            ptrdiff_t k = min64(next, count - WIDTH); /* the last square overlaps the one before */
            vec square[WIDTH];
            UNROLL for (int i = 0; i < WIDTH; i++) square[i] =
                v_held(v_load(runs[at + i] + offset + k));
            v_transpose(square);
            UNROLL for (int i = 0; i < WIDTH; i++)
                v_store(rows + (k + i) * PANEL_LANES + at, square[i]);
        }
    }
}

/* The inverse of interleave. */
INLINE void deinterleave(real *const *runs, ptrdiff_t offset, const real *rows, ptrdiff_t count) {
    if (count < WIDTH) {
        for (ptrdiff_t k = 0; k < count; k++)
            UNROLL for (int lane = 0; lane < PANEL_LANES; lane++) runs[lane][offset + k] =
                rows[k * PANEL_LANES + lane];
        return;
    }
    EACH_HALF(at) {
        for (ptrdiff_t next = 0; next < count; next += WIDTH) {
            ptrdiff_t k = min64(next, count - WIDTH);
            vec square[WIDTH];
            UNROLL for (int i = 0; i < WIDTH; i++) square[i] =
                v_held(v_load(rows + (k + i) * PANEL_LANES + at));
            v_transpose(square);
            UNROLL for (int i = 0; i < WIDTH; i++) v_store(runs[at + i] + offset + k, square[i]);
        }
    }
}

/* Each lane's frames in ordinary memory: `columns` values per step, the steps `stride` apart. */
typedef struct {
    real *lanes[PANEL_LANES];
    ptrdiff_t stride, columns;
} lane_runs;

#define panel_exp VARIANT(elmark_panel_exp)
#define panel_log VARIANT(elmark_panel_log)
#define panel_subtract_highest VARIANT(elmark_panel_subtract_highest)
#define panel_relative VARIANT(elmark_panel_relative)
#define panel_gather VARIANT(elmark_panel_gather)
#define panel_scatter VARIANT(elmark_panel_scatter)
#define panel_read VARIANT(elmark_panel_read)
#define panel_dots VARIANT(elmark_panel_dots)

/* The exponentials of `rows` consecutive rows, as v_exps gives them. `out` may be `values`. */
void panel_exp(const real *values, ptrdiff_t rows, real *out);
/* The same for logarithms, as v_log_normal gives them. */
void panel_log(const real *values, ptrdiff_t rows, real *out);
/* Takes from each of so many groups of `size` consecutive rows its highest, which is at least
 * -REAL_MAX and goes to a row of `highest` unless that is NULL. */
void panel_subtract_highest(real *values, ptrdiff_t groups, ptrdiff_t size, real *highest);

/* Logarithms of many rows are shifted only where their highest is below this. */
enum { SHIFTED_BELOW = -8 };

/* Moves each frame's highest log-likelihood into `shifts`, and with `exponentiate` turns the rest
 * into likelihoods. Returns false for NaN or +inf. */
bool panel_relative(panel logs, ptrdiff_t rows, int steps, panel shifts, bool exponentiate);

void panel_gather(panel to, const lane_runs *from, int steps);
void panel_scatter(const lane_runs *to, panel from, int steps);

/* Loads a block's frames, less `origin` unless that is NULL. `buffer` is as large as `out`. */
void panel_read(const frame_block *block, const double *origin, panel out, real *buffer);

/* out[i * right_rows + j] += the sum over all frames of left[i] * right[j], times the same entry of
 * `factors` unless that is NULL. With `lower`, entries above the diagonal are unspecified. */
typedef struct {
    panel left, right;
    int left_rows, right_rows, steps;
    bool lower;
    const double *factors;
} dot_products;
void panel_dots(const dot_products *products, double *out);

typedef double doubles
    __attribute__((vector_size(WIDTH * sizeof(double)), aligned(sizeof(double))));

INLINE void add_to_doubles(double *sums, vec x) {
    *(doubles *)sums += __builtin_convertvector(x, doubles);
}

/* Each lane's sum of so many consecutive rows, as TILE_VECTORS vectors. */
INLINE void sum_rows(const real *values, ptrdiff_t rows, vec *total) {
    EACH_HALF(at) total[at / WIDTH] = v_zero();
    for (ptrdiff_t k = 0; k < rows * PANEL_LANES; k += PANEL_LANES)
        EACH_HALF(at) total[at / WIDTH] += v_load(values + k + at);
}

INLINE void divide_rows(real *values, ptrdiff_t rows, const vec *total) {
    vec factor[] = {1 / total[0], 1 / total[1]};
    for (ptrdiff_t k = 0; k < rows * PANEL_LANES; k += PANEL_LANES) {
        EACH_HALF(at) v_store(values + k + at, v_load(values + k + at) * factor[at / WIDTH]);
    }
}

/* The sum of one row over all frames. */
INLINE real panel_sum(panel p, ptrdiff_t row, int steps) {
    vec sums[TILE_VECTORS] = {0};
    for (int s = 0; s < steps; s++)
        EACH_HALF(at) sums[at / WIDTH] += v_load(panel_row(p, s, row) + at);
    return v_sum(sums[0] + sums[1]);
}

#endif
