#include "hmm/array_mul.h"

#include "elmark.h"
#include "simd/simd.h"

enum { CHAINS = 4 }; /* independent running maxima, to hide the latency of each */

/* Values first, position second: the search for the position stops early and needs no blends. */
static real largest_product(const real *a, const real *b, int size) {
    vec best[CHAINS], poison = v_zero(); /* NaN once any product is NaN or infinite */
    UNROLL for (int c = 0; c < CHAINS; c++) best[c] = v_set(-INFINITY);
    int i = 0;
    for (; size - i >= CHAINS * WIDTH; i += CHAINS * WIDTH) {
        vec round_poison = v_zero();
        UNROLL for (int c = 0; c < CHAINS; c++) {
            vec product = v_load(a + i + c * WIDTH) * v_load(b + i + c * WIDTH);
            best[c] = v_max(best[c], product);
            round_poison = v_fma(product, v_zero(), round_poison);
        }
        poison += round_poison;
    }
    UNROLL for (int c = 1; c < CHAINS; c++) best[0] = v_max(best[0], best[c]);
    real largest = v_across_max(best[0])[0], tail_poison = v_sum(poison);
    for (; i < size; i++) {
        real product = a[i] * b[i];
        largest = product > largest ? product : largest;
        tail_poison += product * 0;
    }
    return isnan(tail_poison) ? NAN : largest;
}

static int first_product_equal_to(real value, const real *a, const real *b, int size) {
    int i = 0;
    while (size - i >= WIDTH && !v_any(v_equal(v_load(a + i) * v_load(b + i), v_set(value))))
        i += WIDTH;
    while (i < size && a[i] * b[i] != value)
        i++;
    return i < size ? i : -1;
}

static int run(void *context, int64_t index) {
    (void)index;
    const array_mul *task = context;
    for (int c = 0; c < task->count; c++) {
        const real *column = (const real *)task->columns + (ptrdiff_t)c * task->size;
        real largest = largest_product(task->previous, column, task->size);
        task->best_index[c] = first_product_equal_to(largest, task->previous, column, task->size);
        ((real *)task->best)[c] = ((const real *)task->emission)[c] * largest;
    }
    return ELMARK_OK;
}

const array_mul_kernels VARIANT(elmark_array_mul_kernels) = {run};
