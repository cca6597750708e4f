#include "hmm/init/blocks.h"

#include "simd/simd.h"

enum { VECTORS = 4 };
#define EACH_VECTOR(v) UNROLL for (int v = 0; v < VECTORS; v++)
#define EACH_PART(at) for (int at = 0; at < BLOCK_POINTS; at += VECTORS * WIDTH)

/* Takes differences: an expanded square would lose close clusters that lie far from the origin. */
INLINE void squared_distances(bool scaled, const real *points, const cluster_view *clusters,
                              ptrdiff_t c, vec *squares) {
    ptrdiff_t width = clusters->width;
    const real *means = clusters->means, *scales = clusters->scales;
    EACH_VECTOR(v) squares[v] = v_zero();
    for (ptrdiff_t j = 0; j < width; j++) {
        EACH_VECTOR(v) {
            vec difference = v_load(points + j * BLOCK_POINTS + v * WIDTH) - means[c * width + j];
            if (scaled)
                difference *= scales[c * width + j];
            squares[v] = v_fma(difference, difference, squares[v]);
        }
    }
}

static double approach(const void *block, const cluster_view *clusters, const void *before,
                       void *after, int *labels) {
    vec total = v_zero();
    EACH_PART(at) {
        vec least[VECTORS], nearest[VECTORS] = {0}, squares[VECTORS];
        EACH_VECTOR(v) least[v] = v_load((const real *)before + at + v * WIDTH);
        for (int c = 0; c < clusters->count; c++) {
            squared_distances(false, (const real *)block + at, clusters, c, squares);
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

/* (1 + x / 64)^64: within 2% of exp(x) where that matters to a guess, and 0 for the far. */
INLINE vec rough_exp(vec x) {
    vec power = v_max(v_fma(x, v_set((real)1 / 64), v_set(1)), v_zero());
    UNROLL for (int i = 0; i < 6; i++) power *= power;
    return power;
}

static void share(const void *block, int n_points, const cluster_view *clusters, void *shares) {
    const real *log_peaks = clusters->log_peaks;
    EACH_PART(at) {
        real *first = (real *)shares + at, *end = first + (ptrdiff_t)clusters->count * BLOCK_POINTS;
        vec top[VECTORS], total[VECTORS] = {0}, squares[VECTORS];
        EACH_VECTOR(v) top[v] = v_set(-REAL_MAX);
        for (ptrdiff_t c = 0; c < clusters->count; c++) {
            squared_distances(true, (const real *)block + at, clusters, c, squares);
            EACH_VECTOR(v) {
                v_store(first + c * BLOCK_POINTS + v * WIDTH, log_peaks[c] - squares[v]);
                top[v] = v_max(top[v], log_peaks[c] - squares[v]);
            }
        }
        for (real *row = first; row < end; row += BLOCK_POINTS) {
            EACH_VECTOR(v) {
                vec density = rough_exp(v_load(row + v * WIDTH) - top[v]);
                v_store(row + v * WIDTH, density);
                total[v] += density;
            }
        }
        EACH_VECTOR(v) {
            vmask is_point = v_less(v_iota(), v_set((real)(n_points - at - v * WIDTH)));
            total[v] = v_select(is_point, 1 / v_max(total[v], v_set(1)), v_zero());
        }
        for (real *row = first; row < end; row += BLOCK_POINTS)
            EACH_VECTOR(v) v_store(row + v * WIDTH, v_load(row + v * WIDTH) * total[v]);
    }
}

INLINE void add_to(real *sum, vec term) { v_store(sum, v_load(sum) + term); }

static void add_moments(const void *block, const cluster_view *clusters, const void *shares,
                        void *all_sums) {
    ptrdiff_t width = clusters->width;
    const real *means = clusters->means;
    for (ptrdiff_t c = 0; c < clusters->count; c++) {
        real *sums = (real *)all_sums + c * (1 + 2 * width) * WIDTH;
        EACH_PART(at) {
            vec weights[VECTORS], size = v_zero();
            EACH_VECTOR(v)
            size += weights[v] = v_load((const real *)shares + c * BLOCK_POINTS + at + v * WIDTH);
            add_to(sums, size);
            for (ptrdiff_t j = 0; j < width; j++) {
                const real *points = (const real *)block + j * BLOCK_POINTS + at;
                vec first = v_load(sums + (1 + 2 * j) * WIDTH);
                vec second = v_load(sums + (2 + 2 * j) * WIDTH);
                EACH_VECTOR(v) {
                    vec difference = v_load(points + v * WIDTH) - means[c * width + j];
                    first += weights[v] * difference;
                    second = v_fma(weights[v] * difference, difference, second);
                }
                v_store(sums + (1 + 2 * j) * WIDTH, first);
                v_store(sums + (2 + 2 * j) * WIDTH, second);
            }
        }
    }
}

const block_kernels VARIANT(elmark_block_kernels) = {WIDTH, approach, share, add_moments};
