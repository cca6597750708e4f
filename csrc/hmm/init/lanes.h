/* Baum-Welch for small discrete HMMs, with a model in each lane of a vector. */
#ifndef ELMARK_LANES_H
#define ELMARK_LANES_H

#include "elmark_internal.h"

typedef struct {
    int lanes;
    /* Fits the models from `first` on, as many as there are lanes; see elmark_discrete_paths. */
    int (*fit)(const elmark_discrete_search *task, int first, double *log_probs, uint8_t *paths);
} lane_kernel;

#endif
