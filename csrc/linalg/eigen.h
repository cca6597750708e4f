/* Symmetric n x n matrices, stored whole, by their eigenvalues. Call these from a pool task: a
 * large matrix takes long, so they poll. They return a status and set no message. */
#ifndef ELMARK_EIGEN_H
#define ELMARK_EIGEN_H

#include <stddef.h>

#include "elmark_internal.h"

/* Replaces the matrix by the one with the same eigenvectors and the eigenvalues f(value, argument).
 * Its largest entries should be within some orders of magnitude of 1. Memory: n x (n + 3) values.
 */
int elmark_map_eigenvalues(double *matrix, ptrdiff_t n, double (*f)(double, double),
                           double argument);

/* One of the matrices of elmark_pseudo_inverses. */
int elmark_pseudo_inverse(double *matrix, ptrdiff_t n, const double *squares,
                          elmark_type precision);

#endif
