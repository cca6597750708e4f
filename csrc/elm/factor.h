/* Cholesky factors and substitution, in double precision. Rows of a matrix are transposed
 * into the panels of a Gram product, so that lanes run across them. */
#ifndef ELMARK_ELM_FACTOR_H
#define ELMARK_ELM_FACTOR_H

#include <stdbool.h>
#include <stdint.h>

enum { BLOCK_COLUMNS = 240 }; /* that a factorisation eliminates at once */

/* Rows that are `stride` values apart. */
typedef struct {
    double *data;
    int64_t count, stride;
} matrix_rows;

typedef enum { FORWARD, FORWARD_AND_BACK } sweeps; /* for Q F' = H, and for Q F F' = H */

typedef struct {
    /* Writes Q for the lower triangle F of `factor`. H has the shape and stride of Q, and may be
     * the same memory. `panels` is left with Q too, in panels of a row for each of F. */
    int (*substitute)(sweeps which, matrix_rows factor, const double *h, matrix_rows q,
                      double *panels);
    /* Factors a lower triangle of up to BLOCK_COLUMNS in place, with one such panel to work in.
     * Returns whether it is positive definite. */
    bool (*factor)(matrix_rows square, double *panel);
} factor_kernels;

#endif
