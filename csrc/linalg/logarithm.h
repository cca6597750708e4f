#ifndef ELMARK_LOGARITHM_H
#define ELMARK_LOGARITHM_H

#include <stddef.h>

/* logs[i] = log(values[i]) for finite values >= 0, denormals included. The arrays may be the same.
 */
void elmark_logarithms(const double *values, size_t count, double *logs);

typedef struct {
    void (*run)(const void *values, size_t count, void *logs);
} logarithm_kernel;

#endif
