/* Rough times of a job, for planning. They depend on shapes alone, and so do the plans. */
#ifndef ELMARK_COST_H
#define ELMARK_COST_H

#include "hmm/model.h"

enum { FIRST_CACHE_BYTES = 32 << 10, CACHE_BYTES = 256 << 10, LAST_CACHE_BYTES = 16 << 20 };
enum { MAX_STATISTICS_BYTES = 64 << 20 }; /* of all tasks' copies */
enum {
    SHARED_JOB_CYCLES = 24000, /* the least work that is worth a second thread */
    RECURSION_CYCLES = 70000,  /* and that is worth one more recursion */
};

/* About how many cycles a frame of the forward pass takes, in a full recursion across chunks. */
double elmark_frame_cycles(const job *work);

/* The same in a recursion across states. */
double elmark_lone_frame_cycles(const job *work);

/* The same for each of so many recursions across states on one thread, which may form teams. */
double elmark_team_frame_cycles(const job *work, int64_t recursions);

/* Whether recursions across states may run as teams, and whether plans may count on that. */
static inline bool suits_teams(const job *work) {
    return suits_strips(&work->hmm->chain) && !work->maximise && !work->always_extended;
}
bool elmark_teams_keep_step(const job *work);

/* The same across chunks, for all passes over all frames. */
double elmark_job_cycles(const job *work);

/* How many chunks a recursion across chunks must have to beat as many recursions across states. */
double elmark_break_even(const job *work);

static inline int lanes_of(const job *work) { return work->hmm->across_chunks->lanes; }

static inline bool has_backward_pass(const job *work) { return work->backward != NO_BACKWARD_PASS; }

#endif
