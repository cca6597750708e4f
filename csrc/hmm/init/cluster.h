/* Clustering in single precision: k-means finds more clusters than are wanted, EM may shape them
 * into Gaussians, and the spare ones are merged. All this sees a sample of one group's points. */
#ifndef ELMARK_CLUSTER_H
#define ELMARK_CLUSTER_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>

#include "elmark_internal.h"
#include "hmm/init/blocks.h"
#include "runtime/pool.h"
#include "runtime/random.h"

/* The squared distance from each sampled point to its nearest seed, and their sums by block. */
typedef struct {
    float *each;
    double *blocks, total;
} distances;

typedef struct {
    const elmark_clustering *task;
    const block_kernels *kernels;
    ptrdiff_t width;
    uint64_t n_draws;
    int64_t work; /* since the latest poll */

    /* The sample. */
    int64_t size, n_blocks, *rows;
    float *blocks;
    int *labels;

    /* The clusters. */
    int count;
    double *sizes;
    float *means, *variances; /* the variances are NULL for k-means */

    /* Working memory of kmeans.c, mixture.c and merge.c. */
    distances nearest, trial, best;
    double *sums;
    float *scales, *log_peaks, *shares, *moments;
    double *costs, *log_volumes;
    int *partners;
} clustering;

static inline double next_uniform(clustering *self) {
    return uniform_at(self->task->seed, self->n_draws++);
}

static inline const float *point_at(const clustering *self, int64_t row) {
    return self->task->points + row * self->width;
}

static inline float *block_at(const clustering *self, int64_t index) {
    return self->blocks + index * BLOCK_POINTS * self->width;
}

static inline int known_or(const clustering *self, int64_t row, int label) {
    return self->task->known && self->task->known[row] >= 0 ? (int)self->task->known[row] : label;
}

static inline cluster_view view_of(const clustering *self) {
    return (cluster_view){self->count, (int)self->width, self->means, self->scales,
                          self->log_peaks};
}

/* The sum of the log deviations, with one logarithm for several. */
static inline double log_volume(const float *variances, ptrdiff_t width) {
    double sum = 0;
    for (ptrdiff_t j = 0; j < width;) {
        double product = 1;
        for (int n = 0; n < 7 && j < width; n++)
            product *= variances[j++];
        sum += log(product);
    }
    return sum / 2;
}

/* Notes that so many pairs of points and clusters were compared, and polls now and then. */
static inline int count_work(clustering *self, int64_t n_pairs) {
    if ((self->work += n_pairs * (self->width + 4)) < 1 << 20)
        return ELMARK_OK;
    self->work = 0;
    return elmark_poll();
}

/* kmeans.c. Clusters with known points start at their mean. */
int elmark_seed_clusters(clustering *self);
int elmark_run_lloyd(clustering *self, int most_steps);
void elmark_nearest_clusters(const clustering *self, const float *block, int *labels);

/* mixture.c. Gaussians start from the labels that Lloyd's algorithm has left. */
void elmark_start_gaussians(clustering *self);
int elmark_fit_gaussians(clustering *self, int n_steps);
/* The likeliest Gaussian of each point, or one that is drawn by its probability. */
void elmark_choose_gaussians(clustering *self, const float *block, bool drawn, int *labels);

/* merge.c. Merges the two that lose least, until `count` clusters are left. */
int elmark_merge_clusters(clustering *self, int count);

#endif
