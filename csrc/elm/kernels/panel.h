/* The register tile of the ELM kernels. Its height divides its width, so that both operands of a
 * Gram product are read from the same panels. */
#ifndef ELMARK_ELM_PANEL_H
#define ELMARK_ELM_PANEL_H

#include "linalg/microkernel.h"

enum {
    VECTORS = 3,
    PANEL = VECTORS * WIDTH,
    ROWS = REGISTERS == 32 ? (WIDTH >= 8 ? 8 : 6) : (WIDTH >= 4 ? 4 : 3),
};

#define NOINLINE __attribute__((noinline))
#define PRECISION BY_PRECISION(ELMARK_FLOAT64, ELMARK_FLOAT32)

/* Step k of a tile fetches this address into the second-level cache. Over the tiles of a panel,
 * that brings in the next one at a rate which stalls nothing. The address need not be valid. */
enum { AHEAD_BYTES = 8 };
INLINE void prefetch_ahead(uintptr_t start, int64_t k) {
    __builtin_prefetch((const void *)(start + k * AHEAD_BYTES), 0, 2);
}

/* Takes a cache line from the cores that share it. Compilers emit this only for named processors.
 */
INLINE void prefetch_to_write(const void *address) {
#if defined(__x86_64__)
    __asm__("prefetchw (%0)" ::"r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

#endif
