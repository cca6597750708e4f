/* The rank-k update of a triangle. A block of samples is stored as panels, each samples x width,
 * and the same panels serve as both operands. */
#ifndef ELMARK_ELM_GRAM_H
#define ELMARK_ELM_GRAM_H

#include <stdbool.h>

#include "elmark.h"

/* The columns of a matrix that one panel holds. The rest of its width is finite padding. */
typedef struct {
    int64_t first, count;
} column_range;

/* Consecutive panels. */
typedef struct {
    const void *data;
    const column_range *columns;
    int64_t count;
} panel_run;

/* sums[i, j] += factor * left[:, i] . right[:, j] */
typedef struct {
    panel_run left, right;
    int64_t samples, panel_stride;
    bool lower_only;
    double factor, *sums;
    int64_t sums_stride;
} gram_product;

typedef struct {
    int panel_width, block_rows;
    /* Copies dense rows into panels, each row times its gain unless `gains` is NULL. Returns
     * whether all values are in range. */
    bool (*pack)(const void *rows, int64_t count, int64_t columns, const double *gains,
                 void *panels, int64_t panel_stride);
    /* The workspace is as large as the left panels. */
    void (*update)(const gram_product *product, void *workspace);
} gram_kernels;

#endif
