/* The processors that this process was given.
 *
 * Mostly they are the calling thread's. But under OMP_PROC_BIND and its like, GNU OpenMP pins the
 * thread that loads it to its first place, and new threads inherit that. Its places together are
 * then what the process had before. */
#ifndef ELMARK_AFFINITY_H
#define ELMARK_AFFINITY_H

#include <pthread.h>

int elmark_count_allowed_cpus(void);

/* Lets a thread that the caller has just started run on all of them. */
void elmark_unpin(pthread_t thread);

#endif
