#ifndef ELMARK_MODEL_H
#define ELMARK_MODEL_H

#include "hmm/band/band.h"
#include "hmm/band/delay_lines.h"
#include "hmm/chain/chain.h"
#include "hmm/emissions/emissions.h"
#include "hmm/recursion/recursion.h"

struct elmark_hmm {
    chain chain;
    emissions *emissions;
    struct segment_chain *segments;                         /* NULL for geometric durations */
    const recursion_kernels *across_chunks, *across_states; /* what the vector lanes hold */
    const band_kernels *band;
    const delay_line_kernels *delay_lines;
    /* As asked for. The arithmetic has the chain's precision, which may be higher: see mixing.h. */
    elmark_type output_precision;
    log_beta_scaler *scale_log_beta; /* works on outputs */
};

#endif
