/* Divides items among pool tasks. */
#ifndef ELMARK_ELM_SPLIT_H
#define ELMARK_ELM_SPLIT_H

#include "runtime/fpmode.h"
#include "runtime/sizes.h"

/* Multiply-adds that repay handing a task to another thread; an activation counts as 24. */
enum { TASK_WORK = 1 << 20, ACTIVATION_WORK = 24 };

typedef struct {
    int64_t items, unit, tasks;
} split;

/* At most `most` tasks, each of whole units, and none much below TASK_WORK. */
static inline split split_work(int64_t items, int64_t unit, int64_t item_work, int64_t most) {
    int64_t worthwhile = items / ceil_div(TASK_WORK, max64(item_work, 1));
    return (split){items, unit, clamp64(min64(worthwhile, ceil_div(items, unit)), 1, most)};
}

/* The first item of a task; for `tasks`, the end of the last. */
static inline int64_t split_start(split s, int64_t task) {
    return min64(ceil_div(s.items, s.unit) * task / s.tasks * s.unit, s.items);
}

/* Adds up `size` values of each task, in the order of the tasks. */
static inline void sum_shares(const double *shares, int64_t tasks, int64_t size, double *sums) {
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    for (int64_t i = 0; i < size; i++) {
        sums[i] = 0;
        for (int64_t task = 0; task < tasks; task++)
            sums[i] += shares[task * size + i];
    }
    fpmode_restore(mode);
}

#endif
