/* The recursion with one chunk in each vector lane. */
#define ACROSS_CHUNKS 1

#include "hmm/recursion/burn_in.h"
#include "hmm/recursion/passes.h"

const recursion_kernels VARIANT(elmark_recursion_across_chunks) = {
    LANES, WIDTH, run_recursion, recursion_bytes, measure_burn_in};
