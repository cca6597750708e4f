/* Consecutive sequences of a job, which one task takes one after another. How a job is divided
 * depends on the data alone, and the groups' sums are added in their order. */
#ifndef ELMARK_DURATIONS_GROUPS_H
#define ELMARK_DURATIONS_GROUPS_H

#include "hmm/durations/segments.h"
#include "runtime/pool.h"

typedef struct {
    const job *work;
    int64_t first_sequence, end_sequence;
    int64_t begin, end, longest; /* its frames in the job, and those of its longest sequence */

    double log_prob;
    int64_t impossible_frame; /* the first, or -1 */
    int64_t operations;       /* since the last poll */

    /* With SMOOTH: a row for each frame. */
    double *posteriors;
    /* With the job's statistics: its own, and N x 2 rows of the expected numbers of segments that
     * ended and that were censored, by age; see duration_counts. */
    double *statistics, *durations;
} group;

/* Indexed by -age, as a duration_table is. */
static inline double *duration_counts(const group *self, int64_t state, bool censored) {
    return self->durations + (2 * state + censored) * (self->longest + AGE_PADDING) + self->longest;
}

/* Notes the score of a sequence, whose `last_frame` is the impossible one if that is -inf. */
static inline void note_sequence(group *self, int64_t k, double log_prob, int64_t last_frame) {
    self->log_prob += log_prob;
    if (self->work->per_sequence)
        self->work->per_sequence[k] = log_prob;
    if (log_prob == -INFINITY && self->impossible_frame < 0)
        self->impossible_frame = last_frame;
}

/* Counts some work, and polls when enough has been done. */
static inline int spend(group *self, int64_t operations) {
    if ((self->operations += operations) < 4 * VALUES_PER_POLL)
        return ELMARK_OK;
    self->operations = 0;
    return elmark_poll();
}

/* Stores one value of a per-frame output, in the precision that the handle gives. */
void elmark_store_output(const job *work, void *output, int64_t index, double value);

/* The log-likelihoods of a group's frames, a block at a time. */
typedef struct {
    const job *work;
    int64_t capacity;   /* in frames */
    int64_t begin, end; /* the frames that it holds */
    double *values;     /* capacity x N, and a vector more */
} evidence;

/* How many frames a block should have. */
int64_t elmark_evidence_capacity(const group *own);
/* Loads frames from `begin` on, up to `limit` at most. Known states give the others -inf. */
int elmark_load_evidence(evidence *self, int64_t begin, int64_t limit);

/* These give bare statuses. The first is there in double precision alone. */
typedef struct segment_kernels {
    int (*forward_backward)(group *own);
} segment_kernels;
int elmark_segment_viterbi(group *own);

#endif
