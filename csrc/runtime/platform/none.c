/* One thread, no clock and no environment: a microcontroller, or WebAssembly. */
#include "runtime/platform.h"

#include <stdlib.h>

#include "elmark.h"

void *elmark_os_allocate(size_t bytes) { return malloc(bytes); }
int64_t elmark_memory_limit(void) { return INT64_MAX; }

const char *elmark_os_setting(const char *name) { return (void)name, NULL; }
int elmark_os_processors(void) { return 1; }

/* Each reading is 0.1 s after the last, so the interrupt check is due at every poll. */
int64_t elmark_os_now_ns(void) {
    static int64_t now;
    return now += 100000000;
}

bool elmark_os_start_thread(void *(*run)(void *)) { return (void)run, false; }
void elmark_os_yield(void) {}

void elmark_os_once(os_once *done, void (*run)(void)) {
    if (!*done)
        run();
    *done = true;
}

bool elmark_os_try_lock(os_mutex *mutex) { return (void)mutex, true; }
void elmark_os_lock(os_mutex *mutex) { (void)mutex; }
void elmark_os_unlock(os_mutex *mutex) { (void)mutex; }

void elmark_os_wait(os_condition *condition, os_mutex *mutex, int64_t timeout_ns) {
    (void)condition, (void)mutex, (void)timeout_ns;
}
void elmark_os_wake_one(os_condition *condition) { (void)condition; }
void elmark_os_wake_all(os_condition *condition) { (void)condition; }

void elmark_os_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    (void)before, (void)in_parent, (void)in_child;
}
int elmark_os_defer_cancellation(void) { return 0; }
void elmark_os_restore_cancellation(int state) { (void)state; }
