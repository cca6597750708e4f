/* How much of the machine the control groups of Linux leave to this process. */
#ifndef ELMARK_QUOTAS_H
#define ELMARK_QUOTAS_H

#include <stdint.h>

typedef enum {
    QUOTA_OF_CPUS,
    QUOTA_OF_BYTES,
    QUOTA_OF_SWAP,           /* version 2 */
    QUOTA_OF_BYTES_AND_SWAP, /* version 1 */
} quota_kind;

/* The tightest quota, rounded up, of the groups in `membership` (as /proc/self/cgroup) and their
 * ancestors, under the mount point `root`. INT64_MAX if there is none. */
int64_t elmark_cgroup_quota(quota_kind kind, const char *membership, const char *root);

/* What those groups leave of the machine's memory and swap, together. */
int64_t elmark_cgroup_memory(int64_t memory, int64_t swap, const char *membership,
                             const char *root);

#endif
