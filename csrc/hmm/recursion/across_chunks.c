#define ACROSS_PIECES 1
#include "hmm/recursion/passes.h"

#include "hmm/recursion/burn_in.h"
#include "hmm/recursion/log_beta.h"

const walk_kernels VARIANT(elmark_walk_across_pieces) = {
    LANES, WIDTH, walk, walk_bytes, time_to_forget, .scale_log_beta = scale_log_beta};
