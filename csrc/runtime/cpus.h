#ifndef ELMARK_CPUS_H
#define ELMARK_CPUS_H

/* How many threads this process can keep busy, given its CPU affinity and cgroup quota. */
int elmark_usable_cpus(void);

/* The tightest CPU quota, rounded up, of the groups in `membership` (as /proc/self/cgroup) and
 * their ancestors, under the mount point `root`. INT_MAX if there is none. */
int elmark_cgroup_cpus(const char *membership, const char *root);

#endif
