#ifndef ELMARK_CPUS_H
#define ELMARK_CPUS_H

/* ELMARK_NUM_THREADS, or else what the CPU affinity, the cgroup quota and OMP_NUM_THREADS allow. */
int elmark_default_threads(void);

/* The tightest CPU quota, rounded up, of the groups in `membership` (as /proc/self/cgroup) and
 * their ancestors, under the mount point `root`. INT_MAX if there is none. */
int elmark_cgroup_cpus(const char *membership, const char *root);

#endif
