/* Chooses among the compiled variants of a kernel table.
 *
 * A kernel file defines `const table_type VARIANT(name)`. Plain code that uses it writes
 * `ELMARK_DISPATCH(table_type, name)` at file scope, and then calls `name(precision)`. */
#ifndef ELMARK_DISPATCH_H
#define ELMARK_DISPATCH_H

#include "elmark.h"

/* Best last. */
#if defined(__x86_64__)
#define ELMARK_EACH_BACKEND(X, ...) \
    X(generic, __VA_ARGS__) X(avx2, __VA_ARGS__) X(avx512, __VA_ARGS__)
#elif defined(__aarch64__)
#define ELMARK_EACH_BACKEND(X, ...) X(generic, __VA_ARGS__) X(neon, __VA_ARGS__)
#else
#define ELMARK_EACH_BACKEND(X, ...) X(generic, __VA_ARGS__)
#endif

/* The position in ELMARK_EACH_BACKEND of the back end in use. */
int elmark_backend_index(void);

#define ELMARK_DECLARE_(isa, type, name) extern const type name##_##isa##_f64, name##_##isa##_f32;
#define ELMARK_LIST_(isa, name) {&name##_##isa##_f64, &name##_##isa##_f32},
#define ELMARK_DISPATCH(type, name)                                                         \
    ELMARK_EACH_BACKEND(ELMARK_DECLARE_, type, name)                                        \
    static inline const type *name(elmark_type precision) {                                 \
        static const type *const variants[][2] = {ELMARK_EACH_BACKEND(ELMARK_LIST_, name)}; \
        return variants[elmark_backend_index()][precision == ELMARK_FLOAT32];               \
    }

#endif
