#include "linalg/logarithm.h"

#include "simd/math.h"

static void run(const void *values, size_t count, void *logs) {
    const real *from = values;
    real *to = logs;
    for (; count >= WIDTH; count -= WIDTH, from += WIDTH, to += WIDTH)
        v_store(to, v_log(v_load(from)));
    v_store_first(to, v_log(v_load_first(from, (int)count, 1)), (int)count);
}

const logarithm_kernel VARIANT(elmark_logarithm_kernel) = {run};
