/* The distances from many points to a few centres. */
#ifndef ELMARK_NEAREST_H
#define ELMARK_NEAREST_H

#include <stdint.h>

enum { BLOCK_POINTS = 64 };

/* Feature j of point i of a block is at values[j * BLOCK_POINTS + i]. Arrays have the precision of
 * the kernel. */
typedef struct {
    /* Lowers each of a block's squared distances `before` to that of the nearest of the centres,
     * into `after`, and returns their sum. `labels` is NULL, or gets the first such centre. */
    double (*approach)(const void *block, int width, const void *centres, int n_centres,
                       const void *before, void *after, int *labels);
} nearest_kernel;

#endif
