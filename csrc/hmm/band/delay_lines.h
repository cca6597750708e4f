/* Viterbi on a graph made of delay lines: long chains of states that a path, once in one, must run
 * through at a state a frame. The tempo and bar models of beat trackers are such graphs.
 *
 * A line's score does not depend on the rest of the path, and no path comes out of a line sooner
 * than its length after it went in. So the lanes can hold consecutive frames, no step needs a
 * gather, and only the heads of lines need back-pointers. */
#ifndef ELMARK_DELAY_LINES_H
#define ELMARK_DELAY_LINES_H

#include <math.h>

#include "hmm/chain/chain.h"

enum { SHORTEST_DELAY_LINE = 8 }; /* a vector of doubles, on every back end */

/* Places number the states line by line, from each head to its tail. */
typedef struct {
    const chain *model;
    int n_lines, shortest, longest;
    int *line_starts;  /* n_lines + 1 places */
    int *state_at;     /* by place */
    int *slot_at;      /* by place: which of `columns` it reads */
    double *from_head; /* by place: the log weight of the steps from its line's head */
    int n_columns, *columns;

    /* The edges into each head, from the tails of lines, by ascending source state. */
    int64_t *edge_starts;
    int *source_lines;
    double *weights; /* with that of the source's whole line */

    void *memory;
} delay_lines;

/* Leaves `n_lines` 0 unless the chain consists of long lines. `memory` is to be released in any
 * case. Gives a bare status. */
int elmark_find_delay_lines(const chain *model, delay_lines *out);

typedef struct {
    /* As band_kernels' `run` with a path. Memory: two bytes for each line and frame. */
    int (*viterbi)(const delay_lines *lines, const elmark_matrix *scores, int64_t *path,
                   int64_t row_step, double *best);
} delay_line_kernels;

static inline int line_length(const delay_lines *self, int line) {
    return self->line_starts[line + 1] - self->line_starts[line];
}

static inline double log_value(const chain *model, int64_t entry) {
    return model->log_values ? model->log_values[entry] : log(model->values[entry]);
}

#endif
