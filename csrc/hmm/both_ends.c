/* Scores one sequence that cannot be cut, on two threads: the chain runs from the first frame and
 * the reversed chain from the last, and their predictions meet at the middle one. */
#include "hmm/schedule.h"
#include "linalg/matrix.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/status.h"

typedef struct {
    job jobs[2];
    piece halves[2];
} meeting;

bool elmark_suits_both_ends(const job *work, const plan *cuts) {
    const chain *model = &work->hmm->chain;
    bool only_scores = !work->backward && !work->maximise && !work->filtered &&
                       !work->log_filtered && !work->log_predicted;
    bool is_plain =
        work->n_sequences == 1 && !is_stretch(work) && !work->labels && model->kind == ELMARK_FIXED;
    /* Larger dense steps are shared among any number of threads instead. */
    bool steps_are_small = model->use_edges || model->n_cells < 2 * STEP_TASK_CELLS;
    return only_scores && is_plain && steps_are_small && cuts->n_pieces == 1 &&
           work->frames.rows >= 3 &&
           (double)work->frames.rows * elmark_frame_cycles(work) >= 2 * WALK_CYCLES;
}

static int walk_alone(const job *work, piece *stretch) {
    return work->hmm->across_states->walk(work, &(walk_request){&stretch, .n_pieces = 1});
}

static int walk_half(void *context, int64_t way) {
    meeting *both = context;
    return walk_alone(both->jobs + way, both->halves + way);
}

static int meet(job *work, double *before, double *after) {
    int64_t frames = work->frames.rows, middle = frames / 2;
    meeting both = {{*work, *work},
                    {{0, middle, .forward.leaving = before},
                     {0, frames - middle - 1, .forward.leaving = after}}};
    both.jobs[FORWARD].per_sequence = both.jobs[BACKWARD].per_sequence = NULL;
    both.jobs[BACKWARD].way = BACKWARD;
    both.jobs[BACKWARD].frames = elmark_matrix_reversed(&work->frames);
    TRY(elmark_parallel_for(2, walk_half, &both));

    double highest = -DBL_MAX;
    for (int i = 0; i < work->hmm->chain.n_states; i++)
        highest = fmax(highest, before[i] += after[i]);
    for (int i = 0; i < work->hmm->chain.n_states; i++)
        before[i] -= highest;
    piece centre = {middle, middle + 1, .forward = {before, after, .given = true}};
    TRY(walk_alone(both.jobs, &centre));
    work->log_prob =
        both.halves[FORWARD].log_prob + both.halves[BACKWARD].log_prob + highest + centre.log_prob;
    if (work->per_sequence)
        *work->per_sequence = work->log_prob;
    return work->log_prob == INFINITY ? ELMARK_INVALID : ELMARK_OK;
}

int elmark_score_from_both_ends(job *work) {
    size_t n = work->hmm->chain.n_states;
    double *messages = elmark_allocate(2 * n * sizeof(double));
    int status = messages ? meet(work, messages, messages + n) : ELMARK_NO_MEMORY;
    elmark_release(messages);
    return status;
}
