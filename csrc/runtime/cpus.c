#include "runtime/cpus.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "elmark.h"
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

static int64_t quota_of(const char *folder) {
    long long quota = -1, period = -1;
    read_numbers(folder, "cpu.max", &quota, &period);       /* cgroup v2 */
    read_numbers(folder, "cpu.cfs_quota_us", &quota, NULL); /* cgroup v1 */
    read_numbers(folder, "cpu.cfs_period_us", &period, NULL);
    return quota > 0 && period > 0 ? ceil_div(quota, period) : INT_MAX;
}

int elmark_cgroup_cpus(const char *membership, const char *root) {
    FILE *file = fopen(membership, "re");
    if (!file)
        return INT_MAX;
    int64_t cpus = INT_MAX;
    char line[PATH_BYTES], folder[2 * PATH_BYTES];
    while (fgets(line, sizeof line, file)) { /* id:controllers:path */
        line[strcspn(line, "\n")] = '\0';
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group)
            continue;
        *group++ = '\0';
        if (*controllers && !strstr(controllers, "cpu"))
            continue;
        for (char *end = strchr(group, '\0'); end; end = strrchr(group, '/')) {
            *end = '\0';
            snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, group);
            cpus = min64(cpus, quota_of(folder));
        }
    }
    fclose(file);
    return (int)cpus;
}

static int usable_cpus(void) {
    int64_t cpus = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        cpus = CPU_COUNT(&allowed);
    cpus = min64(cpus, elmark_cgroup_cpus("/proc/self/cgroup", "/sys/fs/cgroup"));
#endif
    return (int)max64(cpus, 1);
}

static int64_t setting(const char *name, int64_t otherwise) {
    const char *text = getenv(name);
    int64_t value = text ? strtol(text, NULL, 10) : 0;
    return value > 0 ? value : otherwise;
}

int elmark_default_threads(void) {
    /* joblib, Dask and batch systems give each of their processes its share in OpenMP's name. */
    int64_t share = min64(usable_cpus(), setting("OMP_NUM_THREADS", INT_MAX));
    return (int)min64(setting("ELMARK_NUM_THREADS", share), ELMARK_MAX_THREADS);
}
