/* The kernels of clustering, each of which compares one block of points with some clusters. */
#ifndef ELMARK_BLOCKS_H
#define ELMARK_BLOCKS_H

enum { BLOCK_POINTS = 64 };

/* Arrays have the precision of the kernel, and a row of `width` values for each cluster. */
typedef struct {
    int count, width;
    const void *means;
    const void *scales;    /* Gaussians alone: 1 / sqrt(2 * variance) */
    const void *log_peaks; /* the same: one for each, with its weight and less any constant */
} cluster_view;

/* Feature j of point i of a block is at block[j * BLOCK_POINTS + i], and `shares` have such a row
 * for each cluster. */
typedef struct {
    int lanes;
    /* Lowers each squared distance `before` to that of the nearest mean, into `after`, and returns
     * their sum. `labels` is NULL, or gets the first such mean. */
    double (*approach)(const void *block, const cluster_view *clusters, const void *before,
                       void *after, int *labels);
    /* Shares each point among Gaussians. Those from `n_points` on get no share. */
    void (*share)(const void *block, int n_points, const cluster_view *clusters, void *shares);
    /* Adds to 1 + 2 * width sums for each cluster: its shares, and for each feature the weighted
     * differences from its mean and their squares. A sum is `lanes` values, yet to be added up. */
    void (*add_moments)(const void *block, const cluster_view *clusters, const void *shares,
                        void *sums);
} block_kernels;

#endif
