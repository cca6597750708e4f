#include "runtime/memory.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "elmark.h"
#include "runtime/platform.h"

enum { MAX_IDLE_BLOCKS = 64, MAX_IDLE_BYTES = 96 << 20 };

/* A sanitizer sees misuse only in blocks that go back to the system. */
#ifdef ELMARK_SANITIZED
enum { RECYCLE = 0 };
#else
enum { RECYCLE = OS_PAGES_ON_DEMAND };
#endif

typedef struct header {
    _Alignas(CACHE_LINE) size_t capacity;
    bool in_workspace, released;
    struct header *below;
    const void *user;        /* the thread that had it last */
    void *unaligned;         /* as it came from the heap */
    elmark_allocator source; /* all NULL for the system's */
} header;
_Static_assert(sizeof(header) == CACHE_LINE, "arena_size counts one line for the header");

/* A stack. A block that is released out of turn is reclaimed with those above it. */
static THREAD_LOCAL struct {
    char *base, *end;
    header *top;
} workspace;

static os_mutex mutex = OS_MUTEX_INIT;
static elmark_allocator allocator;
static header *idle[MAX_IDLE_BLOCKS]; /* oldest first */
static size_t n_idle, idle_bytes;
static _Atomic float refused_bytes;

static void lock(void) { elmark_os_lock(&mutex); }
static void unlock(void) { elmark_os_unlock(&mutex); }
__attribute__((constructor)) static void guard_against_fork(void) {
    elmark_os_at_fork(lock, unlock, unlock);
}

static header *take_idle(size_t index) {
    header *block = idle[index];
    memmove(idle + index, idle + index + 1, (--n_idle - index) * sizeof *idle);
    idle_bytes -= block->capacity;
    return block;
}

/* The newest block that fits without wasting more than it gives. One that this thread had comes
 * first, as another core would have to give up each line. */
static header *reuse(uint64_t bytes) {
    size_t found = n_idle;
    for (size_t i = 0; i < n_idle; i++)
        if (idle[i]->capacity >= bytes && idle[i]->capacity / 2 <= bytes &&
            (found == n_idle || idle[i]->user == &workspace || idle[found]->user != &workspace))
            found = i;
    return found < n_idle ? take_idle(found) : NULL;
}

static header *obtain(elmark_allocator source, size_t bytes) {
    bool is_aligned = !source.allocate && OS_ALIGNMENT % CACHE_LINE == 0;
    size_t total = sizeof(header) + bytes + (is_aligned ? 0 : CACHE_LINE - 1);
    char *memory =
        source.allocate ? source.allocate(total, source.context) : elmark_os_allocate(total);
    if (!memory)
        return NULL;
    header *block = (header *)(memory + -(uintptr_t)memory % CACHE_LINE);
    *block = (header){.capacity = bytes, .unaligned = memory, .source = source};
    return block;
}

static void give_back(const header *block) {
    if (!block->source.allocate)
        free(block->unaligned);
    else if (block->source.release)
        block->source.release(block->unaligned, block->source.context);
}

void elmark_set_allocator(const elmark_allocator *given) {
    lock();
    allocator = given ? *given : (elmark_allocator){0};
    unlock();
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

void *elmark_allocate(uint64_t bytes) {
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
static bool can_be_filled(uint64_t bytes) {
    return bytes <= MAX_IDLE_BYTES ||
           (bytes <= PTRDIFF_MAX - 2 * sizeof(header) && (int64_t)bytes <= elmark_memory_limit());
}

void *elmark_allocate_lasting(uint64_t bytes) {
    lock();
    elmark_allocator source = allocator;
    header *block = RECYCLE && !source.allocate ? reuse(bytes) : NULL;
    unlock();
    if (!block && can_be_filled(bytes))
        block = obtain(source, bytes);
    if (!block)
        refused_bytes = (float)bytes;
    return block ? block + 1 : NULL;
}

double elmark_refused_bytes(void) { return refused_bytes; }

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
    if (!RECYCLE || block->source.allocate || block->capacity > MAX_IDLE_BYTES) {
        give_back(block);
        return;
    }
    lock();
    while (n_idle == MAX_IDLE_BLOCKS || idle_bytes + block->capacity > MAX_IDLE_BYTES)
        give_back(take_idle(0));
    block->user = &workspace;
    idle[n_idle++] = block;
    idle_bytes += block->capacity;
    unlock();
}

void elmark_trim_memory(void) {
    lock();
    while (n_idle > 0)
        give_back(take_idle(n_idle - 1));
    unlock();
}
