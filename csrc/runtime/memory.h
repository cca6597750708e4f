/* Aligned blocks, recycled between calls: touching fresh pages costs as much as a small job. */
#ifndef ELMARK_MEMORY_H
#define ELMARK_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CACHE_LINE = 64 };

/* Uninitialised and aligned to CACHE_LINE; NULL if there is no memory. It comes from the thread's
 * workspace if that has one, and must then be released before the public call returns.
 * Sizes have 64 bits everywhere, so that a 32-bit processor refuses what it cannot hold. */
void *elmark_allocate(uint64_t bytes);
/* The same for what outlives the call. */
void *elmark_allocate_lasting(uint64_t bytes);
bool elmark_has_workspace(void);
/* The size of the latest block, for any thread, that the system had no memory for. */
double elmark_refused_bytes(void);
/* Takes NULL too. */
void elmark_release(void *block);

/* Divides one block into arrays. Run the same layout code twice: with a NULL base to learn `used`,
 * then on a block of that size. */
typedef struct {
    char *base;
    uint64_t used;
} arena;

static inline void *arena_take(arena *from, uint64_t count, uint64_t item_bytes) {
    void *array = from->base ? from->base + from->used : NULL;
    from->used += (count * item_bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    return array;
}

typedef void (*arena_layout)(arena *memory, void *owner);

/* The bytes that a layout takes from a workspace. */
static inline uint64_t arena_size(arena_layout lay_out, void *owner) {
    arena sizes = {0};
    lay_out(&sizes, owner);
    return sizes.used + CACHE_LINE;
}

static inline void *arena_from(void *(*allocate)(uint64_t), arena_layout lay_out, void *owner) {
    arena block = {allocate(arena_size(lay_out, owner) - CACHE_LINE), 0};
    if (block.base)
        lay_out(&block, owner);
    return block.base;
}

/* These run `lay_out` twice as above, and return the block for elmark_release, or NULL. */
static inline void *arena_allocate(arena_layout lay_out, void *owner) {
    return arena_from(elmark_allocate, lay_out, owner);
}
static inline void *arena_allocate_lasting(arena_layout lay_out, void *owner) {
    return arena_from(elmark_allocate_lasting, lay_out, owner);
}

#endif
