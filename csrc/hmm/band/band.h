/* Viterbi and forward-backward for one sequence on a narrow band: a row of states in which a step
 * stays, moves on by one, or skips one. CTC's graph is such a band, and so is a left-to-right HMM.
 */
#ifndef ELMARK_BAND_H
#define ELMARK_BAND_H

#include <math.h>
#include <stdbool.h>

#include "elmark.h"

enum { BAND_STEPS = 3 };
enum { START_COUNTS = BAND_STEPS, END_COUNTS, BAND_COUNT_ROWS };

/* The first two have no weights, and a tie stays in its state, as in torchaudio and Glow-TTS. */
typedef enum {
    BAND_CTC,       /* the labels, with a blank before and after each */
    BAND_MONOTONIC, /* from the first state to the last, without skips */
    BAND_WEIGHTED,  /* ties go to the lowest state */
} band_shape;

typedef struct {
    band_shape shape;
    int64_t n_states;

    const int64_t *labels; /* CTC */
    int blank;

    const int *columns;              /* NULL if state i reads column i */
    const double *steps[BAND_STEPS]; /* weighted: steps[k][i] is from state i - k to state i */
    const double *start, *end;       /* weighted; `end` may be NULL */
} band;

static inline int band_column(const band *self, int64_t state) {
    if (self->shape == BAND_CTC)
        return state % 2 ? (int)self->labels[state / 2] : self->blank;
    return self->columns ? self->columns[state] : (int)state;
}

/* These three give log weights. */
static inline double band_step(const band *self, int step, int64_t into) {
    if (self->shape == BAND_WEIGHTED)
        return self->steps[step][into];
    bool allowed =
        step <= into && (step < 2 || (self->shape == BAND_CTC && into % 2 &&
                                      self->labels[into / 2] != self->labels[into / 2 - 1]));
    return allowed ? 0 : -INFINITY;
}

static inline double band_start(const band *self, int64_t state) {
    if (self->shape == BAND_WEIGHTED)
        return self->start[state];
    return state <= (self->shape == BAND_CTC) ? 0 : -INFINITY;
}

static inline double band_end(const band *self, int64_t state) {
    if (self->shape == BAND_WEIGHTED)
        return self->end ? self->end[state] : 0;
    return self->n_states - 1 - state <= (self->shape == BAND_CTC) ? 0 : -INFINITY;
}

typedef enum {
    POSTERIORS_BY_COLUMN,
    POSTERIORS_BY_STATE,
    SOFTMAX_GRADIENT, /* exp(score) less the posterior by column; in the kernel's precision */
} posterior_form;

typedef struct {
    band graph;
    elmark_matrix scores; /* of at least one frame */

    /* With `path` the task is Viterbi's, and otherwise a sum. Frame t is in row t * row_step. */
    int64_t *path;    /* states */
    void *posteriors; /* may be NULL */
    posterior_form form;
    elmark_type output_precision;
    int64_t row_step;
    const double *factor; /* NULL, or that of the posteriors and the counts */
    /* NULL, or for the posteriors of a weighted band: rows of N expected counts, one for each of
     * `steps`, and then those of the start and of the end. */
    double *counts;
} band_task;

typedef struct {
    /* `total` is the log weight of the best path or of all. If it is -inf there is no other output.
     * Gives a bare status: ELMARK_INVALID if a column that is read has NaN or +inf, or on overflow.
     * Memory grows as (T N)^(2/3) for a path, and as N sqrt(T) for posteriors. */
    int (*run)(const band_task *task, double *total);
} band_kernels;

#endif
