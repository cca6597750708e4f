#include "hmm/schedule/schedule.h"

#include <string.h>

#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

enum {
    MAX_COUNTING_TASKS = 32,
    CYCLES_PER_STATISTIC =
        50, /* the work that makes clearing and merging one more copy negligible */
    MAX_STATISTICS_BYTES = 64 << 20,
};

static int64_t statistics_stride(const job *work) {
    return round_up(work->n_statistics, CACHE_LINE / sizeof(double));
}

static bool any_corrected(const schedule *self, int64_t task) {
    for (int64_t k = task; k < self->n_recursions; k += self->n_tasks)
        for (int64_t p = self->recursion_starts[k]; p < self->recursion_starts[k + 1]; p++)
            if (self->order[p]->corrected)
                return true;
    return false;
}

static int run_task(void *context, int64_t task) {
    const schedule *self = context;
    const job *work = self->work;
    if (self->only_corrected && !any_corrected(self, task))
        return ELMARK_OK;
    recursion_request request = {.backward = self->backward,
                                 .threads = self->n_tasks == 1 ? elmark_get_num_threads() : 1};
    if (self->statistics) {
        request.statistics = self->statistics + task * statistics_stride(work);
        TRY(elmark_clear_statistics(work, request.statistics));
    }
    int status = ELMARK_OK;
    for (int64_t k = task; k < self->n_recursions && status == ELMARK_OK; k += self->n_tasks) {
        request.chunks = self->order + self->recursion_starts[k];
        request.n_chunks = (int)(self->recursion_starts[k + 1] - self->recursion_starts[k]);
        status = (request.n_chunks > 1 ? work->hmm->across_chunks : work->hmm->across_states)
                     ->run_recursion(work, &request);
    }
    return status;
}

/* A small job is not worth waking a thread. */
static int64_t useful_tasks(const job *work, int64_t n_recursions) {
    return elmark_job_cycles(work) < SHARED_JOB_CYCLES ? 1 : n_recursions;
}

int elmark_run_chunks(const job *work, plan *cuts, int64_t count, bool backward) {
    int64_t n_recursions = elmark_group_chunks(work, cuts, count, backward);
    schedule once = {work,
                     cuts->order,
                     cuts->recursion_starts,
                     n_recursions,
                     useful_tasks(work, n_recursions),
                     .backward = backward};
    return elmark_schedule_run(&once, false);
}

static void lay_out(arena *memory, void *owner) {
    schedule *self = owner;
    self->order = arena_take(memory, self->n_chunks, sizeof(chunk *));
    self->recursion_starts = arena_take(memory, self->n_recursions + 1, sizeof(int64_t));
    if (self->work->statistics)
        self->statistics =
            arena_take(memory, self->n_tasks * statistics_stride(self->work), sizeof(double));
}

static int64_t count_tasks(const job *work, int64_t n_recursions) {
    if (!work->statistics)
        return useful_tasks(work, n_recursions);
    double affordable =
        (double)work->frames.rows * elmark_frame_cycles(work) / CYCLES_PER_STATISTIC;
    int64_t copies =
        (int64_t)fmin(affordable, MAX_STATISTICS_BYTES / sizeof(double)) / work->n_statistics;
    int64_t limit = 2;
    while (2 * limit <= min64(copies, MAX_COUNTING_TASKS))
        limit *= 2;
    return min64(useful_tasks(work, n_recursions), limit);
}

size_t elmark_schedule_bytes(const job *work) {
    int64_t chunks = elmark_most_chunks(work);
    schedule largest = {work, .n_chunks = chunks, .n_recursions = chunks,
                        .n_tasks = count_tasks(work, chunks)};
    /* Fewer statistics may be kept in up to twice as many bytes, as the tasks come in powers of
     * two. */
    return 2 * arena_size(lay_out, &largest);
}

int elmark_schedule_init(schedule *self, const job *work, plan *cuts) {
    bool backward = work->backward != NO_BACKWARD_PASS;
    int64_t n_recursions = elmark_group_chunks(work, cuts, cuts->n_chunks, backward),
            n_tasks = count_tasks(work, n_recursions);
    *self = (schedule){work, .n_chunks = cuts->n_chunks, .n_recursions = n_recursions,
                       .n_tasks = n_tasks, .backward = backward};
    if (!(self->memory = arena_allocate(lay_out, self)))
        return ELMARK_NO_MEMORY;
    memcpy(self->order, cuts->order, cuts->n_chunks * sizeof(chunk *));
    memcpy(self->recursion_starts, cuts->recursion_starts, (n_recursions + 1) * sizeof(int64_t));
    return ELMARK_OK;
}

int elmark_schedule_run(schedule *self, bool only_corrected) {
    self->only_corrected = only_corrected;
    return elmark_parallel_for(self->n_tasks, run_task, self);
}

int elmark_schedule_merge(const schedule *self) {
    for (int64_t task = 0; task < self->n_tasks; task++)
        TRY(elmark_add_statistics(self->work,
                                  self->statistics + task * statistics_stride(self->work)));
    return ELMARK_OK;
}
