/* The parts of the M-step. C counts Gaussians, E x M. These return a status and set no message. */
#ifndef ELMARK_FIT_H
#define ELMARK_FIT_H

#include <stddef.h>

#include "hmm/emissions/emissions.h"

/* An emitter with less weight than this, in frames, keeps its parameters. */
#define LEAST_WEIGHT 1e-10

typedef struct {
    const elmark_emissions *emissions;
    const elmark_counts *counts;
    const elmark_update *update;
} m_step;

/* These check that the family has an M-step, and that a step has what the family needs. They set a
 * message if not. */
int elmark_check_has_m_step(const elmark_emissions *given);
int elmark_check_m_step(const m_step *step);

static inline bool updates_emissions(const elmark_update *update) {
    return update->means || update->weights || update->covariances || update->coefficients;
}

static inline int64_t count_emitting(const elmark_emissions *given) {
    return (int64_t)given->n_emitters * (given->family == ELMARK_GAUSSIAN ? given->n_mixtures : 1);
}

static inline double prior_at(const double *prior, int64_t index) {
    return prior ? prior[index] : 0;
}

/* The weight with which the expectation of a missing feature is taken out of the sums, as it makes
 * EM crawl. A small share stays in, to outweigh what rounding leaves of the rest. Any share gives a
 * valid step, with the same fixed points. */
static inline double imputed_weight(const m_step *step, int64_t index) {
    double kept = step->update->precision == ELMARK_FLOAT32 ? 1e-3 : 1e-8;
    return step->counts->missing[index] * (1 - kept);
}

/* The sums of one Gaussian over n features, about `centre`. */
typedef struct {
    ptrdiff_t n;
    bool full; /* whether `second` is n x n, or n squares */
    double *centre, *exposure, *first, *second;
    double *spare; /* room for n values */
} moments;

/* Takes the second moments about `centre` + `shift` instead, and leaves the rest as it is. */
void elmark_shift_second_moments(const moments *sums, const double *shift);

/* Writes the slopes of Gaussian c, and turns its joint sums into those of its residuals. `means`
 * has its D values, and is moved only to keep a fixed intercept. Call it from a pool task. */
int elmark_regress(const m_step *step, int64_t c, moments *sums, double *slopes, double *means);

/* Writes means, covariances and coefficients: all that are asked for, or none. */
int elmark_reestimate_gaussians(const m_step *step);

/* The degrees of freedom below which a variance has a higher floor. */
enum { SMALL_SAMPLE = 30 };

/* The least variance of a feature, in any direction that it has a part in. */
double elmark_relative_floor(const elmark_update *update, int64_t feature);
/* The number of variances or matrices that are stored. */
int64_t elmark_count_covariances(const elmark_emissions *given);
/* `weights` is NULL, or the number of values behind each variance, or of frames behind a matrix. */
int elmark_floor(const elmark_emissions *given, const elmark_update *update, const double *weights,
                 double *covariances);

/* Each frame has a label, or a weight for each emitter. */
typedef struct {
    const elmark_matrix *frames;
    const int64_t *labels;
    const double *weights;
} weighted_frames;

typedef struct {
    int (*accumulate)(const emissions *family, const weighted_frames *data, double *sums);
} statistics_kernel;

#endif
