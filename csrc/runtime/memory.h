/* Aligned blocks, recycled between calls: touching fresh pages costs as much as a small job. */
#ifndef ELMARK_MEMORY_H
#define ELMARK_MEMORY_H

#include <stddef.h>

enum { CACHE_LINE = 64 };

/* Uninitialised and aligned to CACHE_LINE; NULL if there is no memory. */
void *elmark_allocate(size_t bytes);
/* Takes NULL too. */
void elmark_release(void *block);

/* Divides one block into arrays. Run the same layout code twice: with a NULL base to learn `used`,
 * then on a block of that size. */
typedef struct {
    char *base;
    size_t used;
} arena;

static inline void *arena_take(arena *from, size_t count, size_t item_bytes) {
    void *array = from->base ? from->base + from->used : NULL;
    from->used += (count * item_bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    return array;
}

/* Runs `lay_out` twice as above. Returns the block for elmark_release, or NULL. */
static inline void *arena_allocate(void (*lay_out)(arena *, void *), void *owner) {
    arena sizes = {0};
    lay_out(&sizes, owner);
    arena block = {elmark_allocate(sizes.used), 0};
    if (block.base)
        lay_out(&block, owner);
    return block.base;
}

#endif
