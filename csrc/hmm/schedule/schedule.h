/* Runs pieces as walks on the pool. These functions give bare statuses. */
#ifndef ELMARK_SCHEDULE_H
#define ELMARK_SCHEDULE_H

#include "hmm/schedule/plan.h"

/* Runs the first `count` of cuts->order, and gathers no statistics. */
int elmark_run_pieces(const job *work, plan *cuts, int64_t count, bool backward);

/* All of a plan's pieces, dealt to a fixed number of tasks that each have their own statistics. */
typedef struct {
    const job *work;
    piece **order;
    int64_t *walk_starts, n_walks, n_tasks;
    double *statistics; /* [task][work->n_statistics], or NULL */
    int64_t n_pieces;
    bool backward, only_corrected;
    void *memory; /* for elmark_release */
} schedule;

int elmark_schedule_init(schedule *self, const job *work, plan *cuts);

/* A bound on its memory, like elmark_plan_bytes. */
size_t elmark_schedule_bytes(const job *work);

/* With `only_corrected`, skips the tasks in which no piece was corrected. */
int elmark_schedule_run(schedule *self, bool only_corrected);

/* Sums the tasks' statistics, in their order, into the job's. */
int elmark_schedule_merge(const schedule *self);

#endif
