/* The state of elmark_elm_rank. Each row has `stride` values, of which those after the neurons are
 * zero. */
#ifndef ELMARK_ELM_RANKING_H
#define ELMARK_ELM_RANKING_H

#include <stdint.h>

enum { RANKING_UNIT = 32 }; /* divides the stride; four of the widest vectors */

typedef struct {
    int64_t neurons, outputs, stride;
    double *waiting; /* 1 for a neuron that has not entered, else 0 */
    /* Correlations of the neurons with the residual, a row for each output. Those of the
     * least-squares fit are `goal`, and those of the present fit are `goal + gap`. */
    double *goal, *gap;
    double *pending; /* rows: columns of the Cholesky factor that HH has yet to lose */
    int64_t n_pending;
} ranking;

typedef struct {
    /* The first waiting neuron with the greatest sum of |goal + share * gap|. */
    int64_t (*strongest)(const ranking *state, double share);
    /* Takes from `column`, which is that of neuron j in HH, what the pending ones explain. */
    void (*subtract_pending)(const ranking *state, int64_t j, double *column);
    /* Moves the goal to the fit that also has neuron j, with this column of the factor. */
    void (*take_in)(const ranking *state, int64_t j, const double *column);
    void (*scale)(double *values, int64_t count, double factor);
} ranking_kernels;

#endif
