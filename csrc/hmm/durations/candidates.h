/* The segments of one state that may yet be part of the best path, and the paths behind them.
 *
 * Two segments of a state that are both under way will emit the same frames. Under a log-concave
 * law, and in any row of stages, the odds then only move towards the younger. So an older one is
 * dropped once it is beaten, and a new one is admitted only if it could ever lead. */
#ifndef ELMARK_DURATIONS_CANDIDATES_H
#define ELMARK_DURATIONS_CANDIDATES_H

#include "hmm/durations/segments.h"

/* Paths share their beginnings, and a segment is freed with the last reference to it. */
typedef struct {
    int64_t start, before; /* `before` also links the free ones */
    int64_t references;
    int state;
} segment;

typedef struct {
    segment *segments;
    int64_t used, capacity, first_free;
} segment_tree;

int elmark_grow_tree(segment_tree *tree);

/* Makes `segments[id]` with one reference, which takes over one to the segment before it. Returns
 * the id, or ELMARK_NO_MEMORY. */
static inline int64_t new_segment(segment_tree *tree, int state, int64_t start, int64_t before) {
    int64_t id = tree->first_free;
    if (id != NO_SEGMENT)
        tree->first_free = tree->segments[id].before;
    else if (tree->used < tree->capacity || elmark_grow_tree(tree) == ELMARK_OK)
        id = tree->used++;
    else
        return ELMARK_NO_MEMORY;
    tree->segments[id] = (segment){start, before, 1, state};
    return id;
}

static inline int64_t retain_segment(segment_tree *tree, int64_t id) {
    if (id != NO_SEGMENT)
        tree->segments[id].references++;
    return id;
}

static inline void release_segment(segment_tree *tree, int64_t id) {
    while (id != NO_SEGMENT && --tree->segments[id].references == 0) {
        int64_t before = tree->segments[id].before;
        tree->segments[id].before = tree->first_free;
        tree->first_free = id;
        id = before;
    }
}

typedef struct {
    double weight; /* the log probability of its path so far, but for its duration and `prefix` */
    int64_t start, segment;
} candidate;

typedef struct {
    candidate *items; /* from `head` up to `tail`, the oldest first */
    int64_t head, tail, capacity;
    double prefix; /* the latest log-likelihoods, which every weight lacks */
    duration_table table;
    /* If the chain `follows_stages`: for each item, the log probability of being in each stage. */
    int64_t n_stages;
    double *stages;
} candidates;

static inline bool has_candidates(const candidates *self) { return self->head < self->tail; }

static inline void drop_oldest(candidates *self, segment_tree *tree) {
    release_segment(tree, self->items[self->head++].segment);
}

static inline double *stages_of(const candidates *self, int64_t k) {
    return self->stages + k * self->n_stages;
}

/* Moves the list to the front of its block, or of a larger one if it is more than half full. */
int elmark_make_room(candidates *self);

/* Appends one, in its first stage. Gives a bare status. */
static inline int add_candidate(candidates *self, candidate newest) {
    if (self->tail == self->capacity && elmark_make_room(self) != ELMARK_OK)
        return ELMARK_NO_MEMORY;
    for (int64_t stage = 0; stage < self->n_stages; stage++)
        stages_of(self, self->tail)[stage] = stage ? -INFINITY : 0;
    self->items[self->tail++] = newest;
    return ELMARK_OK;
}

/* Takes every candidate through one step of the stages that begin at `first_stage`. `table` has
 * `width` columns. */
void elmark_step_stages(candidates *self, const double *table, int64_t width, int first_stage);

/* The log probability that a candidate is in any of its stages. */
double elmark_log_any_stage(const candidates *self, int64_t k);

#endif
