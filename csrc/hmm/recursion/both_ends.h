/* One sequence that cannot be cut, on two threads, by the two-filter formula. The chain runs
 * from the first frame and the reversed chain from the last. Where they meet, their messages
 * give the middle frame's posterior or best state, and from that each goes back over its own
 * half. */
#ifndef ELMARK_RECURSION_BOTH_ENDS_H
#define ELMARK_RECURSION_BOTH_ENDS_H

#include "hmm/recursion/boundaries.h"
#include "hmm/recursion/passes.h"
#include "hmm/recursion/workspace.h"
#include "hmm/recursion/workspace_memory.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/status.h"

typedef struct {
    job jobs[2];
    chunk halves[2], *lists[2];
    recursion_request requests[2];
    workspace workspaces[2];
    double *logs[2], *middle, *statistics; /* N values each, and the reversed half's statistics */
} meeting;

static void lay_out_meeting(arena *memory, void *owner) {
    meeting *both = owner;
    size_t n = both->jobs->hmm->chain.n_states;
    for (int way = 0; way < 2; way++)
        both->logs[way] = arena_take(memory, n, sizeof(double));
    both->middle = arena_take(memory, n, sizeof(double));
    if (both->jobs->statistics)
        both->statistics = arena_take(memory, both->jobs->n_statistics, sizeof(double));
}

static int forward_half(void *context, int64_t way) {
    meeting *both = context;
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    int status = start_recursion(both->workspaces + way, both->jobs + way, both->requests + way);
    if (status == ELMARK_OK)
        status = run_forward(both->workspaces + way);
    fpmode_restore(mode);
    return status;
}

static int backward_half(void *context, int64_t way) {
    meeting *both = context;
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    int status = run_backward(both->workspaces + way);
    fpmode_restore(mode);
    return status;
}

/* The log of the product of both messages, less its highest value, which is returned. A state may
 * underflow in one message and yet lead the product, so exponents are subtracted before rounding.
 */
static double join_messages(const meeting *both, double *logs) {
    ptrdiff_t n = both->workspaces->n, best = 0;
    double *const *sides = both->logs;
    for (ptrdiff_t i = 1; i < n; i++)
        best = sides[0][i] + sides[1][i] > sides[0][best] + sides[1][best] ? i : best;
    double highest = sides[0][best] + sides[1][best];
    for (ptrdiff_t i = 0; i < n && highest > -INFINITY; i++) {
        double rest = 0, exponent = 0;
        for (const workspace *w = both->workspaces; w < both->workspaces + 2; w++) {
            rest += log_of(w, w->message[i]) - log_of(w, w->message[best]);
            if (w->scale.extended)
                exponent += (double)w->message_exponents[i] - w->message_exponents[best];
        }
        logs[i] = rest + exponent * LN2;
    }
    return highest;
}

static int meet(meeting *both, job *work) {
    int64_t middle = work->frames.rows / 2, rest = work->frames.rows - middle - 1;
    double *statistics[] = {work->statistics, both->statistics};
    if (both->statistics)
        TRY(elmark_clear_statistics(work, both->statistics));
    for (direction way = FORWARD; way <= BACKWARD; way++) {
        both->halves[way] =
            (chunk){0, way == FORWARD ? middle : rest, .forward.leaving = both->logs[way],
                    .backward = {both->middle, .given = true}};
        both->lists[way] = both->halves + way;
        both->requests[way] = (recursion_request){both->lists + way, 1, work->backward,
                                                  elmark_get_num_threads() / 2, statistics[way]};
    }
    TRY(elmark_parallel_for(2, forward_half, both));

    double *joined = both->workspaces->weights, highest = join_messages(both, joined);
    work->log_prob = both->halves[FORWARD].log_prob + both->halves[BACKWARD].log_prob + highest;
    if (!(work->log_prob > -INFINITY))
        return ELMARK_OK;
    chunk centre = {middle, middle + 1, .forward = {joined, both->logs[FORWARD], .given = true},
                    .backward = {both->logs[BACKWARD], both->middle}};
    TRY(run_recursion(both->jobs, &(recursion_request){&(chunk *){&centre}, 1, work->backward,
                                                       .statistics = work->statistics}));
    work->log_prob += centre.log_prob;
    if (!work->backward || !isfinite(work->log_prob))
        return ELMARK_OK;
    TRY(elmark_parallel_for(2, backward_half, both));
    return both->statistics ? elmark_add_statistics(work, both->statistics) : ELMARK_OK;
}

static int run_from_both_ends(job *work) {
    meeting both = {.jobs = {*work, *work}};
    both.jobs[FORWARD].per_sequence = both.jobs[BACKWARD].per_sequence = NULL;
    both.jobs[BACKWARD].way = BACKWARD;
    both.jobs[BACKWARD].frames = elmark_matrix_reversed(&work->frames);
    void *memory = arena_allocate(lay_out_meeting, &both);
    int status = memory ? meet(&both, work) : ELMARK_NO_MEMORY;
    workspace_free(both.workspaces + BACKWARD);
    workspace_free(both.workspaces + FORWARD);
    elmark_release(memory);
    return status;
}

#endif
