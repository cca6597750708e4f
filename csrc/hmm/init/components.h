/* What seeds and moves do to the sums of one component. */
#ifndef ELMARK_COMPONENTS_H
#define ELMARK_COMPONENTS_H

#include <math.h>

#include "hmm/init/population.h"

static const double TINY = 1e-30; /* added to a weight that may be 0 */

static inline double square(double x) { return x * x; }

static inline double next_uniform(population *self) {
    return uniform_at(self->task->seed, self->n_draws++);
}

static inline double next_signed(population *self) { return 2 * next_uniform(self) - 1; }

static inline int64_t next_below(population *self, int64_t count) {
    return (int64_t)(next_uniform(self) * (double)count);
}

static inline double *component_of(const population *self, int k, ptrdiff_t c) {
    return model_at(self, k) + self->at.components + c * self->at.width;
}

static inline void set_scaled(const population *self, const double *from, double factor,
                              double *sums) {
    for (ptrdiff_t k = 0; k < self->at.width; k++)
        sums[k] = factor * from[k];
}

/* Moves the mean by `share` of the way from frame u to frame t, and scales the covariance. */
static inline void displace(const population *self, int64_t t, int64_t u, double share,
                            double scale, double *sums) {
    const elmark_search *task = self->task;
    ptrdiff_t d = task->n_reals, cell = self->at.second;
    double weight = sums[0] + TINY, *first = sums + 1;
    for (int i = 0; i < d; i++)
        for (int j = first_partner(task, i); j <= i; j++, cell++)
            sums[cell] = scale * (sums[cell] - first[i] * first[j] / weight);
    cell = self->at.second;
    for (int i = 0; i < d; i++) {
        first[i] += weight * share * (task->reals[t * d + i] - task->reals[u * d + i]);
        for (int j = first_partner(task, i); j <= i; j++, cell++)
            sums[cell] += first[i] * first[j] / weight;
    }
}

/* Changes each rate at random, by less than its deviation and itself, and that of `other`, if there
 * is one, by as much the other way. */
static inline void tilt_rates(population *self, double *sums, double *other) {
    for (ptrdiff_t k = self->at.tallies; k < self->at.width; k++) {
        double change = 0.7 * next_signed(self) * sums[k] / sqrt(1 + sums[k] / (sums[0] + TINY));
        sums[k] += change;
        if (other)
            other[k] -= change;
    }
}

#endif
