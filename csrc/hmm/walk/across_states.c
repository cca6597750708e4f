#define ACROSS_PIECES 0
#include "hmm/walk/passes.h"

const walk_kernels VARIANT(elmark_walk_across_states) = {LANES, WIDTH, .walk = walk};
