/* Transitions that depend on inputs, one step at a time in plain code. The recursions have their
 * own vectorised form in recursion/varying.h. */
#ifndef ELMARK_INPUTS_H
#define ELMARK_INPUTS_H

#include "hmm/chain/chain.h"

/* Covariates and their coefficients up to this size cannot overflow a logit. */
static inline double largest_covariate(elmark_type precision) {
    return precision == ELMARK_FLOAT64 ? 1e100 : 1e15;
}

/* Checks the transitions of a chain that is not ELMARK_FIXED. */
int elmark_check_varying(const elmark_chain *given, elmark_type precision);

/* Checks that there are inputs if and only if the chain needs them, and their shape. */
int elmark_check_input_shape(const chain *model, const elmark_matrix *inputs, int64_t n_frames);

/* One covariate, less its origin. */
double elmark_covariate(const chain *model, const elmark_matrix *inputs, int64_t row, int column);

/* Checks the values of one row. Only a stationary start reads the first row of a sequence. */
int elmark_check_input(const chain *model, const elmark_matrix *inputs, int64_t row);

/* log P(each next state | state `from`), N values, under a valid row of inputs. */
void elmark_log_step(const chain *model, const elmark_matrix *inputs, int64_t row, int from,
                     double *logs, double *room);
/* The values that its `room` must have. */
size_t elmark_step_room(const chain *model);

#endif
