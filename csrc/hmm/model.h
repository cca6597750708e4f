#ifndef ELMARK_MODEL_H
#define ELMARK_MODEL_H

#include "hmm/band/band.h"
#include "hmm/band/delay_lines.h"
#include "hmm/chain/chain.h"
#include "hmm/emissions/emissions.h"
#include "hmm/recursion/recursion.h"
#include "runtime/parts.h"

/* The kernels of ROLE_RECURSION and of ROLE_DURATIONS. */
typedef struct {
    void (*attach)(elmark_hmm *hmm); /* sets its four tables of kernels */
} recursion_part;

struct segment_chain;
typedef struct {
    int (*create)(const elmark_chain *given, const chain *model, struct segment_chain **out);
    int (*check)(const job *work);
    int (*run)(job *work, bool may_be_impossible, int64_t *impossible_frame);
} durations_part;

struct elmark_hmm {
    chain chain;
    emissions *emissions;
    struct segment_chain *segments;                         /* NULL for geometric durations */
    const recursion_kernels *across_chunks, *across_states; /* what the vector lanes hold */
    const band_kernels *band;
    const delay_line_kernels *delay_lines;
    /* As asked for. The arithmetic has the chain's precision, which may be higher: see mixing.h. */
    elmark_type output_precision;
    const durations_part *durations; /* set with `segments` */
    int backend;
};

/* elmark_hmm_create, with the kernels of `parts`. */
int elmark_hmm_assemble(const elmark_chain *given_chain, const elmark_emissions *given_emissions,
                        elmark_type precision, const catalogue *parts, elmark_hmm **out);

#endif
