/* A model's start and transitions: one exact copy, and the forms that kernels read. */
#ifndef ELMARK_CHAIN_H
#define ELMARK_CHAIN_H

#include <float.h>
#include <stdbool.h>

#include "hmm/chain/softmax.h"
#include "elmark.h"
#include "runtime/small.h"

/* FORWARD computes, for each state, a total over the states before it; BACKWARD, over those after.
 */
typedef enum { FORWARD, BACKWARD } direction;
static inline direction opposite(direction way) { return way == FORWARD ? BACKWARD : FORWARD; }

typedef enum {
    PROBABILITIES,
    LOGARITHMS,
    EXTENDED_RANGE, /* mantissas and exponents; for edges alone */
} number_form;

/* How edges group the totals of consecutive states; see `edges`. */
typedef enum { SINGLY, BY_DIAGONALS, BY_SOURCES, BY_LONG_DIAGONALS, N_BLOCKINGS } edge_blocking;
enum { BAND_ROWS = 4 };
enum { STRIPS_FROM_STATES = 32 }; /* see recursion/strips.h */

typedef struct {
    int n_states, n_emitters;
    elmark_type precision;
    int vector_width;
    double *start, *log_start;
    int *emitter_of_state; /* NULL if each state has its own */

    elmark_transitions kind;
    int n_inputs;
    double *input_origin;
    bool stationary; /* the start follows each sequence's first input; see stationary.h */
    const softmax_kernel *softmax; /* in double, for elmark_log_step */

    /* The matrix: sparse rows, or if row_starts is NULL the values as they were given. */
    int64_t n_entries, *row_starts;
    int *columns;
    double *values;
    bool given_dense;
    double smallest; /* of the values above zero */
    bool has_zeros;

    /* A graph alone; see weights.h. Its kind is ELMARK_FIXED. */
    double *log_values;
    double *end, *log_end; /* NULL if there are none; a factor of the last frame's likelihoods */
    double start_shift, step_shift, end_shift; /* taken from the logarithms */

    /* A stay-or-jump matrix is jump_from[i] * jump_to[j] but for a few larger entries. NULL for
     * others. */
    double *jump_from, *jump_to;
    /* Some state can be stayed in, but not entered. Its probability then depends on all frames so
     * far, so the chain never forgets. */
    bool has_origin_state;
    bool is_band;    /* neighbouring states mostly share their sources */
    bool use_edges;  /* the matrix is sparse or stay-or-jump */
    int64_t n_cells; /* the entries that one step reads, or as many operations */

    /* Built on first use, because a large matrix takes longer to lay out than a short job to run.
     */
    _Atomic(void *) dense_views[2][2], strip_views[2], edge_views[2][3][N_BLOCKINGS];
    void *memory;
} chain;

int elmark_chain_init(chain *self, const elmark_chain *given, elmark_type precision,
                      int vector_width);
void elmark_chain_free(chain *self);

static inline bool is_graph(const chain *self) { return self->log_values != NULL; }

/* What a graph's shifts take from the log weight of every path through so many frames. */
static inline double shift_of_sequence(const chain *self, int64_t length) {
    return length ? self->start_shift + (double)(length - 1) * self->step_shift + self->end_shift
                  : 0;
}

static inline int64_t row_start(const chain *self, int64_t row) {
    return self->row_starts ? self->row_starts[row] : row * self->n_states;
}

static inline int column_of(const chain *self, int64_t row, int64_t entry) {
    return self->columns ? self->columns[entry] : (int)(entry - row * self->n_states);
}

/* Whether an entry of a stay-or-jump matrix is one of the larger ones. */
static inline bool is_above_jump(const chain *self, int from, int to, double value) {
    /* Normalising the rows of a stay-or-jump matrix leaves differences in the last place. */
    return value > self->jump_from[from] * self->jump_to[to] * (1 + 8 * DBL_EPSILON);
}

/* Where pruning catches up with the dense product; see recursion/pruning.h. */
static inline int pruned_from_states(const chain *self) { return self->vector_width < 8 ? 48 : 88; }

static inline bool suits_pruning(const chain *self) {
    return self->kind == ELMARK_FIXED && !self->use_edges &&
           self->n_states >= pruned_from_states(self);
}

static inline bool suits_strips(const chain *self) {
    return !ELMARK_SMALL && self->kind == ELMARK_FIXED && !self->use_edges &&
           self->n_states >= STRIPS_FROM_STATES;
}

static inline int input_columns(const chain *self) {
    return self->kind == ELMARK_LOGISTIC ? self->n_inputs : 1;
}

static inline int64_t covariate_pairs(const chain *self) {
    return self->kind == ELMARK_LOGISTIC ? (self->n_inputs + 1) * (self->n_inputs + 2) / 2 : 0;
}

/* The chain's statistics are N start counts, one count per entry, and then a graph's N end counts
 * or the lower triangles of the logistic curvature. */
static inline int64_t end_counts(const chain *self) { return self->n_states + self->n_entries; }

static inline int64_t chain_statistics(const chain *self) {
    return end_counts(self) + (is_graph(self) ? self->n_states : 0) +
           covariate_pairs(self) * self->n_states * self->n_states;
}

/* Where the transition is in `values`; -1 if it is not stored. */
int64_t elmark_chain_entry(const chain *self, int from, int to);

void elmark_chain_export(const chain *self, const double *statistics, const elmark_counts *out);

/* The views below hold numbers of the chain's precision, padded with probability zero. They last
 * as long as the chain; NULL means that there is no memory. */

/* Row r has the weight of each state in the total of state r. Tables follow one another, and
 * after them comes the identity. If it `suits_pruning`, the logarithms have two more rows: the
 * diagonal, and the largest of the rest of each row. Logistic coefficients keep their order,
 * whatever is asked. */
const void *elmark_chain_dense(const chain *self, direction way, number_form form);
int64_t elmark_chain_dense_stride(const chain *self);

/* Probabilities, if it `suits_strips`. Strip v has a vector for each source: its weights in vector
 * v of the totals. A step then reads memory in order. The odd length spreads strips over the cache.
 */
const void *elmark_chain_strips(const chain *self, direction way);
static inline int64_t strip_vectors(int64_t n_states) { return n_states | 1; }

/* The totals of each block of states, as a list of terms with a coefficient per state of the block.
 *   SINGLY         One state a block.
 *   BY_DIAGONALS   A vector of states. A term's sources are as many states from `source` on, which
 *                  may stick out by almost a vector on either side.
 *   BY_SOURCES     BAND_ROWS states, which all take the term's one source. For bands.
 *   BY_LONG_DIAGONALS   BY_DIAGONALS with BAND_ROWS vectors of states. For bands. */
typedef struct {
    int64_t *block_starts;
    /* For bands: how many terms earlier a block's coefficients are. A band that is the same for
     * every state then stays in the first cache. */
    int64_t *repeats_from;
    int *sources; /* ascending within a block of one state */
    void *coefficients, *exponents;
    /* Added to the terms unless NULL: spread[state] * the total of collect[source] * source.
     * EXTENDED_RANGE has none, and lists every entry as a term. */
    void *collect, *spread;
} edges;

const edges *elmark_chain_edges(const chain *self, direction way, number_form form,
                                edge_blocking blocking);

#endif
