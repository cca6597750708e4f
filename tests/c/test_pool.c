/* The pool under stress, and the reading of quotas. */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "elmark.h"
#include "runtime/memory.h"
#include "runtime/platform/quotas.h"
#include "runtime/pool.h"

enum { CALLERS = 12, ROUNDS = 200, COLUMNS = 16 };

static int add_index(void *total, int64_t index) {
    atomic_fetch_add((atomic_llong *)total, index);
    return ELMARK_OK;
}

static int add_nested(void *total, int64_t index) {
    return elmark_parallel_for(index, add_index, total);
}

static bool nested_sum_is_right(void) {
    atomic_llong total = 0;
    return elmark_parallel_for(10, add_nested, &total) == ELMARK_OK && total == 120;
}

static bool array_muls_are_right(bool join_each) {
    static const double previous[] = {1, 3, 2}, column[] = {2, 1, 1.5};
    double emissions[COLUMNS], best[COLUMNS];
    int best_index[COLUMNS];
    int64_t ids[COLUMNS];
    for (int c = 0; c < COLUMNS; c++) {
        emissions[c] = c;
        ids[c] =
            elmark_do_array_mul(3, 1, previous, column, emissions + c, best + c, best_index + c);
    }
    bool right = join_each || elmark_join_all_array_mul() == 0;
    for (int c = COLUMNS - 1; c >= 0; c--)
        right &= (!join_each || elmark_join_array_mul(ids[c]) == 0) && best[c] == 3 * c &&
                 best_index[c] == 1;
    return right;
}

static void *call_repeatedly(void *unused) {
    for (int round = 0; round < ROUNDS; round++) {
        CHECK(nested_sum_is_right());
        CHECK(array_muls_are_right(round % 2));
        if (round % 16 == 0)
            CHECK(elmark_set_num_threads(1 + round / 16 % 5) == ELMARK_OK);
    }
    return unused;
}

/* The locks of the sanitizers and of qemu do not survive a fork among threads. */
static bool may_fork(void) {
#ifdef ELMARK_SANITIZED
    return false;
#else
    return !getenv("ELMARK_TEST_EMULATED");
#endif
}

static void fork_and_use_the_pool(void) {
    pid_t child = fork();
    if (child == 0)
        _exit(nested_sum_is_right() && array_muls_are_right(false) ? 0 : 1);
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void test_many_callers_with_forks_and_resizing(void) {
    pthread_t callers[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        CHECK(pthread_create(callers + i, NULL, call_repeatedly, NULL) == 0);
    for (int i = 0; i < 50 && may_fork(); i++)
        fork_and_use_the_pool();
    for (int i = 0; i < CALLERS; i++)
        pthread_join(callers[i], NULL);
}

static int poll_forever(void *unused, int64_t index) {
    (void)unused, (void)index;
    int status;
    while ((status = elmark_poll()) == ELMARK_OK)
        usleep(100);
    return status;
}

static int fail_first(void *unused, int64_t index) {
    return index == 0 ? ELMARK_NO_MEMORY : poll_forever(unused, index);
}
static int interrupt(void) { return 1; }

static void test_failure_and_interruption_stop_all_tasks(void) {
    elmark_set_num_threads(3);
    CHECK(elmark_parallel_for(1000, fail_first, NULL) == ELMARK_NO_MEMORY);
    elmark_set_interrupt_check(interrupt);
    CHECK(elmark_parallel_for(1000, poll_forever, NULL) == ELMARK_CANCELLED);
    elmark_set_interrupt_check(NULL);
    CHECK(nested_sum_is_right());
}

static atomic_int in_flight;
static atomic_bool released;

static int wait_for_release(void *unused, int64_t index) {
    (void)unused, (void)index;
    in_flight++;
    while (!released && elmark_poll() == ELMARK_OK)
        usleep(100);
    return ELMARK_OK;
}

static void *call_until_released(void *status) {
    *(int *)status = elmark_parallel_for(3, wait_for_release, NULL);
    pthread_testcancel();
    return NULL;
}

static void test_a_cancelled_thread_finishes_its_call(void) {
    pthread_t caller;
    int status = 1;
    void *result;
    elmark_set_num_threads(3);
    CHECK(pthread_create(&caller, NULL, call_until_released, &status) == 0);
    while (in_flight < 3)
        sched_yield();
    pthread_cancel(caller);
    usleep(20000);
    released = true;
    CHECK(pthread_join(caller, &result) == 0 && result == PTHREAD_CANCELED && status == ELMARK_OK);
    CHECK(nested_sum_is_right());
}

static pid_t forked = -1;

static int fork_once(void) {
    if (in_flight < 3 || forked >= 0)
        return 0;
    forked = fork();
    released = true;
    CHECK(nested_sum_is_right());
    return 0;
}

/* As a signal handler of Python's may. */
static void test_the_interrupt_check_may_fork(void) {
    in_flight = 0;
    released = false;
    elmark_set_interrupt_check(fork_once);
    int status = elmark_parallel_for(3, wait_for_release, NULL);
    elmark_set_interrupt_check(NULL);
    if (forked == 0)
        _exit(status != ELMARK_CANCELLED || !nested_sum_is_right() || finish());
    CHECK(status == ELMARK_OK);
    CHECK(waitpid(forked, &status, 0) == forked && status == 0);
}

static int count_up(void *counter, int64_t index) {
    (void)index;
    ++**(atomic_int **)counter;
    return ELMARK_OK;
}

static void *submit_and_leave(void *id) {
    *(int64_t *)id = elmark_submit(count_up, &(atomic_int *){&in_flight}, sizeof(atomic_int *));
    return NULL;
}

static void test_a_task_outlives_its_thread(int threads) {
    pthread_t submitter;
    int64_t id = 0;
    elmark_set_num_threads(threads);
    in_flight = 0;
    CHECK(pthread_create(&submitter, NULL, submit_and_leave, &id) == 0 &&
          pthread_join(submitter, NULL) == 0);
    CHECK(elmark_join(id) == ELMARK_OK && in_flight == 1);
}

static int never_end(void *unused, int64_t index) {
    (void)unused, (void)index;
    while (pause())
        ;
    return ELMARK_OK;
}

/* The test is that main then returns: with two tasks running, and more in the queue. */
static void leave_tasks_pending(void) {
    elmark_set_num_threads(3);
    for (int i = 0; i < 10; i++)
        CHECK(elmark_submit(never_end, "", 0) > 0);
    usleep(10000);
}

static void test_bad_tasks(void) {
    double x = 1;
    int index;
    CHECK(elmark_do_array_mul(0, 1, &x, &x, &x, &x, &index) == ELMARK_INVALID);
    CHECK(elmark_do_array_mul(1, -1, &x, &x, &x, &x, &index) == ELMARK_INVALID);
    CHECK(elmark_do_array_mul(1, 1, NULL, &x, &x, &x, &index) == ELMARK_INVALID);
    CHECK(elmark_join_array_mul(0) == ELMARK_INVALID &&
          elmark_join_array_mul(INT64_MAX) == ELMARK_INVALID);
}

static void *release(void *block) {
    elmark_release(block);
    return NULL;
}

static void test_a_thread_gets_its_own_memory_back(void) {
#ifndef ELMARK_SANITIZED
    elmark_trim_memory();
    void *own = elmark_allocate(5000), *newer = elmark_allocate(5000);
    elmark_release(own);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, release, newer) == 0 && pthread_join(thread, NULL) == 0);
    CHECK(elmark_allocate(5000) == own && elmark_allocate(5000) == newer);
    elmark_release(own);
    elmark_release(newer);
#else
    (void)release; /* nothing is kept for reuse */
#endif
}

