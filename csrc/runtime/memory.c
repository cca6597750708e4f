#include "runtime/memory.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "elmark.h"

enum { MAX_IDLE_BLOCKS = 64, MAX_IDLE_BYTES = 96 << 20, HUGE_PAGE = 2 << 20 };

/* A sanitizer sees misuse only in blocks that go back to the system. */
#ifdef ELMARK_SANITIZED
enum { RECYCLE = 0 };
#else
enum { RECYCLE = 1 };
#endif

typedef struct header {
    _Alignas(CACHE_LINE) size_t capacity;
    bool in_workspace, released;
    struct header *below;
} header;

/* A stack. A block that is released out of turn is reclaimed with those above it. */
static _Thread_local struct {
    char *base, *end;
    header *top;
} workspace;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static header *idle[MAX_IDLE_BLOCKS]; /* oldest first */
static size_t n_idle, idle_bytes;
static atomic_size_t refused_bytes;

static void lock(void) { pthread_mutex_lock(&mutex); }
static void unlock(void) { pthread_mutex_unlock(&mutex); }
__attribute__((constructor)) static void guard_against_fork(void) {
    pthread_atfork(lock, unlock, unlock);
}

static header *take_idle(size_t index) {
    header *block = idle[index];
    memmove(idle + index, idle + index + 1, (--n_idle - index) * sizeof *idle);
    idle_bytes -= block->capacity;
    return block;
}

/* The newest block that fits without wasting more than it gives. */
static header *reuse(size_t bytes) {
    header *block = NULL;
    lock();
    for (size_t i = n_idle; i-- > 0 && !block;)
        if (idle[i]->capacity >= bytes && idle[i]->capacity / 2 <= bytes)
            block = take_idle(i);
    unlock();
    return block;
}

static header *obtain(size_t bytes) {
    void *memory;
    size_t alignment = bytes >= HUGE_PAGE ? HUGE_PAGE : CACHE_LINE;
    if (posix_memalign(&memory, alignment, sizeof(header) + bytes) != 0)
        return NULL;
#ifdef MADV_HUGEPAGE
    if (alignment == HUGE_PAGE)
        madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    header *block = memory;
    *block = (header){.capacity = bytes};
    return block;
}

void elmark_use_workspace(void *memory, size_t bytes) {
    size_t misalignment = -(uintptr_t)memory % CACHE_LINE;
    workspace.base = workspace.end = memory;
    if (memory && bytes >= misalignment) {
        workspace.base += misalignment;
        workspace.end = workspace.base + (bytes - misalignment) / CACHE_LINE * CACHE_LINE;
    }
}

bool elmark_has_workspace(void) { return workspace.base != NULL; }

void *elmark_allocate(size_t bytes) {
    if (!workspace.base)
        return elmark_allocate_lasting(bytes);
    char *next =
        workspace.top ? (char *)(workspace.top + 1) + workspace.top->capacity : workspace.base;
    size_t room = (size_t)(workspace.end - next);
    if (room < sizeof(header) || room - sizeof(header) < bytes)
        return NULL;
    header *block = (header *)next;
    *block =
        (header){(bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE, true, false, workspace.top};
    return (workspace.top = block) + 1;
}

/* Linux promises more than a container may use, and kills the process when it is touched. */
static bool can_be_filled(size_t bytes) {
    return bytes <= MAX_IDLE_BYTES ||
           (bytes <= PTRDIFF_MAX - sizeof(header) && (int64_t)bytes <= elmark_memory_limit());
}

void *elmark_allocate_lasting(size_t bytes) {
    header *block = reuse(bytes);
    if (!block && can_be_filled(bytes))
        block = obtain(bytes);
    if (!block)
        refused_bytes = bytes;
    return block ? block + 1 : NULL;
}

size_t elmark_refused_bytes(void) { return refused_bytes; }

void elmark_release(void *memory) {
    if (!memory)
        return;
    header *block = (header *)memory - 1;
    if (block->in_workspace) {
        block->released = true;
        while (workspace.top && workspace.top->released)
            workspace.top = workspace.top->below;
        return;
    }
    if (!RECYCLE || block->capacity > MAX_IDLE_BYTES) {
        free(block);
        return;
    }
    lock();
    while (n_idle == MAX_IDLE_BLOCKS || idle_bytes + block->capacity > MAX_IDLE_BYTES)
        free(take_idle(0));
    idle[n_idle++] = block;
    idle_bytes += block->capacity;
    unlock();
}

void elmark_trim_memory(void) {
    lock();
    while (n_idle > 0)
        free(take_idle(n_idle - 1));
    unlock();
}
