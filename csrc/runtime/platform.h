/* All that the library asks of an operating system. platform/ has one file for each of POSIX,
 * Windows and none, and a port adds another. */
#ifndef ELMARK_PLATFORM_H
#define ELMARK_PLATFORM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* OS_ALIGNMENT is what elmark_os_allocate promises. OS_PAGES_ON_DEMAND says that fresh memory is
 * slow to touch, so that it pays to keep some. */
#if defined(ELMARK_NO_OS)
#define THREAD_LOCAL
typedef bool os_mutex, os_condition, os_once;
#define OS_MUTEX_INIT false
#define OS_CONDITION_INIT false
#define OS_ONCE_INIT false
enum { OS_ALIGNMENT = 1, OS_PAGES_ON_DEMAND = false };

#elif defined(_WIN32)
#define THREAD_LOCAL _Thread_local
/* Each of Windows' types is one pointer. Its header would flood the kernels with macros. */
typedef void *os_mutex, *os_condition, *os_once;
#define OS_MUTEX_INIT NULL
#define OS_CONDITION_INIT NULL
#define OS_ONCE_INIT NULL
enum { OS_ALIGNMENT = 1, OS_PAGES_ON_DEMAND = true };

#else
#include <pthread.h>
#define THREAD_LOCAL _Thread_local
typedef pthread_mutex_t os_mutex;
typedef pthread_cond_t os_condition;
typedef pthread_once_t os_once;
#define OS_MUTEX_INIT PTHREAD_MUTEX_INITIALIZER
#define OS_CONDITION_INIT PTHREAD_COND_INITIALIZER
#define OS_ONCE_INIT PTHREAD_ONCE_INIT
enum { OS_ALIGNMENT = 64, OS_PAGES_ON_DEMAND = true };
#endif

/* NULL if there is no memory. `free` takes the block back. */
void *elmark_os_allocate(size_t bytes);

/* An environment variable, or NULL. */
const char *elmark_os_setting(const char *name);
/* How many processors this process may keep busy. Each platform defines elmark_memory_limit too. */
int elmark_os_processors(void);
/* A clock that never goes back. */
int64_t elmark_os_now_ns(void);

/* Starts a thread that nobody joins and no signal reaches. False if the system refuses. */
bool elmark_os_start_thread(void *(*run)(void *unused));
void elmark_os_yield(void);
void elmark_os_once(os_once *done, void (*run)(void));

bool elmark_os_try_lock(os_mutex *mutex);
void elmark_os_lock(os_mutex *mutex);
void elmark_os_unlock(os_mutex *mutex);

enum { OS_FOREVER = -1 };
/* May return early. */
void elmark_os_wait(os_condition *condition, os_mutex *mutex, int64_t timeout_ns);
void elmark_os_wake_one(os_condition *condition);
void elmark_os_wake_all(os_condition *condition);

/* The rest does nothing outside POSIX. */
void elmark_os_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

/* Keeps pthread_cancel from ending a thread inside a call, which would leave a lock taken or
 * workers reading its stack. These go around whatever waits or reads a file. */
int elmark_os_defer_cancellation(void);
void elmark_os_restore_cancellation(int state);

#endif
