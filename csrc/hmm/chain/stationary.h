/* The stationary distribution of a transition matrix, as the start of a sequence. */
#ifndef ELMARK_STATIONARY_H
#define ELMARK_STATIONARY_H

#include "hmm/chain/chain.h"

/* The values that `room` must have below; 0 unless the chain's start is stationary. */
size_t elmark_start_room(const chain *model);

/* The start of a sequence whose first inputs are a valid `row`: N values, which lie in `room`. */
double *elmark_stationary_start(const chain *model, const elmark_matrix *inputs, int64_t row,
                                double *room);

/* Adds to `counts`, which are shaped like the coefficients, the gradient of the log of that start,
 * averaged over the `posterior` of the first state. */
void elmark_count_stationary_start(const chain *model, const elmark_matrix *inputs, int64_t row,
                                   const double *posterior, double *counts, double *room);

#endif
