/* The floating-point mode of a thread. Kernels set the one they need and restore the caller's. */
#ifndef ELMARK_FPMODE_H
#define ELMARK_FPMODE_H

#include <stdbool.h>
#include <stdint.h>

/* Both round to nearest and trap nothing. Flushing reads and writes denormals as zero, where the
 * processor can: arithmetic on them is up to a hundred times slower. */
typedef enum { KEEP_DENORMALS, FLUSH_DENORMALS } denormal_policy;

#if defined(__x86_64__)
typedef uint32_t fpmode;

static inline void fpmode_restore(fpmode mode) {
    __asm__ volatile("ldmxcsr %0" ::"m"(mode) : "memory");
}

static inline fpmode fpmode_enter(denormal_policy policy) {
    fpmode previous;
    __asm__ volatile("stmxcsr %0" : "=m"(previous));
    fpmode_restore(policy == FLUSH_DENORMALS ? 0x9fc0 : 0x1f80);
    return previous;
}

#elif defined(__aarch64__)
typedef uint64_t fpmode;

static inline void fpmode_restore(fpmode mode) {
    __asm__ volatile("msr fpcr, %0" ::"r"(mode) : "memory");
}

static inline fpmode fpmode_enter(denormal_policy policy) {
    fpmode previous;
    __asm__ volatile("mrs %0, fpcr" : "=r"(previous));
    fpmode_restore(policy == FLUSH_DENORMALS ? 1 << 24 : 0);
    return previous;
}

#elif defined(__arm__) && defined(__ARM_FP)
typedef uint32_t fpmode;

static inline void fpmode_restore(fpmode mode) {
    __asm__ volatile("vmsr fpscr, %0" ::"r"(mode) : "memory");
}

static inline fpmode fpmode_enter(denormal_policy policy) {
    fpmode previous;
    __asm__ volatile("vmrs %0, fpscr" : "=r"(previous));
    fpmode_restore(policy == FLUSH_DENORMALS ? 1 << 24 : 0);
    return previous;
}

#elif defined(__SOFTFP__) || defined(__wasm__) /* these have one mode */
typedef bool fpmode;

static inline void fpmode_restore(fpmode mode) { (void)mode; }
static inline fpmode fpmode_enter(denormal_policy policy) { return (void)policy, false; }

#else
#include <fenv.h>
typedef fenv_t fpmode;

static inline void fpmode_restore(fpmode mode) { fesetenv(&mode); }

static inline fpmode fpmode_enter(denormal_policy policy) {
    (void)policy;
    fpmode previous;
    fegetenv(&previous);
    fesetenv(FE_DFL_ENV);
    return previous;
}
#endif

#endif
