#include "linalg/logarithm.h"

#include "simd/math.h"

INLINE vec log_of(vec x) {
    bool is_normal = !v_any(v_less(x, v_set(REAL_MIN))) && !v_any(v_less(v_set(REAL_MAX / 4), x));
    return is_normal ? v_log_normal(x) : v_log(x);
}

static void run(const void *values, size_t count, void *logs) {
    const real *from = values;
    real *to = logs;
    for (; count >= WIDTH; count -= WIDTH, from += WIDTH, to += WIDTH)
        v_store(to, log_of(v_load(from)));
    v_store_first(to, log_of(v_load_first(from, (int)count, 1)), (int)count);
}

const logarithm_kernel VARIANT(elmark_logarithm_kernel) = {run};
