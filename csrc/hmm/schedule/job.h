/* One run of inference over a batch: a forward pass, perhaps a backward pass, and their outputs.
 *
 * The batch is treated as one row of frames in which the chain restarts at each sequence. It is
 * cut into chunks, which vector lanes and threads take side by side. A chunk that begins inside
 * a sequence estimates the message that enters it from a burn-in, as most chains soon forget
 * their start. Each estimate is then checked against the neighbouring chunk, and a chunk whose
 * estimate was wrong is run again: the speculation and fix-up of Maleki, Musuvathi and Mytkowicz
 * (2014). How the batch is cut never depends on the threads. */
#ifndef ELMARK_JOB_H
#define ELMARK_JOB_H

#include <stdbool.h>

#include "hmm/chain/chain.h"

typedef enum {
    NO_BACKWARD_PASS,
    SMOOTH,           /* posteriors, and statistics */
    BACKTRACE_BEST,   /* needs `maximise` */
    BACKTRACE_SAMPLE, /* needs `always_extended` */
} backward_pass;

/* The rows from one sequence of a padded batch to the next, and from one frame to the next. */
typedef struct {
    int64_t sequence_rows, frame_rows;
} padding;

typedef struct {
    const elmark_hmm *hmm;
    elmark_matrix frames;
    int64_t n_sequences;
    const int64_t *offsets, *labels;
    elmark_matrix inputs;
    int64_t whole_batch[2]; /* the offsets of a single sequence */

    direction
        way; /* BACKWARD runs the chain from a message of ones, over reversed frames and inputs */
    bool maximise;        /* over paths, in logarithms; otherwise sums */
    bool always_extended; /* keeps every probability exact, however small */
    backward_pass backward;
    uint64_t seed;

    /* Where the one sequence goes on beyond the frames, its offset is -1 or T + 1. If the inputs
     * have no row for the frame after the last, `next_prediction` lacks the step to it. */
    elmark_seams boundaries;
    uint64_t sequences_before; /* for messages */
    /* NULL, or what rounding took from each value of `prediction`, then room for the same of
     * `next_prediction`. Over thousands of boundaries it would add up, in a very unlikely state. */
    double *residuals;

    /* These three are for graphs. `padding` is zero unless the sequences lie apart, in `frames`,
     * `posteriors` and `path` alike; `frames.rows` then counts the frames, not the rows. */
    padding padding;
    bool by_state;         /* `posteriors` and `path` speak of states, not of emitters */
    const double *weights; /* NULL, or a factor for each sequence's posteriors and statistics */

    /* Outputs; NULL where not wanted. */
    double *per_sequence;
    void *filtered, *posteriors; /* T x E */
    void *gradient;              /* T x D */
    int64_t *path;               /* with SMOOTH, the emitters of the highest posteriors */
    /* T x N. A sum gives log_filtered with log_c; a maximum gives it up to a constant in each
     * frame. So is log_predicted. */
    void *log_filtered, *log_predicted;
    void *log_c;
    /* The chain's, then the emissions'. */
    double *statistics;
    int64_t n_statistics;
    bool count_transitions, count_emissions;
    double *duration_counts; /* as in elmark_counts; added to */
    int64_t n_durations;

    double log_prob;
    const struct optional_passes *optional_passes; /* in a small build; see workspace.h */
} job;

int elmark_check_offsets(const int64_t *offsets, int64_t n_sequences, int64_t n_frames);

/* Checks the batch, and starts a job with no outputs. */
int elmark_job_init(job *self, const elmark_hmm *hmm, const elmark_sequences *data);

/* Makes the job's frames a block of one longer sequence. */
void elmark_job_set_boundaries(job *self, const elmark_seams *boundaries);

static inline bool is_block(const job *self) {
    return self->boundaries.prediction || self->boundaries.next_prediction;
}

static inline bool has_forward_outputs(const job *self) {
    return self->filtered || self->log_filtered || self->log_predicted;
}

static inline bool is_padded(const job *self) { return self->padding.frame_rows != 0; }

/* Frame t of sequence k is in the row first_row + t * row_step. These four are not for blocks. */
static inline int64_t first_row(const job *self, int64_t k) {
    return is_padded(self) ? k * self->padding.sequence_rows : self->offsets[k];
}
static inline int64_t row_step(const job *self) {
    return is_padded(self) ? self->padding.frame_rows : 1;
}
static inline int64_t length_of(const job *self, int64_t k) {
    return self->offsets[k + 1] - self->offsets[k];
}
elmark_matrix elmark_sequence_frames(const job *self, int64_t k);

/* These two poll, as the statistics of a large alphabet fill gigabytes. They give bare statuses. */
int elmark_clear_statistics(const job *self, double *statistics);
/* Adds a task's statistics to the job's. */
int elmark_add_statistics(const job *self, const double *statistics);

/* A log_prob of -inf is an error unless `may_be_impossible`. */
int elmark_job_run(job *self, bool may_be_impossible);
/* The same for a job that maximises and has no forward outputs. It links less. */
int elmark_job_decode(job *self);

/* The last sequence that starts at or before `frame`. */
static inline int64_t sequence_of(const job *self, int64_t frame) {
    int64_t low = 0;
    for (int64_t count = self->n_sequences + 1; count > 1; count -= count / 2)
        low += self->offsets[low + count / 2] <= frame ? count / 2 : 0; /* without a branch */
    return low;
}

#endif
