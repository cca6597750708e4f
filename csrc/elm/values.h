/* The range of values that a layer takes, and the messages for those outside it. */
#ifndef ELMARK_ELM_VALUES_H
#define ELMARK_ELM_VALUES_H

#include "elmark.h"

/* A sum of 10^7 products of two such values is finite. */
static inline double largest_value(elmark_type precision) {
    return precision == ELMARK_FLOAT32 ? 1e15 : 1e150;
}

int elmark_check_precision(elmark_type precision);

/* Names the first value that is out of range once shifted and scaled; those two may be NULL. Slow:
 * kernels notice such values as they pack them, and this finds the position afterwards. */
int elmark_check_values(const elmark_matrix *matrix, const char *name, elmark_type precision,
                        const double *origin, const double *scale);

#endif
