/* Consecutive sequences of a job, which one task takes one after another. How a job is divided
 * depends on the data alone, and the groups' sums are added in their order. */
#ifndef ELMARK_DURATIONS_GROUPS_H
#define ELMARK_DURATIONS_GROUPS_H

#include "hmm/durations/segments.h"
#include "runtime/pool.h"
#include "runtime/sizes.h"

typedef struct {
    const job *work;
    int64_t first_sequence, end_sequence;
    int64_t begin, end, longest; /* its frames in the job, and those of its longest sequence */
    int64_t block_frames;        /* a backward pass may keep so many; see blocks.h */

    double log_prob;
    int64_t impossible_frame; /* the first, or -1 */
    int64_t operations;       /* since the last poll */

    /* With SMOOTH: a row for each frame from `held_begin` up to `held_end`. */
    double *posteriors;
    int64_t held_begin, held_end;
    /* With the job's statistics: its own, and N x 2 rows of the expected numbers of segments that
     * ended and that were censored, by age up to `oldest_counted`; see duration_counts. */
    double *statistics, *durations;
    int64_t oldest_counted;
} group;

/* Where sequence k starts among the job's frames, which may be a stretch of it. */
static inline int64_t start_of(const job *work, int64_t k) {
    return clamp64(work->offsets[k], 0, work->frames.rows);
}

/* Indexed by -age, as a duration_table is. */
static inline double *duration_counts(const group *self, int64_t state, bool censored) {
    int64_t oldest = self->oldest_counted;
    return self->durations + (2 * state + censored) * (oldest + AGE_PADDING) + oldest;
}

/* Makes sure that the counts have an age. These two give bare statuses. */
int elmark_count_up_to(group *self, int64_t age);
/* Gives room for the posteriors of a block. Earlier ones may go into the job's outputs first. */
int elmark_posterior_rows(group *self, int64_t begin, int64_t end, double **rows);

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

/* These are there in double precision alone. Statuses are bare. */
typedef struct segment_kernels {
    int (*forward_backward)(group *own);
    /* The best way into each state, with the segment that it follows. */
    void (*best_arrivals)(const segment_chain *self, int table, const best_path *ending,
                          best_path *entering);
} segment_kernels;
int elmark_segment_viterbi(group *own);

#endif
