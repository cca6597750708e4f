#ifndef ELMARK_PROBABILITIES_H
#define ELMARK_PROBABILITIES_H

#include <stdint.h>

/* Checks that `count` values are probabilities that sum to 1. The message calls them `name`, and
 * name[row] unless row is -1; `columns` is NULL or gives each value's position. */
int elmark_check_distribution(const double *values, int64_t count, const char *name, int64_t row,
                              const int *columns);

#endif
