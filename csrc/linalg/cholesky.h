/* Small symmetric positive-definite matrices, n x n in C order. Only lower triangles are used. */
#ifndef ELMARK_CHOLESKY_H
#define ELMARK_CHOLESKY_H

#include <stdbool.h>
#include <stddef.h>

/* Replaces S by the lower triangular L with L L' = S. Returns false if there is none. */
bool elmark_cholesky(double *matrix, ptrdiff_t n);

/* Replaces S by the lower triangular W with W' W = S^-1, so that W x is white, and gives
 * log det S. Returns false if S is not positive definite. */
bool elmark_whitening(double *matrix, int n, double *log_determinant);

/* The whole of S^-1 = W' W. */
void elmark_inverse_from_whitening(const double *whitening, int n, double *inverse);

#endif
