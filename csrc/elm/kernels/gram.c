#include "elm/gram.h"

#include "elm/kernels/panel.h"
#include "elm/values.h"
#include "runtime/sizes.h"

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

typedef real element;
typedef vec accumulator;
enum { HEIGHT = ROWS, IS_SLICED = SLICES, DEPTH = 1, STEP_ROWS = 1 };

INLINE element left_element(element x) { return x; }

INLINE void step_row(int vectors, const element *a, const element *b, vec *sums) {
    UNROLL for (int v = 0; v < vectors; v++) sums[v] =
        v_fma(v_set(*a), v_load(b + v * WIDTH), sums[v]);
}

typedef struct {
    double factor;
} panel_pair;

INLINE bool is_wanted(const gram_product *product, int64_t i, int64_t j) {
    return !is_integer_pair(product, i, j);
}

INLINE panel_pair pair_of(const gram_product *product, int64_t i, int64_t j) {
    (void)i, (void)j;
    return (panel_pair){product->factor};
}

INLINE vec start_of(const panel_pair *pair, int64_t row, int v) {
    (void)pair, (void)row, (void)v;
    return v_zero();
}

#include "elm/kernels/triangle.h"

INLINE sum_vec entries_of(const panel_pair *pair, int64_t row, int64_t column, sum_vec totals) {
    (void)row, (void)column;
    return pair->factor * totals;
}

extern const winograd_kernels VARIANT(elmark_winograd_kernels);
const gram_kernels VARIANT(elmark_gram_kernels) = {PANEL,
                                                   BLOCK_ROWS,
                                                   LEFT_KIB << 10,
                                                   pack,
                                                   update,
#if HAS_WINOGRAD
                                                   &VARIANT(elmark_winograd_kernels)
#endif
};
