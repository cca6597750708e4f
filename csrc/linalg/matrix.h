/* Reads an elmark_matrix, whatever its element type, strides and alignment. */
#ifndef ELMARK_MATRIX_H
#define ELMARK_MATRIX_H

#include <stdbool.h>
#include <stddef.h>

#include "elmark.h"

/* Checks the description, not the values. `name` is what the message calls the matrix. */
int elmark_matrix_check(const elmark_matrix *matrix, const char *name);

/* Rows [first, first + count) as consecutive values of `precision` (ELMARK_FLOAT64 or
 * ELMARK_FLOAT32). Returns the matrix's own memory if it has that form; otherwise converts into
 * `buffer` and returns that. `origin`, if not NULL, is subtracted from each row before rounding. */
const void *elmark_matrix_rows(const elmark_matrix *matrix, int64_t first, int64_t count,
                               const double *origin, elmark_type precision, void *buffer);

/* Rows [first, first + count) of a one-column matrix as indices below `limit`; NaN becomes `limit`
 * itself. Returns whether there was a NaN, or -1 with `indices` unspecified for any other value. */
int elmark_matrix_indices(const elmark_matrix *matrix, int64_t first, int count, int limit,
                          int *indices);

/* Rows [first, first + count) of the same data. */
elmark_matrix elmark_matrix_slice(const elmark_matrix *matrix, int64_t first, int64_t count);

/* One column of the same data. */
elmark_matrix elmark_matrix_column(const elmark_matrix *matrix, int64_t column);

elmark_matrix elmark_matrix_transposed(const elmark_matrix *matrix);

/* The same data with the order of its rows reversed. */
elmark_matrix elmark_matrix_reversed(const elmark_matrix *matrix);

double elmark_matrix_at(const elmark_matrix *matrix, int64_t row, int64_t column);

static inline size_t elmark_real_bytes(elmark_type precision) {
    return precision == ELMARK_FLOAT32 ? sizeof(float) : sizeof(double);
}

/* The first row, if the rows can be read where they are, `*stride` values apart; otherwise NULL. */
const void *elmark_matrix_in_place(const elmark_matrix *matrix, elmark_type precision,
                                   ptrdiff_t *stride);

/* The bytes from one row to the next, if at least half of them are the row's; otherwise 0. */
ptrdiff_t elmark_matrix_dense_stride(const elmark_matrix *matrix);

#endif
