/* Reads paths out of Viterbi's forward scores, for decoders that keep them. A row of scores has N
 * numbers of the chain's precision, as a maximising job writes them to `log_filtered`. */
#ifndef ELMARK_LATTICE_H
#define ELMARK_LATTICE_H

#include "hmm/chain/inputs.h"

enum { STREAM_BLOCK_BYTES = 1 << 20 }; /* of scores that a stream computes at once */
enum { END_OF_PATH = -1, NO_STATE = -1 };

/* The log transitions into each state. Exactly one member is set, or none if there is no memory. */
typedef struct {
    const void *matrix;
    const edges *edges;
} log_transitions;

log_transitions elmark_log_transitions(const chain *model, direction way);

/* One frame of the lattice. */
typedef struct {
    const void *scores;
    const elmark_matrix *inputs;
    int64_t input_row; /* of the step to the next frame */
} lattice_row;

/* values[i] = the score of the best path that is in state i at this row and in `next` after it.
 * `values` has room for elmark_options_room. */
void elmark_lattice_options(const chain *model, log_transitions into, lattice_row row, int next,
                            double *values);

static inline size_t elmark_options_room(const chain *model) {
    return 2 * (size_t)model->n_states + elmark_step_room(model);
}

/* Ranks states by falling value and then by index. Returns the one after `state`, or the first if
 * that is NO_STATE; NO_STATE if only impossible ones are left. */
int elmark_lattice_next_best(const double *values, int n, int state);

#endif
