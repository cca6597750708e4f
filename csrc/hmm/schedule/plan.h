/* Cuts a job's frames into chunks, and groups chunks into recursions. */
#ifndef ELMARK_PLAN_H
#define ELMARK_PLAN_H

#include "hmm/schedule/cost.h"

typedef struct {
    chunk *chunks; /* in the order of their frames */
    int64_t n_chunks;
    bool has_boundaries;
    chunk **order;             /* room for all chunks */
    int64_t *recursion_starts; /* room for all chunks, and one more */
    void *memory;              /* for elmark_release */
} plan;

/* Needs at least one frame. Gives a bare status. */
int elmark_plan(const job *work, plan *out);

/* Whether the plan has left one long sequence whole, which can be run from both ends. */
bool elmark_suits_both_ends(const job *work, const plan *cuts);

/* Bounds for the job's plan, which hold for fewer frames and for a lesser backward pass too. */
int64_t elmark_most_chunks(const job *work);
size_t elmark_plan_bytes(const job *work);

/* Sorts the first `count` of self->order, and returns the number of recursions that they make.
 * Recursion k takes the chunks from recursion_starts[k] up to recursion_starts[k + 1]; one alone
 * goes across states. */
int64_t elmark_group_chunks(const job *work, plan *self, int64_t count, bool backward);

#endif
