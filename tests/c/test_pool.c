/* The pool under stress, and the reading of CPU quotas. */
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "elmark.h"
#include "runtime/cpus.h"
#include "runtime/pool.h"

enum { CALLERS = 4, ROUNDS = 200, COLUMNS = 16 };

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

static void fork_and_use_the_pool(void) {
#ifndef ELMARK_SANITIZED /* the sanitizers' own locks do not survive a fork among threads */
    pid_t child = fork();
    if (child == 0)
        _exit(nested_sum_is_right() && array_muls_are_right(false) ? 0 : 1);
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
#endif
}

static void test_many_callers_with_forks_and_resizing(void) {
    pthread_t callers[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        CHECK(pthread_create(callers + i, NULL, call_repeatedly, NULL) == 0);
    for (int i = 0; i < 10 && !getenv("ELMARK_TEST_EMULATED"); i++)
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

static void test_bad_tasks(void) {
    double x = 1;
    int index;
    CHECK(elmark_do_array_mul(0, 1, &x, &x, &x, &x, &index) == ELMARK_INVALID);
    CHECK(elmark_do_array_mul(1, -1, &x, &x, &x, &x, &index) == ELMARK_INVALID);
    CHECK(elmark_do_array_mul(1, 1, NULL, &x, &x, &x, &index) == ELMARK_INVALID);
    CHECK(elmark_join_array_mul(0) == ELMARK_INVALID &&
          elmark_join_array_mul(INT64_MAX) == ELMARK_INVALID);
}

static void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

/* In a made-up tree of control groups, inside the build folder. */
static void test_quotas(void) {
    const char *folders[] = {"groups", "groups/a", "groups/a/b", "groups/cpu,cpuacct"};
    for (int i = 0; i < 4; i++)
        mkdir(folders[i], 0700);
    write_file("groups/a/cpu.max", "250000 100000\n");
    write_file("groups/a/b/cpu.max", "max 100000\n");
    write_file("groups/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
    write_file("groups/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    write_file("groups/v2", "0::/a/b\n");
    write_file("groups/v1", "5:memory:/a\n4:cpu,cpuacct:/not/mounted/here\n");
    write_file("groups/free", "0::/\n");
    CHECK(elmark_cgroup_cpus("groups/v2", "groups") == 3);
    CHECK(elmark_cgroup_cpus("groups/v1", "groups") == 1);
    CHECK(elmark_cgroup_cpus("groups/free", "groups") == INT_MAX);
}

int main(void) {
    test_many_callers_with_forks_and_resizing();
    test_failure_and_interruption_stop_all_tasks();
    test_bad_tasks();
    test_quotas();
    return finish();
}
