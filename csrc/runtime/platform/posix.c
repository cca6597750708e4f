#include "runtime/platform.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#ifdef __linux__
#include <sys/sysinfo.h>
#endif

#include "elmark.h"
#include "runtime/platform/affinity.h"
#include "runtime/platform/quotas.h"
#include "runtime/sizes.h"

enum { HUGE_PAGE = 2 << 20, NS_PER_SECOND = 1000000000 };
static const char OWN_GROUPS[] = "/proc/self/cgroup", CGROUP_ROOT[] = "/sys/fs/cgroup";

void *elmark_os_allocate(size_t bytes) {
    void *memory;
    if (posix_memalign(&memory, bytes >= HUGE_PAGE ? HUGE_PAGE : OS_ALIGNMENT, bytes) != 0)
        return NULL;
#ifdef MADV_HUGEPAGE
    if (bytes >= HUGE_PAGE)
        madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    return memory;
}

int64_t elmark_memory_limit(void) {
    int64_t limit = INT64_MAX;
#ifdef __linux__
    int cancellation = elmark_os_defer_cancellation();
    struct sysinfo system;
    if (sysinfo(&system) == 0)
        limit = elmark_cgroup_memory((int64_t)system.totalram * system.mem_unit,
                                     (int64_t)system.totalswap * system.mem_unit, OWN_GROUPS,
                                     CGROUP_ROOT);
    elmark_os_restore_cancellation(cancellation);
#endif
    return limit;
}

const char *elmark_os_setting(const char *name) { return getenv(name); }

int elmark_os_processors(void) {
    int cancellation = elmark_os_defer_cancellation();
    int64_t quota = elmark_cgroup_quota(QUOTA_OF_CPUS, OWN_GROUPS, CGROUP_ROOT);
    elmark_os_restore_cancellation(cancellation);
    return (int)clamp64(elmark_count_allowed_cpus(), 1, quota);
}

static int64_t read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (int64_t)time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

int64_t elmark_os_now_ns(void) { return read_clock(CLOCK_MONOTONIC); }

bool elmark_os_start_thread(void *(*run)(void *)) {
    sigset_t all, previous; /* signals are for the program's own threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, run, NULL) == 0;
    if (started) {
        elmark_unpin(thread);
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return started;
}

void elmark_os_yield(void) { sched_yield(); }
void elmark_os_once(os_once *done, void (*run)(void)) { pthread_once(done, run); }

bool elmark_os_try_lock(os_mutex *mutex) { return pthread_mutex_trylock(mutex) == 0; }
void elmark_os_lock(os_mutex *mutex) { pthread_mutex_lock(mutex); }
void elmark_os_unlock(os_mutex *mutex) { pthread_mutex_unlock(mutex); }

void elmark_os_wait(os_condition *condition, os_mutex *mutex, int64_t timeout_ns) {
    if (timeout_ns == OS_FOREVER) {
        pthread_cond_wait(condition, mutex);
        return;
    }
    int64_t until = read_clock(CLOCK_REALTIME) + timeout_ns;
    pthread_cond_timedwait(
        condition, mutex,
        &(struct timespec){.tv_sec = until / NS_PER_SECOND, .tv_nsec = until % NS_PER_SECOND});
}

void elmark_os_wake_one(os_condition *condition) { pthread_cond_signal(condition); }
void elmark_os_wake_all(os_condition *condition) { pthread_cond_broadcast(condition); }

void elmark_os_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    pthread_atfork(before, in_parent, in_child);
}

int elmark_os_defer_cancellation(void) {
    int previous;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous);
    return previous;
}

void elmark_os_restore_cancellation(int state) { pthread_setcancelstate(state, &state); }
