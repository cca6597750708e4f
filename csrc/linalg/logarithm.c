#include "linalg/logarithm.h"

#include "runtime/dispatch.h"

ELMARK_DISPATCH(logarithm_kernel, elmark_logarithm_kernel)

void elmark_logarithms(const double *values, size_t count, double *logs) {
    elmark_logarithm_kernel(ELMARK_FLOAT64)->run(values, count, logs);
}
