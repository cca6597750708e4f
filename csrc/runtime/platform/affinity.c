#include "runtime/platform/affinity.h"

#include <unistd.h>

#ifdef __linux__
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Wheels carry copies under changed names. Only the first one loaded saw all processors. */
static int find_openmp(struct dl_phdr_info *library, size_t size, void *path) {
    (void)size;
    return strstr(library->dlpi_name, "/libgomp") &&
           snprintf(path, PATH_MAX, "%s", library->dlpi_name) > 0;
}

/* If `cpus` is the first place of that OpenMP library, adds all its other places. */
static bool add_places(void *openmp, cpu_set_t *cpus) {
    int (*count_places)(void), (*count_cpus)(int place);
    void (*list_cpus)(int place, int *ids);
    if (!(*(void **)&count_places = dlsym(openmp, "omp_get_num_places")) ||
        !(*(void **)&count_cpus = dlsym(openmp, "omp_get_place_num_procs")) ||
        !(*(void **)&list_cpus = dlsym(openmp, "omp_get_place_proc_ids")))
        return false;
    cpu_set_t all;
    CPU_ZERO(&all);
    for (int place = 0; place < count_places(); place++) {
        int ids[CPU_SETSIZE], count = count_cpus(place);
        if (count > CPU_SETSIZE)
            return false;
        list_cpus(place, ids);
        for (int k = 0; k < count; k++)
            CPU_SET(ids[k], &all);
        if (place == 0 && !CPU_EQUAL(&all, cpus))
            return false;
    }
    CPU_OR(cpus, cpus, &all);
    return true;
}

/* Returns whether OpenMP may have pinned the caller to `cpus`, which then become the process's. */
static bool undo_binding(cpu_set_t *cpus) {
    char path[PATH_MAX];
    if (!(getenv("OMP_PROC_BIND") || getenv("OMP_PLACES") || getenv("GOMP_CPU_AFFINITY")) ||
        !dl_iterate_phdr(find_openmp, path))
        return false;
    void *openmp = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (!openmp)
        return false;
    bool was_bound = add_places(openmp, cpus);
    dlclose(openmp);
    return was_bound;
}
#endif

int elmark_count_allowed_cpus(void) {
#ifdef __linux__
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0) {
        undo_binding(&cpus);
        return CPU_COUNT(&cpus);
    }
#endif
    return (int)sysconf(_SC_NPROCESSORS_ONLN);
}

void elmark_unpin(pthread_t thread) {
    (void)thread;
#ifdef __linux__
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0 && undo_binding(&cpus))
        pthread_setaffinity_np(thread, sizeof cpus, &cpus);
#endif
}
