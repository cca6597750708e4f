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
