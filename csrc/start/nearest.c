#include "start/nearest.h"

#include "simd/simd.h"

enum { VECTORS = 4 };
#define EACH_VECTOR(v) UNROLL for (int v = 0; v < VECTORS; v++)

/* Takes differences: an expanded square would lose close clusters that lie far from the origin. */
INLINE void squared_distances(const real *points, int width, const real *centre, vec *squares) {
    EACH_VECTOR(v) squares[v] = v_zero();
    for (ptrdiff_t j = 0; j < width; j++) {
        EACH_VECTOR(v) {
            vec difference = v_load(points + j * BLOCK_POINTS + v * WIDTH) - centre[j];
            squares[v] = v_fma(difference, difference, squares[v]);
        }
    }
}

static double approach(const void *block, int width, const void *centres, int n_centres,
                       const void *before, void *after, int *labels) {
    vec total = v_zero();
    for (int at = 0; at < BLOCK_POINTS; at += VECTORS * WIDTH) {
        vec least[VECTORS], nearest[VECTORS] = {0}, squares[VECTORS];
        EACH_VECTOR(v) least[v] = v_load((const real *)before + at + v * WIDTH);
        for (ptrdiff_t c = 0; c < n_centres; c++) {
            squared_distances((const real *)block + at, width, (const real *)centres + c * width,
                              squares);
            EACH_VECTOR(v) {
                nearest[v] = v_select(v_less(squares[v], least[v]), v_set((real)c), nearest[v]);
                least[v] = v_min(squares[v], least[v]);
            }
        }
        EACH_VECTOR(v) {
            v_store((real *)after + at + v * WIDTH, least[v]);
            total += least[v];
        }
        if (labels) {
            real found[VECTORS * WIDTH];
            EACH_VECTOR(v) v_store(found + v * WIDTH, nearest[v]);
            for (int i = 0; i < VECTORS * WIDTH; i++)
                labels[at + i] = (int)found[i];
        }
    }
    return v_sum(total);
}

const nearest_kernel VARIANT(elmark_nearest_kernel) = {approach};
