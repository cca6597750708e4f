/* Symmetric positive-definite matrices, n x n in C order. Only lower triangles are used. A large
 * matrix takes long, so these poll. They return a status and set no message. */
#ifndef ELMARK_CHOLESKY_H
#define ELMARK_CHOLESKY_H

#include <stddef.h>

/* Replaces S by the lower triangular L with L L' = S. ELMARK_INVALID if there is none. */
int elmark_cholesky(double *matrix, ptrdiff_t n);

/* Replaces S by the lower triangular W with W' W = S^-1, so that W x is white, and gives
 * log det S. ELMARK_INVALID if S is not positive definite. */
int elmark_whitening(double *matrix, int n, double *log_determinant);

/* The whole of S^-1 = W' W. */
int elmark_inverse_from_whitening(const double *whitening, int n, double *inverse);

#endif
