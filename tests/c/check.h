/* The whole test framework: CHECK counts failures, and main returns finish(). */
#ifndef CHECK_H
#define CHECK_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>

enum { SKIPPED = 77 }; /* the exit status that meson reads as a skip */

static atomic_int failures;

static inline void check(bool holds, const char *file, int line, const char *condition) {
    if (!holds && atomic_fetch_add(&failures, 1) < 20)
        printf("%s:%d: %s\n", file, line, condition);
}

#define CHECK(condition) check(condition, __FILE__, __LINE__, #condition)

static inline int finish(void) { return failures != 0; }

#endif
