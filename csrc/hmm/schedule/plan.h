/* Cuts a job's frames into pieces, and groups pieces into walks. */
#ifndef ELMARK_PLAN_H
#define ELMARK_PLAN_H

#include "hmm/schedule/cost.h"

typedef struct {
    piece *pieces; /* in the order of their frames */
    int64_t n_pieces;
    bool has_seams;
    piece **order;        /* room for all pieces */
    int64_t *walk_starts; /* room for all pieces, and one more */
    void *memory;         /* for elmark_release */
} plan;

/* Needs at least one frame. Gives a bare status. */
int elmark_plan(const job *work, plan *out);

/* Whether the plan has left one long sequence whole, which can be run from both ends. */
bool elmark_suits_both_ends(const job *work, const plan *cuts);

/* Bounds for the job's plan, which hold for fewer frames and for a lesser backward pass too. */
int64_t elmark_most_pieces(const job *work);
size_t elmark_plan_bytes(const job *work);

/* Sorts the first `count` of self->order, and returns the number of walks that they make. Walk k
 * takes the pieces from walk_starts[k] up to walk_starts[k + 1]; one alone goes across states. */
int64_t elmark_group_pieces(const job *work, plan *self, int64_t count, bool backward);

#endif
