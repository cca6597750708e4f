/* Turns a graph's log weights into what the recursions take: weights of at most 1, whose rows sum
 * to at most 1. Each group of logarithms is shifted by a whole number, which keeps ties among
 * whole weights exact. The logarithms are kept too, since their exponentials may underflow. */
#ifndef ELMARK_CHAIN_WEIGHTS_H
#define ELMARK_CHAIN_WEIGHTS_H

#include "hmm/chain/chain.h"

/* Checks the log weights of the transitions, and writes their shifted exponentials. */
int elmark_scale_transitions(const elmark_chain *given, double *values, double *shift);

/* Checks and stores the start and the end, and the logarithms of the entries that `self` has. */
int elmark_store_log_weights(chain *self, const elmark_chain *given);

#endif
