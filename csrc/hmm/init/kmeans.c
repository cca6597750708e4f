/* k-means: greedy seeding (Arthur and Vassilvitskii 2007), and Lloyd's algorithm. */
#include <float.h>
#include <string.h>

#include "hmm/init/cluster.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

/* Lloyd's algorithm stops once no more than one point in STILL changes its cluster. */
enum { STILL = 50, SEED_TRIALS = 3 };

static void add_point(clustering *self, int64_t i, ptrdiff_t c, double weight) {
    const float *point = point_at(self, self->rows[i]);
    for (ptrdiff_t j = 0; j < self->width; j++)
        self->sums[c * self->width + j] += weight * point[j];
    self->sizes[c] += weight;
}

/* Returns whether the point has moved. */
static bool relabel(clustering *self, int64_t i, int label) {
    label = known_or(self, self->rows[i], label);
    if (label == self->labels[i])
        return false;
    if (self->labels[i] >= 0)
        add_point(self, i, self->labels[i], -1);
    add_point(self, i, self->labels[i] = label, 1);
    return true;
}

static void empty_clusters(clustering *self) {
    memset(self->sizes, 0, self->count * sizeof(double));
    memset(self->sums, 0, self->count * self->width * sizeof(double));
    memset(self->labels, -1, self->size * sizeof(int));
}

static void move_means(clustering *self) {
    for (ptrdiff_t c = 0, width = self->width; c < self->count; c++)
        for (ptrdiff_t j = 0; self->sizes[c] > 0 && j < width; j++)
            self->means[c * width + j] = (float)(self->sums[c * width + j] / self->sizes[c]);
}

/* What the distances would be with one more seed. */
static void try_seed(const clustering *self, const float *seed, distances *after) {
    cluster_view one = {.count = 1, .width = (int)self->width, .means = seed};
    after->total = 0;
    for (int64_t b = 0, at = 0; b < self->n_blocks; b++, at += BLOCK_POINTS)
        after->total += after->blocks[b] = self->kernels->approach(
            block_at(self, b), &one, self->nearest.each + at, after->each + at, NULL);
}

/* Draws a point with a probability in proportion to its distance, or any if there is no seed. */
static int64_t far_point(clustering *self) {
    if (self->nearest.total < 0)
        return (int64_t)(next_uniform(self) * (double)self->size);
    double left = next_uniform(self) * self->nearest.total;
    int64_t b = 0;
    for (; b < self->n_blocks - 1 && left >= self->nearest.blocks[b]; b++)
        left -= self->nearest.blocks[b];
    int64_t i = b * BLOCK_POINTS;
    for (; i < self->size - 1 && left >= self->nearest.each[i]; i++)
        left -= self->nearest.each[i];
    return i;
}

static void swap(distances *a, distances *b) {
    distances kept = *a;
    *a = *b;
    *b = kept;
}

static void choose_seed(clustering *self, float *mean) {
    for (int trial = 0; trial < (self->nearest.total < 0 ? 1 : SEED_TRIALS); trial++) {
        const float *seed = point_at(self, self->rows[far_point(self)]);
        try_seed(self, seed, &self->trial);
        if (trial == 0 || self->trial.total < self->best.total) {
            swap(&self->trial, &self->best);
            memcpy(mean, seed, self->width * sizeof(float));
        }
    }
    swap(&self->best, &self->nearest);
}

int elmark_seed_clusters(clustering *self) {
    empty_clusters(self);
    for (int64_t i = 0; self->task->known && i < self->size; i++)
        relabel(self, i, -1);
    move_means(self);
    self->nearest.total = -1;
    for (int64_t i = 0; i < self->n_blocks * BLOCK_POINTS; i++)
        self->nearest.each[i] = i < self->size ? FLT_MAX : 0;
    for (ptrdiff_t c = 0; c < self->count; c++) {
        if (self->sizes[c] > 0) {
            try_seed(self, self->means + c * self->width, &self->nearest);
            TRY(count_work(self, self->size));
        }
    }
    for (ptrdiff_t c = 0; c < self->count; c++) {
        if (self->sizes[c] == 0) {
            choose_seed(self, self->means + c * self->width);
            TRY(count_work(self, SEED_TRIALS * self->size));
        }
    }
    return ELMARK_OK;
}

void elmark_nearest_clusters(const clustering *self, const float *block, int *labels) {
    float least[BLOCK_POINTS];
    for (int i = 0; i < BLOCK_POINTS; i++)
        least[i] = FLT_MAX;
    cluster_view all = view_of(self);
    self->kernels->approach(block, &all, least, least, labels);
}

int elmark_run_lloyd(clustering *self, int most_steps) {
    empty_clusters(self);
    int64_t n_moved = self->size;
    for (int step = 0; step < most_steps && n_moved > self->size / STILL; step++) {
        n_moved = 0;
        for (int64_t b = 0, at = 0; b < self->n_blocks; b++, at += BLOCK_POINTS) {
            int labels[BLOCK_POINTS];
            elmark_nearest_clusters(self, block_at(self, b), labels);
            for (int64_t i = at; i < min64(at + BLOCK_POINTS, self->size); i++)
                n_moved += relabel(self, i, labels[i - at]);
            TRY(count_work(self, (int64_t)BLOCK_POINTS * self->count));
        }
        move_means(self);
    }
    return ELMARK_OK;
}
