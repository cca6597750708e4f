/* The Gram product of rounded activations, summed exactly in 32-bit integers.
 *
 * A panel has a row of lanes for every DOT_DEPTH samples. Its last row, at the end of its stride,
 * has the sum of each column's codes, from which a tile makes up for their zeros and DOT_BIAS. */
#include "elm/gram.h"
#include "elm/kernels/panel.h"
#include "elm/rounding.h"
#include "simd/dot.h"

_Static_assert(255LL * 255 * BLOCK_ROWS * INTEGER_BLOCKS < INT32_MAX, "the sums must not overflow");
_Static_assert(BLOCK_ROWS % DOT_DEPTH == 0, "a block must end with a whole lane");

static void encode(elmark_neuron_kind kind, const float *h, int64_t count, int64_t at,
                   int32_t *panel, int64_t panel_stride) {
    rounding grid = rounding_of(kind);
    vint *lanes = (vint *)(panel + at / DOT_DEPTH * PANEL);
    vint *stored_sums = (vint *)(panel + panel_stride - PANEL), sums[VECTORS];
    UNROLL for (int v = 0; v < VECTORS; v++) sums[v] = at ? stored_sums[v] : v_set_int(0);
    for (int64_t row = 0; row < count; row += DOT_DEPTH) {
        UNROLL for (int v = 0; v < VECTORS; v++) {
            vint packed = v_set_int(0);
            UNROLL for (int i = 0; i < DOT_DEPTH; i++) {
                if (row + i >= count)
                    continue;
                vec levels = v_load(h + (row + i) * PANEL + v * WIDTH) * (real)grid.steps;
                vint codes = __builtin_convertvector(levels, vint) - grid.zero;
                sums[v] += codes;
                packed |= v_dot_place(codes, i);
            }
            *lanes++ = packed;
        }
    }
    UNROLL for (int v = 0; v < VECTORS; v++) stored_sums[v] = sums[v];
}

typedef int32_t element;
typedef vint accumulator;
enum { HEIGHT = INTEGER_ROWS, IS_SLICED = true, DEPTH = DOT_DEPTH, STEP_ROWS = 1 };

INLINE element left_element(element x) { return dot_biased(x); }

INLINE void step_row(int vectors, const element *a, const element *b, vint *sums) {
    UNROLL for (int v = 0; v < vectors; v++) sums[v] =
        v_dot(v_set_int(*a), ((const vint *)b)[v], sums[v]);
}

typedef struct {
    double factor;
    int32_t left_zero, right_zero, samples;
    const int32_t *left_sums, *right_sums;
} panel_pair;

INLINE bool is_wanted(const gram_product *product, int64_t i, int64_t j) {
    return is_integer_pair(product, i, j);
}

INLINE panel_pair pair_of(const gram_product *product, int64_t i, int64_t j) {
    rounding left = rounding_of(product->left.kinds[i]),
             right = rounding_of(product->right.kinds[j]);
    return (panel_pair){
        product->factor / (left.steps * right.steps),
        left.zero,
        right.zero,
        (int32_t)product->samples,
        (const int32_t *)product->left.data + (i + 1) * product->panel_stride - PANEL,
        (const int32_t *)product->right.data + (j + 1) * product->panel_stride - PANEL};
}

/* (a + p)(b + q) - (a + DOT_BIAS) b = (p - DOT_BIAS) b + q (a + p), summed over the samples. */
INLINE vint start_of(const panel_pair *pair, int64_t row, int v) {
    return (pair->left_zero - DOT_BIAS) * ((const vint *)pair->right_sums)[v] +
           pair->right_zero * (pair->left_sums[row] + pair->samples * pair->left_zero);
}

#include "elm/kernels/triangle.h"

INLINE sum_vec entries_of(const panel_pair *pair, int64_t row, int64_t column, sum_vec totals) {
    (void)row, (void)column;
    return pair->factor * totals;
}

const integer_kernels VARIANT(elmark_integer_kernels) = {DOT_DEPTH, INTEGER_BLOCKS, encode, update};
