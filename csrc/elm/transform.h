/* Makes a layer's inputs from the columns of X; see elmark_input. */
#ifndef ELMARK_ELM_TRANSFORM_H
#define ELMARK_ELM_TRANSFORM_H

#include "elm/layer.h"

int elmark_check_transforms(const elmark_input *transforms, int64_t count, int64_t columns);

/* Writes the inputs of rows [first, first + count) in the layer's precision. `scratch` takes a row
 * of X. Returns whether every value of those rows is finite. */
bool elmark_transform_rows(const elmark_elm *elm, const elmark_matrix *x, int64_t first,
                           int64_t count, double *scratch, void *inputs);

/* Names the first value of X that the layer refuses. Slow: for use after a kernel has met one. */
int elmark_check_samples(const elmark_elm *elm, const elmark_matrix *x);

#endif
