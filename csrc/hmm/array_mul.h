#ifndef ELMARK_ARRAY_MUL_H
#define ELMARK_ARRAY_MUL_H

#include "runtime/pool.h"

/* The arguments of elmark_do_array_mul; the arrays have the kernel's precision. */
typedef struct {
    int size, count;
    const void *previous, *columns, *emission;
    void *best;
    int *best_index;
} array_mul;

typedef struct {
    elmark_task run; /* its context is an array_mul */
} array_mul_kernels;

#endif
