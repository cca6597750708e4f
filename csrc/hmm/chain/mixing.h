/* Whether a chain forgets rounding errors.
 *
 * Where frames say little, each step adds its rounding error to the message, and only mixing takes
 * it out again. So the error is about the unit roundoff times the mixing time, and a slow chain
 * needs double precision. */
#ifndef ELMARK_MIXING_H
#define ELMARK_MIXING_H

#include "hmm/chain/chain.h"

/* 1 if, without its rare transitions, each matrix of the chain has one closed class, and that is
 * aperiodic. Otherwise 0, or a negative bare status. Takes time linear in the entries. Logistic
 * transitions have no matrix until the inputs come, and give 1. */
int elmark_chain_mixes_fast(const chain *model);

#endif
