/* The models of a search. Each is held as the sufficient statistics of its latest E-step, in which
 * it is easy to seed, split and merge. C counts components: n_states x n_mix. */
#ifndef ELMARK_POPULATION_H
#define ELMARK_POPULATION_H

#include <stdbool.h>
#include <stddef.h>

#include "elmark_internal.h"
#include "runtime/random.h"

/* A model is N starts, N x N steps and C components. A component is its weight, and its sums of the
 * reals, of their squares or lower triangle of products, and of the tallies: counts and symbols. */
typedef struct {
    ptrdiff_t components, size;                /* in a model */
    ptrdiff_t second, tallies, symbols, width; /* in a component, whose first sums begin at 1 */
    int n_components;
} layout;

typedef struct {
    const elmark_search *task;
    layout at;
    int64_t n_frames;
    const bool *is_first; /* of its sequence, for each frame */
    const float *floors;  /* of the variance of each real */
    double *models;
    /* What the latest pass over all the frames found. */
    double *scores;
    void *owners;       /* T x n_models floats: the likeliest component */
    float *certainties; /* n_models x C: about the number of frames that only it can explain */
    uint64_t n_draws;
} population;

static inline double *model_at(const population *self, ptrdiff_t k) {
    return self->models + k * self->at.size;
}

static inline int owner_of(const population *self, int model, int64_t t) {
    return (int)((const float *)self->owners)[t * self->task->n_models + model];
}

/* The products of real i are those with the reals from this one up to itself. */
static inline int first_partner(const elmark_search *task, int i) { return task->full ? 0 : i; }

/* seeds.c. `whole` is room for one component. */
void elmark_seed_models(population *self, double *whole);

/* moves.c: makes model k a variant of the model `parent`. */
void elmark_move_model(population *self, int k, int parent);

/* lanes.c: Baum-Welch with a model in each lane of a vector. */
typedef struct {
    int n_steps; /* the last is over all the frames */
    /* NULL, or for each model NULL or room for its T x C posteriors in the last step. */
    double *const *posteriors;
} lane_round;

typedef struct {
    int lanes;
    /* Improves the models from `first` on, as many as there are lanes. */
    int (*improve)(const population *all, int first, const lane_round *round);
} lane_kernel;

#endif
