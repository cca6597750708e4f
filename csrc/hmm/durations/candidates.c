#include "hmm/durations/candidates.h"

#include "runtime/memory.h"

enum { FIRST_CAPACITY = 16 };

int elmark_grow_tree(segment_tree *tree) {
    int64_t capacity = 2 * tree->capacity + FIRST_CAPACITY;
    segment *segments = elmark_allocate(capacity * sizeof *segments);
    if (!segments)
        return ELMARK_NO_MEMORY;
    if (tree->used)
        memcpy(segments, tree->segments, tree->used * sizeof *segments);
    elmark_release(tree->segments);
    *tree = (segment_tree){segments, tree->used, capacity, NO_SEGMENT};
    return ELMARK_OK;
}

int elmark_make_room(candidates *self) {
    int64_t count = self->tail - self->head, capacity = self->capacity;
    size_t stage_bytes = self->n_stages * sizeof(double);
    candidate *items = self->items;
    if (2 * count >= capacity) {
        capacity = 2 * capacity + FIRST_CAPACITY;
        if (!(items = elmark_allocate(capacity * (sizeof *items + stage_bytes))))
            return ELMARK_NO_MEMORY;
    }
    double *stages = (double *)(items + capacity);
    if (count) {
        memmove(items, self->items + self->head, count * sizeof *items);
        memmove(stages, stages_of(self, self->head), count * stage_bytes);
    }
    if (items != self->items)
        elmark_release(self->items);
    *self =
        (candidates){items, 0, count, capacity, self->prefix, self->table, self->n_stages, stages};
    return ELMARK_OK;
}

static double log_sum(double a, double b) {
    double high = fmax(a, b), low = fmin(a, b);
    return low > -INFINITY ? high + log1p(exp(low - high)) : high;
}

void elmark_step_stages(candidates *self, const double *table, int64_t width, int first_stage) {
    for (int64_t stage = self->n_stages - 1; stage >= 0 && has_candidates(self); stage--) {
        const double *diagonal = table + (first_stage + stage) * (width + 1);
        double stay = log(*diagonal), advance = stage ? log(diagonal[-width]) : 0;
        for (int64_t k = self->head; k < self->tail; k++) {
            double *own = stages_of(self, k) + stage;
            *own = log_sum(*own + stay, stage ? own[-1] + advance : -INFINITY);
        }
    }
}

double elmark_log_any_stage(const candidates *self, int64_t k) {
    double sum = -INFINITY;
    for (int64_t stage = 0; stage < self->n_stages; stage++)
        sum = log_sum(sum, stages_of(self, k)[stage]);
    return sum;
}
