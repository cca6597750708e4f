#define ACROSS_PIECES 1
#include "hmm/walk/passes.h"

#include "hmm/walk/forgetting.h"
#include "hmm/walk/log_beta.h"

const walk_kernels VARIANT(elmark_walk_across_pieces) = {
    LANES, WIDTH, walk, walk_bytes, time_to_forget, .scale_log_beta = scale_log_beta};
