/* Fixed-lag Viterbi decoding: the best path to each new frame decides the one `lag` frames back. */
#ifndef ELMARK_FIXED_LAG_H
#define ELMARK_FIXED_LAG_H

#include "hmm/recursion/lattice.h"

/* Rings over the last lag + 1 frames: their scores, their inputs, and the best path to the newest.
 */
typedef struct {
    const chain *model;
    log_transitions into;
    int64_t lag;
    char *scores;
    size_t row_bytes; /* a multiple of CACHE_LINE */
    elmark_matrix inputs;
    int *path;
    double *options; /* elmark_options_room */
} recent_frames;

static inline int64_t emitter_in_slot(const recent_frames *self, int64_t slot) {
    const int *emitter_of_state = self->model->emitter_of_state;
    return emitter_of_state ? emitter_of_state[self->path[slot]] : self->path[slot];
}

typedef struct {
    /* Takes `count` rows of the lattice, which follow `frames_before` others. A CACHE_LINE after
     * them must be readable. Returns the end of the decisions that it has written. */
    int64_t *(*advance)(const recent_frames *self, lattice_row first, int64_t count,
                        int64_t frames_before, int64_t *decided);
} fixed_lag_kernel;

#endif
