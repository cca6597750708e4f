/* The rank-k update of a triangle. A block of samples is stored as panels, each samples x width,
 * and the same panels serve as both operands. */
#ifndef ELMARK_ELM_GRAM_H
#define ELMARK_ELM_GRAM_H

#include <stdbool.h>

#include "elm/rounding.h"

/* The columns of a matrix that one panel holds. The rest of its width is finite padding. */
typedef struct {
    int64_t first, count;
} column_range;

/* Consecutive panels. */
typedef struct {
    const void *data;
    const column_range *columns;
    const elmark_neuron_kind *kinds; /* NULL unless the rounded ones are summed as integers */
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

/* The workspace is as large as the left panels. */
typedef void gram_update(const gram_product *product, void *workspace);

/* Runs one as the body of a task. */
int elmark_run_update(gram_update *kernel, const gram_product *product, int64_t left_bytes);

/* Whether the integer kernel takes left panel i and right panel j, and the other one leaves them.
 */
static inline bool is_integer_pair(const gram_product *product, int64_t i, int64_t j) {
    return product->left.kinds && rounding_of(product->left.kinds[i]).steps &&
           rounding_of(product->right.kinds[j]).steps;
}

enum { WINOGRAD_EXTRA_ROWS = 3 };

/* A faster product of floating-point panels. Each has WINOGRAD_EXTRA_ROWS after the rows that hold
 * its samples, which are a multiple of three. */
typedef struct {
    /* Rescales a panel in place, after which it suits this `update` alone. */
    void (*prepare)(void *panel, int64_t samples, int64_t panel_stride);
    gram_update *update;
} winograd_kernels;

typedef struct {
    int panel_width, block_rows;
    int left_bytes; /* of the panels that a task keeps in the second-level cache */
    /* Copies dense rows into panels, each row times its gain unless `gains` is NULL. Returns
     * whether all values are in range. */
    bool (*pack)(const void *rows, int64_t count, int64_t columns, const double *gains,
                 void *panels, int64_t panel_stride);
    gram_update *update;
    const winograd_kernels *winograd; /* or NULL */
} gram_kernels;

/* Its panels are as wide as the single-precision ones of the same back end. */
typedef struct {
    int depth;  /* samples in a 32-bit lane */
    int blocks; /* of `block_rows`, that a panel may hold */
    /* Puts `count` rows of a rounded panel into an integer one, as rows `at` onwards. That needs a
     * row of lanes more than its samples take. */
    void (*encode)(elmark_neuron_kind kind, const float *h, int64_t count, int64_t at,
                   int32_t *panel, int64_t panel_stride);
    gram_update *update;
} integer_kernels;

#endif
