#include "runtime/pool.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/platform.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

enum {
    SPIN_NS = 100000, /* about the cost of a sleep and a wake-up */
    YIELD_NS = 5000,
    INTERRUPT_CHECK_NS = 40000000,
    THREAD_RETRY_NS = 100000000,
    LOCK_SPINS = 200,
};

/* `count` tasks of one function. It is in the queue until the last of them has finished. */
typedef struct batch {
    elmark_task task;
    void *context;
    int64_t count, started, finished;
    atomic_int status;
    const struct batch *parent; /* whose task made this one */
    int64_t id, owner;          /* nonzero for a submitted task */
    void *allocation;           /* the batch itself, if the pool has to free it */
    struct batch *previous, *next;
    _Alignas(max_align_t) char arguments[];
} batch;

static struct {
    os_mutex mutex; /* guards everything here, and the counters of each batch */
    os_condition work_added, work_finished;
    atomic_uint additions, completions; /* what a spinning thread watches */
    batch *first, *last;
    int n_threads; /* 0 until first needed */
    int n_workers;
    int64_t last_id, last_owner, next_thread_retry;
} pool = {
    .mutex = OS_MUTEX_INIT, .work_added = OS_CONDITION_INIT, .work_finished = OS_CONDITION_INIT};

static _Atomic(elmark_interrupt_check) interrupt_check;

static THREAD_LOCAL struct {
    batch *running;
    int64_t owner, next_interrupt_check;
    bool is_worker;
} this_thread;

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* The mutex is held for nanoseconds, so sleeping on it would cost more than the wait. */
static void lock(void) {
    for (int spin = 0; spin < LOCK_SPINS; spin++) {
        if (elmark_os_try_lock(&pool.mutex))
            return;
        relax();
    }
    elmark_os_lock(&pool.mutex);
}

static void unlock(void) { elmark_os_unlock(&pool.mutex); }

/* Drops the lock for a short spin. Returns whether `counter` has moved.
 *
 * A worker offers its processor to others now, while it holds no task. Otherwise the scheduler
 * would take it in the middle of one, and the caller would wait out a whole time slice. */
static bool spin_on(const atomic_uint *counter) {
    unsigned seen = *counter;
    unlock();
    int64_t start = elmark_os_now_ns(), next_yield = this_thread.is_worker ? start : INT64_MAX;
    for (int64_t now = start; *counter == seen && now < start + SPIN_NS; now = elmark_os_now_ns()) {
        if (now >= next_yield) {
            elmark_os_yield();
            next_yield = now + YIELD_NS;
        }
        relax();
    }
    lock();
    return *counter != seen;
}

static void record_failure(batch *tasks, int status) {
    int none = ELMARK_OK;
    if (status != ELMARK_OK)
        atomic_compare_exchange_strong(&tasks->status, &none, status);
}

static int run_task(batch *tasks, int64_t index) {
    batch *outer = this_thread.running;
    this_thread.running = tasks;
    if (tasks->status == ELMARK_OK)
        record_failure(tasks, tasks->task(tasks->context, index));
    this_thread.running = outer;
    return tasks->status;
}

/* The functions from here to the public ones are called with the lock held. */

static void dequeue(batch *tasks) {
    *(tasks->previous ? &tasks->previous->next : &pool.first) = tasks->next;
    *(tasks->next ? &tasks->next->previous : &pool.last) = tasks->previous;
    free(tasks->allocation);
}

static void run_next_task(batch *tasks) {
    int64_t index = tasks->started++;
    unlock();
    run_task(tasks, index);
    lock();
    if (++tasks->finished == tasks->count) {
        dequeue(tasks);
        pool.completions++;
        elmark_os_wake_all(&pool.work_finished);
    }
}

static void *work(void *unused) {
    this_thread.is_worker = true;
    fpmode_enter(KEEP_DENORMALS);
    lock();
    while (pool.n_workers < pool.n_threads) {
        batch *tasks = pool.first;
        while (tasks && tasks->started == tasks->count)
            tasks = tasks->next;
        if (tasks)
            run_next_task(tasks);
        else if (!spin_on(&pool.additions))
            elmark_os_wait(&pool.work_added, &pool.mutex, OS_FOREVER);
    }
    pool.n_workers--;
    unlock();
    return unused;
}

/* If the system refuses a thread, the pool goes on with those it has, and asks again later. */
static void start_workers(void) {
    if (elmark_os_now_ns() < pool.next_thread_retry)
        return;
    while (pool.n_workers + 1 < pool.n_threads && elmark_os_start_thread(work))
        pool.n_workers++;
    if (pool.n_workers + 1 < pool.n_threads)
        pool.next_thread_retry = elmark_os_now_ns() + THREAD_RETRY_NS;
}

static int64_t setting(const char *name, int64_t otherwise) {
    const char *text = elmark_os_setting(name);
    int64_t value = text ? strtol(text, NULL, 10) : 0;
    return value > 0 ? value : otherwise;
}

static int default_threads(void) {
    /* joblib, Dask and batch systems give each of their processes its share in OpenMP's name. */
    int64_t share = min64(elmark_os_processors(), setting("OMP_NUM_THREADS", INT64_MAX));
    return (int)min64(setting("ELMARK_NUM_THREADS", share), ELMARK_MAX_THREADS);
}

static int thread_count(void) {
    if (pool.n_threads == 0)
        pool.n_threads = default_threads();
    return pool.n_threads;
}

