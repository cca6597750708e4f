/* Checkpointing. A long sequence runs forward block by block, keeping only the message that enters
 * each. Then each block, from the last, runs forward again and backward. The caller's seams are
 * boundaries of the same kind. */
#ifndef ELMARK_DURATIONS_BLOCKS_H
#define ELMARK_DURATIONS_BLOCKS_H

#include "hmm/durations/groups.h"
#include "hmm/durations/messages.h"

/* The job's frames from `begin` up to `end`, all of one sequence. */
typedef struct {
    int64_t begin, end;
    const double *entering; /* NULL where the sequence starts */
    bool goes_on;
    /* Otherwise it may run twice, and must give the same bits. So it makes its tables of durations
     * anew, as their rounding depends on their size. */
    bool runs_once;
} segment_block;

static inline bool starts_sequence(const segment_block *block, int64_t t) {
    return t == block->begin && !block->entering;
}

static inline void end_block_at(segment_block *block, int64_t t) {
    block->end = t;
    block->goes_on = true;
}

/* Each takes the state of a recursion first. Statuses are bare. */
typedef struct {
    /* May end the block once it has `block_frames`, or at an impossible frame. `log_prob` is the
     * block's term of the score. */
    int (*forward)(void *self, segment_block *block, double *log_prob);
    /* These two follow `forward`. This gives a new message for the next block, or NULL. */
    double *(*leaving)(const void *self);
    /* `after` is the message of the next block, if it goes on. Unless the block starts its
     * sequence, `before` gets a new message. */
    int (*backward)(void *self, const double *after, double **before);
} segment_passes;

int elmark_run_blocks(group *own, const segment_passes *passes, void *self);

#endif
