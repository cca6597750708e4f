/* Chooses among the compiled variants of a kernel table.
 *
 * A kernel file defines `const table_type VARIANT(name)`. Plain code that uses it writes
 * `ELMARK_DISPATCH(table_type, name)` at file scope, and then calls `name(precision)`. */
#ifndef ELMARK_DISPATCH_H
#define ELMARK_DISPATCH_H

#include "backends.h" /* from meson.build: ELMARK_EACH_BACKEND, which lists the best last */
#include "elmark.h"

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

/* The same for a file among the `double_kernel_sources`. For single precision it gives NULL. */
#define ELMARK_LIST_DOUBLE_(isa, name) &name##_##isa##_f64,
#define ELMARK_DISPATCH_DOUBLE(type, name)                                                      \
    ELMARK_EACH_BACKEND(ELMARK_DECLARE_, type, name)                                            \
    static inline const type *name(elmark_type precision) {                                     \
        static const type *const variants[] = {ELMARK_EACH_BACKEND(ELMARK_LIST_DOUBLE_, name)}; \
        return precision == ELMARK_FLOAT64 ? variants[elmark_backend_index()] : NULL;           \
    }

/* The same for a table of integer kernels, which is compiled for each entry of ELMARK_EACH_DOT.
 * `name()` is NULL if none of those that the back end in use has runs here. */
int elmark_dot_index(void);

#define ELMARK_DECLARE_DOT_(dot, isa, type, name) extern const type name##_##dot##_f32;
#define ELMARK_LIST_DOT_(dot, isa, name) &name##_##dot##_f32,
#define ELMARK_DISPATCH_DOT(type, name)                                                        \
    ELMARK_EACH_DOT(ELMARK_DECLARE_DOT_, type, name)                                           \
    static inline const type *name(void) {                                                     \
        static const type *const variants[] = {NULL, ELMARK_EACH_DOT(ELMARK_LIST_DOT_, name)}; \
        return variants[1 + elmark_dot_index()];                                               \
    }

#endif