static void enqueue(batch *tasks) {
    if (pool.n_workers + 1 < thread_count())
        start_workers();
    tasks->previous = pool.last;
    *(pool.last ? &pool.last->next : &pool.first) = tasks;
    pool.last = tasks;
    pool.additions++;
    for (int64_t i = min64(tasks->count, pool.n_workers); i > 0; i--)
        elmark_os_wake_one(&pool.work_added);
}

/* Returns when some batch has finished, or it is time to check for an interrupt. */
static void await_completion(void) {
    if (!spin_on(&pool.completions))
        elmark_os_wait(&pool.work_finished, &pool.mutex, INTERRUPT_CHECK_NS);
}

/* The first submitted task with this id or of this owner, among the unstarted ones if so asked.
 * Ids ascend along the queue. */
static batch *find_submitted(int64_t id, int64_t owner, bool unstarted) {
    for (batch *tasks = pool.first; tasks && (id < 0 || tasks->id <= id); tasks = tasks->next)
        if ((tasks->id == id || tasks->owner == owner) && !(unstarted && tasks->started))
            return tasks;
    return NULL;
}

/* One of the arguments is -1. While a worker has the task, the thread runs others of its own. */
static void join_submitted(int64_t id, int64_t owner) {
    int cancellation = elmark_os_defer_cancellation();
    for (batch *tasks; (tasks = find_submitted(id, owner, false));) {
        if (tasks->started)
            tasks = this_thread.owner ? find_submitted(-1, this_thread.owner, true) : NULL;
        if (tasks)
            run_next_task(tasks);
        else
            await_completion();
    }
    elmark_os_restore_cancellation(cancellation);
}

/* The child has none of the other threads. Submitted tasks start anew, and calls are cancelled:
 * this thread is inside one only if its interrupt check has forked. */
static void restart_in_child(void) {
    pool.n_workers = 0;
    pool.work_added = pool.work_finished = (os_condition)OS_CONDITION_INIT;
    this_thread.running = NULL;
    for (batch *tasks = pool.first, *next; tasks; tasks = next) {
        next = tasks->next;
        if (tasks->id) {
            tasks->started = 0;
        } else {
            tasks->started = tasks->finished = tasks->count;
            tasks->status = ELMARK_CANCELLED;
            dequeue(tasks);
        }
    }
    unlock();
}

__attribute__((constructor)) static void guard_against_fork(void) {
    elmark_os_at_fork(lock, unlock, restart_in_child);
}

static int poll_batch(const batch *tasks) {
    for (; tasks; tasks = tasks->parent)
        if (tasks->status != ELMARK_OK)
            return tasks->status;
    elmark_interrupt_check check = interrupt_check;
    if (!check || this_thread.is_worker || elmark_os_now_ns() < this_thread.next_interrupt_check)
        return ELMARK_OK;
    this_thread.next_interrupt_check = elmark_os_now_ns() + INTERRUPT_CHECK_NS;
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    int interrupted = check();
    fpmode_restore(mode);
    return interrupted ? ELMARK_CANCELLED : ELMARK_OK;
}

int elmark_poll(void) { return poll_batch(this_thread.running); }

int elmark_parallel_for(int64_t count, elmark_task task, void *context) {
    batch tasks = {.task = task, .context = context, .count = count, .parent = this_thread.running};
    if (count <= 1 || elmark_has_workspace()) {
        for (int64_t index = 0; index < count; index++)
            run_task(&tasks, index);
        return tasks.status;
    }
    int cancellation = elmark_os_defer_cancellation();
    lock();
    enqueue(&tasks);
    while (tasks.started < count)
        run_next_task(&tasks);
    while (tasks.finished < count) {
        await_completion();
        if (tasks.finished < count) {
            unlock();
            record_failure(&tasks, poll_batch(&tasks));
            lock();
        }
    }
    unlock();
    elmark_os_restore_cancellation(cancellation);
    return tasks.status;
}

int64_t elmark_submit(elmark_task task, const void *arguments, size_t bytes) {
    batch *tasks = malloc(sizeof *tasks + bytes);
    if (!tasks)
        return elmark_fail(ELMARK_NO_MEMORY, "out of memory for a task");
    *tasks = (batch){.task = task, .context = tasks->arguments, .count = 1, .allocation = tasks};
    memcpy(tasks->arguments, arguments, bytes);
    lock();
    if (!this_thread.owner)
        this_thread.owner = ++pool.last_owner;
    tasks->owner = this_thread.owner;
    int64_t id = tasks->id = ++pool.last_id;
    enqueue(tasks);
    unlock();
    return id;
}

int elmark_join(int64_t id) {
    lock();
    bool exists = id > 0 && id <= pool.last_id;
    if (exists)
        join_submitted(id, -1);
    unlock();
    REQUIRE(exists, "no task has the id %lld", (long long)id);
    return ELMARK_OK;
}

void elmark_join_all(void) {
    lock();
    if (this_thread.owner)
        join_submitted(-1, this_thread.owner);
    unlock();
}

int elmark_get_num_threads(void) {
    lock();
    int count = thread_count();
    unlock();
    return count;
}

int elmark_set_num_threads(int count) {
    REQUIRE(count >= 1 && count <= ELMARK_MAX_THREADS,
            "the number of threads must be from 1 to %d, not %d", ELMARK_MAX_THREADS, count);
    lock();
    pool.n_threads = count;
    pool.additions++; /* surplus workers wake and leave */
    elmark_os_wake_all(&pool.work_added);
    unlock();
    return ELMARK_OK;
}

void elmark_set_interrupt_check(elmark_interrupt_check check) { interrupt_check = check; }
