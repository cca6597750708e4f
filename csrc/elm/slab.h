/* A call that adds samples to HH and TH, and the consecutive samples that one task takes. */
#ifndef ELMARK_ELM_SLAB_H
#define ELMARK_ELM_SLAB_H

#include "elm/layer.h"
#include "elm/split.h"

enum {
    MAX_SLABS = 32,
    COPY_WORK = 16, /* multiply-adds that take as long as packing a value */
};

typedef struct {
    const gram_kernels *gram;
    const integer_kernels *integers;  /* or NULL */
    const winograd_kernels *winograd; /* or NULL */
    bool is_all_rounded;
    elmark_type precision;
    const elmark_elm *elm; /* NULL if `x` is H itself */
    const elmark_matrix *x, *t;
    const double *weights;
    double factor;
    int64_t neurons, outputs, h_panels, t_panels;
    split slabs, merging;
    elmark_sums total;
    double *slab_sums; /* of each slab after the first: HH, then TH */
} accumulation;

/* Adds the samples from `first` to before `end`. */
int elmark_add_slab(const accumulation *job, int64_t first, int64_t end, elmark_sums sums);

/* The most memory that takes on one thread, for so many samples. */
size_t elmark_slab_bytes(const accumulation *job, int64_t rows);

#endif
