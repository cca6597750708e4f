/* The whole test framework: CHECK counts failures, and main returns finish(). */
#ifndef CHECK_H
#define CHECK_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#ifdef _WIN32 /* which lacks these */
static uint64_t random_state = 0x1234abcd330e;
static inline void srand48(long seed) { random_state = (uint64_t)seed << 16 | 0x330e; }
static inline double drand48(void) {
    random_state = (random_state * 0x5deece66d + 11) % (UINT64_C(1) << 48);
    return (double)random_state * 0x1p-48;
}
static inline long lrand48(void) { return (long)(drand48() * 0x1p31); }
#endif

enum { SKIPPED = 77 }; /* the exit status that meson reads as a skip */

static atomic_int failures;

static inline void check(bool holds, const char *file, int line, const char *condition) {
    if (!holds && atomic_fetch_add(&failures, 1) < 20)
        printf("%s:%d: %s\n", file, line, condition);
}

#define CHECK(condition) check(condition, __FILE__, __LINE__, #condition)

static inline int finish(void) { return failures != 0; }

#endif
