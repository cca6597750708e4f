/* Where a new handle finds its kernels. A function that names every kernel makes the linker keep
 * them all, so a handle may be made from a list instead: see "Parts" in elmark.h. */
#ifndef ELMARK_PARTS_H
#define ELMARK_PARTS_H

#include "elmark.h"

/* The role of a family's kernels is its elmark_family. */
enum { ROLE_RECURSION = -1, ROLE_DURATIONS = -2, ROLE_LAYER = -3 };

typedef struct catalogue {
    /* NULL if it has no such kernels. */
    const void *(*find)(const struct catalogue *self, int role, elmark_type precision);
    const elmark_part *parts;
    int n_parts;
} catalogue;

catalogue elmark_catalogue_of(const elmark_part *parts, int n_parts);

/* Every part of an HMM. */
extern const catalogue elmark_all_parts;

#endif
