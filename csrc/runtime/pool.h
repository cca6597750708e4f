/* The one persistent pool of worker threads. A thread that waits for tasks runs them too, so no
 * result depends on a worker being there. */
#ifndef ELMARK_POOL_H
#define ELMARK_POOL_H

#include <stddef.h>
#include <stdint.h>

typedef int (*elmark_task)(void *context, int64_t index);

/* Submits task(context, i) for each i < count, and joins them. Tasks start in ascending order, and
 * none starts once one has failed. Returns a failed task's status. May be nested. Allocates
 * nothing. */
int elmark_parallel_for(int64_t count, elmark_task task, void *context);

/* Queues task(copy of arguments, 0), and returns its id or a negative status. After a fork the
 * child runs an unfinished task again from its start. */
int64_t elmark_submit(elmark_task task, const void *arguments, size_t bytes);
/* Waits for one submitted task. Joining it again does nothing. */
int elmark_join(int64_t id);
/* Waits for every task that this thread submitted. */
void elmark_join_all(void);

/* Nonzero if the running task should give up and return that status: the caller was interrupted,
 * or a sibling failed. Costs a clock reading; call it every few milliseconds at least. */
int elmark_poll(void);

enum { VALUES_PER_POLL = 1 << 16 }; /* of a loop that does little with each */

/* elmark_poll after a step of so many operations, unless it is too short to be worth the clock. */
static inline int elmark_poll_after(int64_t operations) {
    return operations >= 4096 ? elmark_poll() : 0;
}

#endif