static void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

/* In a made-up tree of control groups, inside the build folder. */
static void test_quotas(void) {
    const char *folders[] = {"groups", "groups/a", "groups/a/b", "groups/cpu", "groups/memory"};
    for (int i = 0; i < 5; i++)
        mkdir(folders[i], 0700);
    write_file("groups/a/cpu.max", "250000 100000\n");
    write_file("groups/a/b/cpu.max", "max 100000\n");
    write_file("groups/cpu/cpu.cfs_quota_us", "50000\n");
    write_file("groups/cpu/cpu.cfs_period_us", "100000\n");
    write_file("groups/v2", "0::/a/b\n");
    write_file("groups/v1", "5:memory:/a\n6:cpuset:/a\n4:cpuacct,cpu:/not/mounted/here\n");
    write_file("groups/free", "0::/\n");
    CHECK(elmark_cgroup_quota(QUOTA_OF_CPUS, "groups/v2", "groups") == 3);
    CHECK(elmark_cgroup_quota(QUOTA_OF_CPUS, "groups/v1", "groups") == 1);
    CHECK(elmark_cgroup_quota(QUOTA_OF_CPUS, "groups/free", "groups") == INT64_MAX);
    write_file("groups/a/memory.max", "max\n");
    write_file("groups/a/b/memory.max", "8589934592\n");
    write_file("groups/memory/memory.limit_in_bytes", "9223372036854771712\n");
    CHECK(elmark_cgroup_quota(QUOTA_OF_BYTES, "groups/v2", "groups") == INT64_C(8) << 30);
    CHECK(elmark_cgroup_quota(QUOTA_OF_BYTES, "groups/v1", "groups") ==
          INT64_C(9223372036854771712));
    int64_t memory = INT64_C(16) << 30;
    write_file("groups/a/memory.swap.max", "max\n");
    CHECK(elmark_cgroup_memory(memory, 5000, "groups/v2", "groups") == memory / 2 + 5000);
    write_file("groups/a/memory.swap.max", "300\n");
    CHECK(elmark_cgroup_memory(memory, 5000, "groups/v2", "groups") == memory / 2 + 300);
    write_file("groups/a/memory.swap.max", "0\n");
    CHECK(elmark_cgroup_memory(memory, 5000, "groups/v2", "groups") == memory / 2);
    write_file("groups/memory/memory.memsw.limit_in_bytes", "17179869284\n");
    CHECK(elmark_cgroup_memory(memory, 5000, "groups/v1", "groups") == memory + 100);
}

int main(void) {
    test_many_callers_with_forks_and_resizing();
    test_failure_and_interruption_stop_all_tasks();
    test_a_cancelled_thread_finishes_its_call();
    if (may_fork())
        test_the_interrupt_check_may_fork();
    test_a_task_outlives_its_thread(1);
    test_a_task_outlives_its_thread(3);
    test_bad_tasks();
    test_a_thread_gets_its_own_memory_back();
    test_quotas();
    leave_tasks_pending();
    return finish();
}
