/* A chain as a series of segments, each in one state and followed by one in another.
 *
 * A semi-Markov chain runs this way alone. A chain of stages does so for its best path, with its
 * emitters as the states. */
#ifndef ELMARK_DURATIONS_SEGMENTS_H
#define ELMARK_DURATIONS_SEGMENTS_H

#include "hmm/durations/law.h"
#include "hmm/fit/fit.h"
#include "hmm/schedule/job.h"

/* The ways into the states, once a segment has ended. Each block of ARRIVAL_LANES states has a row
 * for each source that leads into any of them, in ascending order. */
enum { ARRIVAL_LANES = 8 };
typedef struct {
    int64_t n_rows, *starts; /* the rows of each block, and n_rows last */
    int *sources;
    /* These have ARRIVAL_LANES values a row. */
    double *mantissas, *exponents; /* of the probabilities */
    double *logs;                  /* all rows for each table */
    int64_t *entries;              /* in the chain's values; -1 where there is no way */
} arrivals;

static inline int64_t lane_of_arrival(int64_t row, int64_t state) {
    return row * ARRIVAL_LANES + (state & (ARRIVAL_LANES - 1));
}

/* The best of some paths, by its last segment; see candidates.h. */
enum { NO_SEGMENT = -1 };
typedef struct {
    double log_prob;
    int64_t segment;
} best_path;

typedef struct {
    duration_law law;
    /* A state that is never left runs as segments of one frame, which follow each other. */
    bool absorbs;
    int first_stage, n_stages; /* the chain's states that it stands for */
    /* Rows are used as given, so each frame in a stage gains the log of its row's sum. */
    double log_row_sum;
} segment_state;

typedef struct segment_chain {
    int n_states;
    bool has_stages;
    /* Under tables a segment's probability depends on its inputs: there are no laws, and a segment
     * carries the probability of each of its stages. */
    bool follows_stages;
    segment_state *states;
    arrivals arrivals;
    const struct segment_kernels *kernels;
    const statistics_kernel *statistics; /* of the emissions */
} segment_chain;

/* Checks the durations of a chain. `out` is one lasting block, or NULL for geometric durations. */
int elmark_segments_create(const elmark_chain *given, const chain *model, segment_chain **out);

static inline bool is_semi_markov(const segment_chain *self) { return self && !self->has_stages; }

/* Whether elmark_run_segments is what runs a job. */
bool elmark_needs_segments(const job *work);
/* Says why they cannot serve such a job, if so. */
int elmark_check_segment_job(const job *work);
/* Gives a bare status. */
int elmark_run_segments(job *work, bool may_be_impossible, int64_t *impossible_frame);
/* The most memory that it takes, besides that of a recursion. */
int64_t elmark_segment_bytes(const job *work);

/* elmark_hmm_sample_states for a semi-Markov chain, with checked arguments. */
int elmark_sample_segments(const elmark_hmm *hmm, int64_t count, int first_state,
                           const double *uniforms, int64_t *states);

#endif
