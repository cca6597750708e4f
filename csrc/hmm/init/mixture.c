/* Shapes clusters into Gaussians with their own variances, by a rough EM. k-means alone would split
 * a wide cluster and join narrow ones. */
#include <math.h>
#include <string.h>

#include "hmm/init/cluster.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

/* A cluster's variances count this many points of all clusters too, and exceed the least. */
static const double BORROWED_POINTS = 3, LEAST_VARIANCE = 1;

/* Turns the scatter, which `sums` holds, into variances. */
static void set_variances(clustering *self) {
    for (ptrdiff_t j = 0, width = self->width; j < width; j++) {
        double pooled = 0;
        for (ptrdiff_t c = 0; c < self->count; c++)
            pooled += self->sums[c * width + j];
        pooled *= BORROWED_POINTS / (double)self->size;
        for (ptrdiff_t c = 0; c < self->count; c++) {
            double variance =
                (self->sums[c * width + j] + pooled) / (self->sizes[c] + BORROWED_POINTS);
            self->variances[c * width + j] = (float)(variance + LEAST_VARIANCE);
        }
    }
}

void elmark_start_gaussians(clustering *self) {
    ptrdiff_t width = self->width;
    memset(self->sums, 0, self->count * width * sizeof(double));
    for (int64_t i = 0; i < self->size; i++) {
        const float *point = point_at(self, self->rows[i]);
        for (ptrdiff_t j = 0, at = self->labels[i] * width; j < width; j++, at++)
            self->sums[at] += (double)(point[j] - self->means[at]) * (point[j] - self->means[at]);
    }
    set_variances(self);
}

static void prepare_densities(clustering *self) {
    for (ptrdiff_t c = 0, width = self->width; c < self->count; c++) {
        for (ptrdiff_t at = c * width; at < (c + 1) * width; at++)
            self->scales[at] = 1 / sqrtf(2 * self->variances[at]);
        double log_weight = log(self->sizes[c] + 1e-3);
        self->log_peaks[c] = (float)(log_weight - log_volume(self->variances + c * width, width));
    }
}

static double moment(const clustering *self, ptrdiff_t c, ptrdiff_t index) {
    const float *parts = self->moments + (c * (1 + 2 * self->width) + index) * self->kernels->lanes;
    float sum = 0;
    for (int lane = 0; lane < self->kernels->lanes; lane++)
        sum += parts[lane];
    return sum;
}

static void reestimate(clustering *self) {
    for (ptrdiff_t c = 0, width = self->width; c < self->count; c++) {
        self->sizes[c] = moment(self, c, 0);
        for (ptrdiff_t j = 0; j < width; j++) {
            double first = moment(self, c, 1 + 2 * j), shift = first / (self->sizes[c] + 1e-6);
            double scatter = moment(self, c, 2 + 2 * j) - first * shift;
            self->means[c * width + j] += (float)shift;
            self->sums[c * width + j] = scatter > 0 ? scatter : 0;
        }
    }
    set_variances(self);
}

int elmark_fit_gaussians(clustering *self, int n_steps) {
    cluster_view all = view_of(self);
    size_t n_moments = self->count * (1 + 2 * self->width) * self->kernels->lanes;
    prepare_densities(self);
    for (int step = 0; step < n_steps; step++) {
        memset(self->moments, 0, n_moments * sizeof(float));
        for (int64_t b = 0; b < self->n_blocks; b++) {
            int n_points = (int)min64(BLOCK_POINTS, self->size - b * BLOCK_POINTS);
            self->kernels->share(block_at(self, b), n_points, &all, self->shares);
            self->kernels->add_moments(block_at(self, b), &all, self->shares, self->moments);
            TRY(count_work(self, (int64_t)BLOCK_POINTS * self->count));
        }
        reestimate(self);
        prepare_densities(self);
    }
    return ELMARK_OK;
}

void elmark_choose_gaussians(clustering *self, const float *block, bool drawn, int *labels) {
    cluster_view all = view_of(self);
    self->kernels->share(block, BLOCK_POINTS, &all, self->shares);
    float marks[BLOCK_POINTS]; /* what is left of a draw, or the highest share so far */
    for (int i = 0; i < BLOCK_POINTS; i++) {
        marks[i] = drawn ? (float)next_uniform(self) : 0;
        labels[i] = 0;
    }
    for (int c = 0; c < self->count; c++) {
        const float *shares = self->shares + (ptrdiff_t)c * BLOCK_POINTS;
        for (int i = 0; drawn && i < BLOCK_POINTS; i++) {
            labels[i] += (marks[i] >= 0) & (c > 0);
            marks[i] -= shares[i];
        }
        for (int i = 0; !drawn && i < BLOCK_POINTS; i++) {
            labels[i] = shares[i] > marks[i] ? c : labels[i];
            marks[i] = shares[i] > marks[i] ? shares[i] : marks[i];
        }
    }
}
