/* The Gram product by Winograd's inner product (1968), for processors whose vector adders idle
 * beside their multipliers. For two samples of the columns a and b,
 *
 *   a0 b0 + a1 b1 = (a0 - b1)(b0 - a1) + a0 a1 + b0 b1,
 *
 * and the last two terms are summed once for each column. A step takes two samples that way and a
 * third in the usual one: two subtractions and two multiply-adds for three products.
 *
 * A subtraction would drown the weaker column, so all are first scaled to about unit length
 * (Brent 1970). The error of an entry is then a few roundings of |a| |b|, as in a plain sum. */
#include "elm/gram.h"
#include "elm/kernels/panel.h"

#if HAS_WINOGRAD

/* The last rows of a panel's stride. An error in a column's sum of a0 a1 would recur along a whole
 * row of HH and move its eigenvalues, so that sum is held in two parts. */
typedef struct {
    real scale[PANEL], high[PANEL], low[PANEL];
} column_terms;
_Static_assert(sizeof(column_terms) == WINOGRAD_EXTRA_ROWS * PANEL * sizeof(real), "");

enum { STEP_ROWS = 3 };

#define EACH_VECTOR UNROLL for (int v = 0; v < VECTORS; v++)

/* The power of two below sqrt(|a|_1 |a|_inf): that bounds the length, and cannot underflow. It has
 * the sign of the column's sum, so that the differences of smooth columns are small. */
INLINE void find_scales(const real *panel, int64_t samples, real *scales) {
    vec sums[VECTORS] = {0}, sizes[VECTORS] = {0}, largest[VECTORS] = {0};
    for (int64_t row = 0; row < samples; row++)
        EACH_VECTOR {
            vec a = v_load(panel + row * PANEL + v * WIDTH);
            sums[v] += a;
            sizes[v] += v_abs(a);
            largest[v] = v_max(largest[v], v_abs(a));
        }
    EACH_VECTOR {
        vec bound = v_zero();
        UNROLL for (int i = 0; i < WIDTH; i++) bound[i] =
            BY_PRECISION(sqrt, sqrtf)(sizes[v][i]) * BY_PRECISION(sqrt, sqrtf)(largest[v][i]);
        vec power = v_min((vec)((vbits)bound & (vbits)v_set(INFINITY)), v_set(1 / REAL_MIN));
        v_store(scales + v * WIDTH, v_select(v_less(sums[v], v_zero()), -power, power));
    }
}

static void prepare(void *values, int64_t samples, int64_t panel_stride) {
    real *panel = values;
    column_terms *terms = (column_terms *)(panel + panel_stride) - 1;
    find_scales(panel, samples, terms->scale);
    for (; samples % STEP_ROWS; samples++)
        EACH_VECTOR v_store(panel + samples * PANEL + v * WIDTH, v_zero());
    /* A sum lies within 2 of this offset, so its steps and the sum of two high parts are exact. */
    const real offset = 12;
    vec gain[VECTORS], high[VECTORS], low[VECTORS] = {0};
    EACH_VECTOR {
        vec scale = v_load(terms->scale + v * WIDTH);
        gain[v] = 1 / v_select(v_equal(scale, v_zero()), v_set(1), scale);
        high[v] = v_set(offset);
    }
    for (real *row = panel; row < panel + samples * PANEL; row += STEP_ROWS * PANEL)
        EACH_VECTOR {
            vec a[STEP_ROWS];
            UNROLL for (int k = 0; k < STEP_ROWS; k++) {
                a[k] = v_load(row + k * PANEL + v * WIDTH) * gain[v];
                v_store(row + k * PANEL + v * WIDTH, a[k]);
            }
            vec next = v_fma(a[0], a[1], high[v]);
            low[v] += v_fma(a[0], a[1], high[v] - next);
            high[v] = next;
        }
    EACH_VECTOR v_store(terms->high + v * WIDTH, high[v] - offset);
    EACH_VECTOR v_store(terms->low + v * WIDTH, low[v]);
}

typedef real element;
typedef vec accumulator;
enum { HEIGHT = WINOGRAD_ROWS, IS_SLICED = true, DEPTH = 1 };

INLINE element left_element(element x) { return x; }

/* Left to itself, GCC reorders these and copies the accumulators from register to register. */
INLINE vec ordered_fma(vec a, vec b, vec c) {
    __asm__ volatile("vfmadd231p" BY_PRECISION("d", "s") " %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    return c;
}

INLINE void step_row(int vectors, const element *a, const element *b, vec *sums) {
    UNROLL for (int v = 0; v < vectors; v++) sums[v] = ordered_fma(
        a[0] - v_load(b + PANEL + v * WIDTH), v_load(b + v * WIDTH) - a[HEIGHT], sums[v]);
    UNROLL for (int v = 0; v < vectors; v++) sums[v] =
        ordered_fma(v_set(a[2 * HEIGHT]), v_load(b + 2 * PANEL + v * WIDTH), sums[v]);
}

typedef struct {
    double factor;
    const column_terms *left, *right;
} panel_pair;

INLINE bool is_wanted(const gram_product *product, int64_t i, int64_t j) {
    return !is_integer_pair(product, i, j);
}

INLINE const column_terms *terms_of(panel_run run, int64_t panel, int64_t stride) {
    return (const column_terms *)((const real *)run.data + (panel + 1) * stride) - 1;
}

INLINE panel_pair pair_of(const gram_product *product, int64_t i, int64_t j) {
    return (panel_pair){product->factor, terms_of(product->left, i, product->panel_stride),
                        terms_of(product->right, j, product->panel_stride)};
}

INLINE vec start_of(const panel_pair *pair, int64_t row, int v) {
    return pair->left->low[row] + v_load(pair->right->low + v * WIDTH);
}

#include "elm/kernels/triangle.h"

INLINE sum_vec entries_of(const panel_pair *pair, int64_t row, int64_t column, sum_vec totals) {
    totals += (double)pair->left->high[row] + widened(pair->right->high + column);
    return pair->factor * pair->left->scale[row] * totals * widened(pair->right->scale + column);
}

const winograd_kernels VARIANT(elmark_winograd_kernels) = {prepare, update};
#endif
