/* How a layer of ELMARK_INT8 rounds an activation: to (code + zero) / steps, for a signed 8-bit
 * code. The steps are powers of two, so that sums of products are exact in a double too. */
#ifndef ELMARK_ELM_ROUNDING_H
#define ELMARK_ELM_ROUNDING_H

#include "elmark.h"

typedef struct {
    int steps, zero; /* no steps for a neuron that is not rounded */
} rounding;

/* Radial neurons are bounded too, but with many inputs all their values may lie below one step. */
static inline rounding rounding_of(elmark_neuron_kind kind) {
    return kind == ELMARK_SIGM ? (rounding){256, 128}
                               : (rounding){kind == ELMARK_TANH ? 128 : 0, 0};
}

#endif
