/* The product of a few messages, each with its states across the lanes, and one dense matrix. The
 * messages are the rows of the register tile, so that each load of the matrix serves them all.
 * Every total is summed in the order of its sources, whatever the tile. */
#ifndef ELMARK_RECURSION_STRIPS_H
#define ELMARK_RECURSION_STRIPS_H

#include "hmm/recursion/layout.h"
#include "hmm/recursion/recursion.h"
#include "runtime/memory.h"

typedef struct {
    int count;
    const real *in[MAX_TEAM];
    real *out[MAX_TEAM];
    /* Runs as long as a message, to be prefetched at the pace of the product. All at once, they
     * would fill the queue of misses and stall. */
    int n_fetched;
    uintptr_t fetched[3 * MAX_TEAM];
} products;

enum { MAX_STRIPS = 8 };

/* Totals, sources and one weight fill the registers. */
INLINE int strips_per_tile(int messages) {
    return (int)min64((REGISTERS - 1 - messages) / messages, MAX_STRIPS);
}

INLINE void strip_tile(int messages, int strips, const real *matrix, ptrdiff_t n,
                       const products *step, ptrdiff_t first, int n_fetched) {
    ptrdiff_t length = strip_vectors(n) * WIDTH;
    const real *weights = matrix + first * length;
    vec tile[MAX_TEAM * MAX_STRIPS];
    tile_clear(SUM_PRODUCT, messages, strips, tile);
    for (ptrdiff_t source = 0; source < n;) {
        for (int k = 0; k < n_fetched; k++)
            __builtin_prefetch((const void *)(step->fetched[k] + source * sizeof(real)), 0, 2);
        for (ptrdiff_t end = n_fetched ? min64(source + CACHE_LINE / sizeof(real), n) : n;
             source < end; source++, weights += WIDTH) {
            vec values[MAX_TEAM];
            UNROLL for (int m = 0; m < messages; m++) values[m] = v_set(step->in[m][source]);
            UNROLL for (int v = 0; v < strips; v++) {
                vec weight = v_load(weights + v * length);
                weight = messages > 1 ? v_held(weight) : weight;
                UNROLL for (int m = 0; m < messages; m++) tile[m * strips + v] =
                    v_fma(values[m], weight, tile[m * strips + v]);
            }
        }
    }
    UNROLL for (int m = 0; m < messages; m++)
        tile_store(1, strips, tile + m * strips, step->out[m] + first * WIDTH, 0);
}

INLINE void strip_tiles(int messages, const real *matrix, ptrdiff_t n, const products *step,
                        ptrdiff_t first, ptrdiff_t end, bool descending) {
    for (ptrdiff_t done = 0, count; done < end - first; done += count) {
        count = block_size(end - first - done, strips_per_tile(messages));
        ptrdiff_t at = descending ? end - done - count : first + done;
#define STRIPS_OF(size) strip_tile(messages, size, matrix, n, step, at, done ? 0 : step->n_fetched)
        WITH_BLOCK_SIZE(count, strips_per_tile(messages), STRIPS_OF);
    }
}

/* The vectors [first, end) of each product. Steps that alternate `descending` begin with the strips
 * that are still in cache. */
static __attribute__((noinline)) void multiply_strips(const real *matrix, ptrdiff_t n,
                                                      const products *step, ptrdiff_t first,
                                                      ptrdiff_t end, bool descending) {
    _Static_assert(MAX_TEAM == 4, "each size of a team has its case");
    if (step->count == 1)
        strip_tiles(1, matrix, n, step, first, end, descending);
    else if (step->count == 2)
        strip_tiles(2, matrix, n, step, first, end, descending);
    else if (step->count == 3)
        strip_tiles(3, matrix, n, step, first, end, descending);
    else if (step->count == 4)
        strip_tiles(4, matrix, n, step, first, end, descending);
}

#endif
