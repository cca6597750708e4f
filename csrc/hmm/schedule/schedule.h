/* Runs chunks as recursions on the pool. These functions give bare statuses. */
#ifndef ELMARK_SCHEDULE_H
#define ELMARK_SCHEDULE_H

#include "hmm/schedule/plan.h"

/* Runs the first `count` of cuts->order, and gathers no statistics. */
int elmark_run_chunks(const job *work, plan *cuts, int64_t count, bool backward);

/* All of a plan's chunks, dealt to a fixed number of tasks that each have their own statistics. */
typedef struct {
    const job *work;
    chunk **order;
    int64_t *recursion_starts, n_recursions, n_tasks;
    double *statistics; /* [task][work->n_statistics], or NULL */
    int64_t n_chunks;
    bool backward, only_corrected;
    void *memory; /* for elmark_release */
} schedule;

int elmark_schedule_init(schedule *self, const job *work, plan *cuts);

/* A bound on its memory, like elmark_plan_bytes. */
size_t elmark_schedule_bytes(const job *work);

/* With `only_corrected`, skips the tasks in which no chunk was corrected. */
int elmark_schedule_run(schedule *self, bool only_corrected);

/* Sums the tasks' statistics, in their order, into the job's. */
int elmark_schedule_merge(const schedule *self);

#endif
