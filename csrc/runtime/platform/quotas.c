#include "runtime/platform/quotas.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "runtime/sizes.h"

enum { PATH_BYTES = 1024 };

/* Leaves the numbers as they are where the file is missing or says "max". */
static void read_numbers(const char *folder, const char *name, long long *first,
                         long long *second) {
    char path[2 * PATH_BYTES + 32];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    long long numbers[2];
    int count = fscanf(file, "%lld %lld", &numbers[0], &numbers[1]);
    if (count >= 1)
        *first = numbers[0];
    if (count == 2 && second)
        *second = numbers[1];
    fclose(file);
}

/* Where a kind has several names, version 2 has the first, and version 1 the others. */
static int64_t quota_of(quota_kind kind, const char *folder) {
    long long quota = -1, period = 1;
    if (kind == QUOTA_OF_CPUS) {
        read_numbers(folder, "cpu.max", &quota, &period);
        read_numbers(folder, "cpu.cfs_quota_us", &quota, NULL);
        read_numbers(folder, "cpu.cfs_period_us", &period, NULL);
    } else if (kind == QUOTA_OF_SWAP) {
        read_numbers(folder, "memory.swap.max", &quota, NULL);
        return quota >= 0 ? quota : INT64_MAX;
    } else if (kind == QUOTA_OF_BYTES_AND_SWAP) {
        read_numbers(folder, "memory.memsw.limit_in_bytes", &quota, NULL);
    } else {
        read_numbers(folder, "memory.max", &quota, NULL);
        read_numbers(folder, "memory.limit_in_bytes", &quota, NULL);
    }
    return quota > 0 && period > 0 ? (quota - 1) / period + 1 : INT64_MAX;
}

static bool is_listed(const char *name, char *list) {
    for (char *item, *rest; (item = strtok_r(list, ",", &rest)); list = NULL)
        if (strcmp(item, name) == 0)
            return true;
    return false;
}

int64_t elmark_cgroup_quota(quota_kind kind, const char *membership, const char *root) {
    FILE *file = fopen(membership, "re");
    if (!file)
        return INT64_MAX;
    int64_t quota = INT64_MAX;
    char line[PATH_BYTES], folder[2 * PATH_BYTES];
    while (fgets(line, sizeof line, file)) { /* id:controllers:path */
        line[strcspn(line, "\n")] = '\0';
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group)
            continue;
        *group++ = '\0';
        /* Version 1 mounts controllers together in any order, with a link for each. */
        const char *mount = !*controllers ? "" : kind == QUOTA_OF_CPUS ? "cpu" : "memory";
        if (*mount && !is_listed(mount, controllers))
            continue;
        for (char *end = strchr(group, '\0'); end; end = strrchr(group, '/')) {
            *end = '\0';
            snprintf(folder, sizeof folder, "%s/%s%s", root, mount, group);
            quota = min64(quota, quota_of(kind, folder));
        }
    }
    fclose(file);
    return quota;
}

int64_t elmark_cgroup_memory(int64_t memory, int64_t swap, const char *membership,
                             const char *root) {
    return min64(min64(memory, elmark_cgroup_quota(QUOTA_OF_BYTES, membership, root)) +
                     min64(swap, elmark_cgroup_quota(QUOTA_OF_SWAP, membership, root)),
                 elmark_cgroup_quota(QUOTA_OF_BYTES_AND_SWAP, membership, root));
}
