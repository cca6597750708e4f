#include "runtime/platform.h"

#include <stdlib.h>
#include <windows.h>

#include "elmark.h"

_Static_assert(sizeof(SRWLOCK) == sizeof(os_mutex) &&
                   sizeof(CONDITION_VARIABLE) == sizeof(os_condition) &&
                   sizeof(INIT_ONCE) == sizeof(os_once),
               "platform.h stands in for these types");

void *elmark_os_allocate(size_t bytes) { return malloc(bytes); }

int64_t elmark_memory_limit(void) {
    MEMORYSTATUSEX status = {.dwLength = sizeof status};
    return GlobalMemoryStatusEx(&status) ? (int64_t)status.ullTotalPageFile : INT64_MAX;
}

const char *elmark_os_setting(const char *name) { return getenv(name); }

int elmark_os_processors(void) {
    DWORD_PTR own, all;
    bool known = GetProcessAffinityMask(GetCurrentProcess(), &own, &all) && own;
    return known ? __builtin_popcountll(own) : (int)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

int64_t elmark_os_now_ns(void) {
    LARGE_INTEGER ticks, per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&per_second);
    return (int64_t)(1e9 * (double)ticks.QuadPart / (double)per_second.QuadPart);
}

static DWORD WINAPI run_thread(void *run) {
    ((void *(*)(void *))run)(NULL);
    return 0;
}

bool elmark_os_start_thread(void *(*run)(void *)) {
    HMODULE library; /* workers may outlive a FreeLibrary, so the code must stay mapped */
    GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                       (const char *)run, &library);
    HANDLE thread = CreateThread(NULL, 0, run_thread, (void *)run, 0, NULL);
    if (thread)
        CloseHandle(thread);
    return thread != NULL;
}

void elmark_os_yield(void) { SwitchToThread(); }

static BOOL CALLBACK run_once(INIT_ONCE *done, void *run, void **result) {
    (void)done, (void)result;
    ((void (*)(void))run)();
    return TRUE;
}

void elmark_os_once(os_once *done, void (*run)(void)) {
    InitOnceExecuteOnce((INIT_ONCE *)done, run_once, (void *)run, NULL);
}

bool elmark_os_try_lock(os_mutex *mutex) { return TryAcquireSRWLockExclusive((SRWLOCK *)mutex); }
void elmark_os_lock(os_mutex *mutex) { AcquireSRWLockExclusive((SRWLOCK *)mutex); }
void elmark_os_unlock(os_mutex *mutex) { ReleaseSRWLockExclusive((SRWLOCK *)mutex); }

void elmark_os_wait(os_condition *condition, os_mutex *mutex, int64_t timeout_ns) {
    DWORD milliseconds = timeout_ns == OS_FOREVER ? INFINITE : (DWORD)(timeout_ns / 1000000);
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex, milliseconds, 0);
}

void elmark_os_wake_one(os_condition *condition) {
    WakeConditionVariable((CONDITION_VARIABLE *)condition);
}

void elmark_os_wake_all(os_condition *condition) {
    WakeAllConditionVariable((CONDITION_VARIABLE *)condition);
}

void elmark_os_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    (void)before, (void)in_parent, (void)in_child;
}
int elmark_os_defer_cancellation(void) { return 0; }
void elmark_os_restore_cancellation(int state) { (void)state; }
