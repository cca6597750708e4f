#ifndef ELMARK_MODEL_H
#define ELMARK_MODEL_H

#include "hmm/chain/chain.h"
#include "hmm/emissions/emissions.h"
#include "hmm/recursion/recursion.h"

struct elmark_hmm {
    chain chain;
    emissions *emissions;
    const recursion_kernels *across_chunks, *across_states; /* what the vector lanes hold */
};

#endif
