#include "hmm/durations/blocks.h"

#include "runtime/status.h"

typedef struct checkpoint {
    segment_block block;
    double *message; /* that enters the block, unless the caller has given it */
    struct checkpoint *before;
} checkpoint;

typedef struct {
    group *own;
    const segment_passes *passes;
    void *recursion;
    checkpoint latest;
} sequence_run;

static int push_checkpoint(sequence_run *run, segment_block next) {
    checkpoint *before = run->latest.before;
    if (run->own->work->backward) {
        if (!(before = elmark_allocate(sizeof *before)))
            return ELMARK_NO_MEMORY;
        *before = run->latest;
    } else {
        elmark_release(run->latest.message);
    }
    double *message = run->passes->leaving(run->recursion);
    next.entering = message;
    run->latest = (checkpoint){next, message, before};
    return message ? ELMARK_OK : ELMARK_NO_MEMORY;
}

static bool pop_checkpoint(sequence_run *run) {
    checkpoint *before = run->latest.before;
    elmark_release(run->latest.message);
    run->latest = before ? *before : (checkpoint){0};
    elmark_release(before);
    return before != NULL;
}

/* Copies a message to the caller and releases it. One that does not fit gives only its size. */
static int hand_over(double *message, double *destination, int64_t room) {
    if (!message)
        return ELMARK_NO_MEMORY;
    if (destination)
        memcpy(destination, message, (*message <= room ? (size_t)*message : 1) * sizeof(double));
    elmark_release(message);
    return ELMARK_OK;
}

static int run_forward(sequence_run *run, double *log_prob) {
    segment_block rest = run->latest.block;
    for (*log_prob = 0;;) {
        double term;
        TRY(run->passes->forward(run->recursion, &run->latest.block, &term));
        *log_prob += term;
        if (term == -INFINITY || run->latest.block.end == rest.end)
            return ELMARK_OK;
        rest.begin = run->latest.block.end;
        TRY(push_checkpoint(run, rest));
    }
}

static int run_backward(sequence_run *run) {
    const elmark_seams *seams = &run->own->work->boundaries;
    double *message = NULL, unused;
    int status = run->passes->backward(run->recursion, seams->next_posterior, &message);
    while (status == ELMARK_OK && pop_checkpoint(run)) {
        double *after = message;
        message = NULL;
        status = run->passes->forward(run->recursion, &run->latest.block, &unused);
        if (status == ELMARK_OK)
            status = run->passes->backward(run->recursion, after, &message);
        elmark_release(after);
    }
    if (status == ELMARK_OK && seams->prediction)
        return hand_over(message, seams->posterior, seams->room);
    elmark_release(message);
    return status;
}

static int run_sequence(sequence_run *run, int64_t k) {
    group *own = run->own;
    const job *work = own->work;
    const elmark_seams *seams = &work->boundaries;
    int64_t begin = start_of(work, k), end = start_of(work, k + 1);
    if (begin == end)
        return ELMARK_OK;
    run->latest.block =
        (segment_block){begin, end, seams->prediction, seams->next_prediction != NULL,
                        .runs_once = !is_block(work) && end - begin <= own->block_frames};
    double log_prob;
    TRY(run_forward(run, &log_prob));
    own->log_prob += log_prob;
    if (work->per_sequence)
        work->per_sequence[k] = log_prob;
    if (seams->next_prediction)
        TRY(hand_over(run->passes->leaving(run->recursion), seams->next_prediction, seams->room));
    if (log_prob > -INFINITY)
        return work->backward ? run_backward(run) : ELMARK_OK;
    if (own->impossible_frame < 0)
        own->impossible_frame = run->latest.block.end - 1;
    return ELMARK_OK;
}

int elmark_run_blocks(group *own, const segment_passes *passes, void *self) {
    sequence_run run = {own, passes, self};
    int status = ELMARK_OK;
    for (int64_t k = own->first_sequence; k < own->end_sequence && status == ELMARK_OK; k++) {
        status = run_sequence(&run, k);
        while (pop_checkpoint(&run)) {
        }
    }
    return status;
}
