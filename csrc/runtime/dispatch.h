/* Chooses among the compiled variants of a kernel table.
 *
 * A kernel file defines `const table_type VARIANT(name)`. Plain code that uses it writes
 * `ELMARK_DISPATCH(table_type, name)` at file scope, and then calls `name(precision)`, or
 * `name_on(backend, precision)` for the back end of a handle. */
#ifndef ELMARK_DISPATCH_H
#define ELMARK_DISPATCH_H

#include <stdbool.h>

#include "backends.h" /* from meson.build: ELMARK_EACH_BACKEND, which lists the best last */
#include "elmark.h"

/* The position in ELMARK_EACH_BACKEND of the back end in use. */
int elmark_backend_index(void);

/* Whether the processor can start two 512-bit additions beside two multiply-adds in each cycle. */
bool elmark_has_spare_adders(void);

#define ELMARK_DECLARE_(isa, type, name) extern const type name##_##isa##_f64, name##_##isa##_f32;
#define ELMARK_LIST_(isa, name, bits) &name##_##isa##_f##bits,
#define ELMARK_VARIANTS_(type, name, bits)                                  \
    __attribute__((unused)) static const type *const name##_in_##bits[] = { \
        ELMARK_EACH_BACKEND(ELMARK_LIST_, name, bits)};

/* Where `precision` is a constant, the linker can leave the kernels of the other out. */
#define ELMARK_DISPATCH(type, name)                                                         \
    ELMARK_EACH_BACKEND(ELMARK_DECLARE_, type, name)                                        \
    ELMARK_VARIANTS_(type, name, 64)                                                        \
    ELMARK_VARIANTS_(type, name, 32)                                                        \
    ELMARK_CHOOSER_ type *name##_on(int backend, elmark_type precision) {                   \
        return precision == ELMARK_FLOAT32 ? name##_in_32[backend] : name##_in_64[backend]; \
    }                                                                                       \
    ELMARK_CHOOSER_ type *name(elmark_type precision) {                                     \
        return name##_on(elmark_backend_index(), precision);                                \
    }
#define ELMARK_CHOOSER_ __attribute__((always_inline, unused)) static inline const

/* The same for a file among the `double_kernel_sources`. For single precision it gives NULL. */
#define ELMARK_DISPATCH_DOUBLE(type, name)                                                \
    ELMARK_EACH_BACKEND(ELMARK_DECLARE_, type, name)                                      \
    ELMARK_VARIANTS_(type, name, 64)                                                      \
    static inline const type *name(elmark_type precision) {                               \
        return precision == ELMARK_FLOAT64 ? name##_in_64[elmark_backend_index()] : NULL; \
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
