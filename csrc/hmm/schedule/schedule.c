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
    CYCLES_PER_TEAM_STATISTIC = 2, /* and that pays for it, if it makes a team larger */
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

static bool is_skipped(const schedule *self, int64_t task) {
    return self->only_corrected && !any_corrected(self, task);
}

static bool is_lone(const schedule *self, int64_t k) {
    return self->recursion_starts[k + 1] == self->recursion_starts[k] + 1;
}

/* Recursion k belongs to task k % n_tasks, whose first recursion clears its statistics. */
static int prepare_request(const schedule *self, int64_t k, recursion_request *out) {
    *out = (recursion_request){self->order + self->recursion_starts[k],
                               (int)(self->recursion_starts[k + 1] - self->recursion_starts[k]),
                               self->backward, self->n_tasks == 1 ? elmark_get_num_threads() : 1};
    if (!self->statistics)
        return ELMARK_OK;
    out->statistics = self->statistics + k % self->n_tasks * statistics_stride(self->work);
    return k < self->n_tasks ? elmark_clear_statistics(self->work, out->statistics) : ELMARK_OK;
}

static int run_request(const job *work, const recursion_request *request) {
    return (request->n_chunks > 1 ? work->hmm->across_chunks : work->hmm->across_states)
        ->run_recursion(work, request);
}

static int run_task(void *context, int64_t task) {
    const schedule *self = context;
    if (is_skipped(self, task))
        return ELMARK_OK;
    for (int64_t k = task; k < self->n_recursions; k += self->n_tasks) {
        recursion_request request;
        TRY(prepare_request(self, k, &request));
        TRY(run_request(self->work, &request));
    }
    return ELMARK_OK;
}

/* One recursion of each task. */
typedef struct {
    const schedule *tasks;
    int64_t first, end;
    int threads;
} turn;

/* Neighbouring lone recursions are divided into teams, and the first of their indices run one each.
 * No result depends on the teams, so they are as large as keeps the threads busy. */
static int run_in_turn(void *context, int64_t index) {
    const turn *now = context;
    const schedule *self = now->tasks;
    int64_t k = now->first + index, low = k, high = k + 1;
    while (is_lone(self, k) && low > now->first && is_lone(self, low - 1))
        low--;
    while (is_lone(self, k) && high < now->end && is_lone(self, high))
        high++;
    int64_t count = high - low, n_teams = ceil_div(count, MAX_TEAM), team = k - low;
    if (count == now->end - now->first)
        n_teams = min64(round_up(n_teams, now->threads), count);
    if (team >= n_teams)
        return ELMARK_OK;
    recursion_request requests[MAX_TEAM];
    int members = 0;
    for (k = low + team * count / n_teams; k < low + (team + 1) * count / n_teams; k++)
        if (!is_skipped(self, k % self->n_tasks))
            TRY(prepare_request(self, k, requests + members++));
    return members > 1    ? self->work->hmm->across_states->run_team(self->work, requests, members)
           : members == 1 ? run_request(self->work, requests)
                          : ELMARK_OK;
}

static bool forms_teams(const schedule *self) {
    if (!suits_teams(self->work))
        return false;
    for (int64_t k = 1; k < self->n_recursions; k++)
        if (is_lone(self, k - 1) && is_lone(self, k))
            return true;
    return false;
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

static int64_t affordable_copies(const job *work, int cycles_per_statistic) {
    double values = (double)work->frames.rows * elmark_frame_cycles(work) / cycles_per_statistic;
    return (int64_t)fmin(values, MAX_STATISTICS_BYTES / sizeof(double)) / work->n_statistics;
}

static int64_t count_tasks(const job *work, int64_t n_recursions) {
    if (!work->statistics)
        return useful_tasks(work, n_recursions);
    int64_t copies = affordable_copies(work, CYCLES_PER_STATISTIC), limit = 2;
    if (suits_teams(work))
        copies =
            max64(copies, min64(affordable_copies(work, CYCLES_PER_TEAM_STATISTIC), 4 * MAX_TEAM));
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
    if (!forms_teams(self))
        return elmark_parallel_for(self->n_tasks, run_task, self);
    for (int64_t first = 0; first < self->n_recursions; first += self->n_tasks) {
        turn now = {self, first, min64(first + self->n_tasks, self->n_recursions),
                    elmark_has_workspace() ? 1 : elmark_get_num_threads()};
        TRY(elmark_parallel_for(now.end - first, run_in_turn, &now));
    }
    return ELMARK_OK;
}

int elmark_schedule_merge(const schedule *self) {
    for (int64_t task = 0; task < self->n_tasks; task++)
        TRY(elmark_add_statistics(self->work,
                                  self->statistics + task * statistics_stride(self->work)));
    return ELMARK_OK;
}
