/* The register tile and the block sizes of the ELM kernels. A tile's height divides its width, so
 * that both operands of a Gram product are read from the same panels. */
#ifndef ELMARK_ELM_PANEL_H
#define ELMARK_ELM_PANEL_H

#include "linalg/microkernel.h"

/* ROWS, INTEGER_ROWS   the height of a tile
 * BLOCK_ROWS           samples that a tile sums before it goes to memory; a multiple of ROW_UNIT
 * INTEGER_BLOCKS       such blocks that an integer tile sums
 * LEFT_KIB             of left panels, which a task keeps in the second-level cache
 * AHEAD_BYTES          of the next panel, which each step of a tile prefetches
 * SLICES               whether a tile's left operand is worth copying into whole cache lines */
// clang-format off
#if ELMARK_VECTOR_BYTES == 64 /* AVX-512, tuned on Zen 5 */
enum { ROWS = 8, INTEGER_ROWS = 8, BLOCK_ROWS = BY_PRECISION(576, 768), INTEGER_BLOCKS = 3,
       LEFT_KIB = 480, AHEAD_BYTES = 16, SLICES = false };
#elif ELMARK_VECTOR_BYTES == 32 /* AVX2, tuned on Zen 3 */
enum { ROWS = 4, INTEGER_ROWS = 3, BLOCK_ROWS = 384, INTEGER_BLOCKS = 3,
       LEFT_KIB = 200, AHEAD_BYTES = 8, SLICES = true };
#else /* NEON, with 32 registers, and the portable back end */
enum { ROWS = REGISTERS == 32 ? 6 : BY_PRECISION(3, 4), INTEGER_ROWS = REGISTERS == 32 ? 6 : 3,
       BLOCK_ROWS = 384, INTEGER_BLOCKS = 3, LEFT_KIB = 200, AHEAD_BYTES = 8, SLICES = true };
#endif
// clang-format on
enum { VECTORS = 3, PANEL = VECTORS * WIDTH };

/* Winograd's product needs nine vectors beside its tile, so it is for AVX-512 alone. */
#if ELMARK_VECTOR_BYTES == 64 && defined(__AVX512F__)
#define HAS_WINOGRAD 1
enum { WINOGRAD_ROWS = 6 };
#else
#define HAS_WINOGRAD 0
#endif

#define NOINLINE __attribute__((noinline))
#define PRECISION BY_PRECISION(ELMARK_FLOAT64, ELMARK_FLOAT32)

/* Step k of a tile fetches this address into the second-level cache. Over the tiles of a panel,
 * that brings in the next one at a rate which stalls nothing. The address need not be valid. */
INLINE void prefetch_ahead(uintptr_t start, int64_t k) {
    __builtin_prefetch((const void *)(start + (uintptr_t)k * AHEAD_BYTES), 0, 2);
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
