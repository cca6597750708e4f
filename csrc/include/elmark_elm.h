#ifndef ELMARK_ELM_H
#define ELMARK_ELM_H

#include "elmark.h"

#pragma GCC visibility push(default)

/* ---- Extreme learning machines ----
 *
 * X is samples x D inputs, H samples x L neurons, and T and Y are samples x C outputs. Training
 * adds up HH = H'H and TH = T'H, then solves HH beta' = TH'. Read in column order, HH, TH and beta
 * are what LAPACK's dposv("U", L, C, HH, L, TH, L) takes and returns.
 *
 * A value that is not finite is ELMARK_INVALID. So is one beyond 1e150 in double precision or 1e15
 * in single, whose products could overflow. */

/* What a neuron with weights w and bias b gives for the sample x. */
typedef enum {
    ELMARK_LIN,      /* x.w + b */
    ELMARK_SIGM,     /* 1 / (1 + exp(x.w + b)) */
    ELMARK_TANH,     /* tanh(x.w + b) */
    ELMARK_RBF_L1,   /* exp(-|x - w|^2 / b) in the 1-norm; b > 0 */
    ELMARK_RBF_L2,   /* in the 2-norm */
    ELMARK_RBF_LINF, /* in the maximum norm */
} elmark_neuron_kind;

typedef struct {
    elmark_neuron_kind kind;
    elmark_matrix weights; /* D x count */
    const double *biases;  /* count */
} elmark_neurons;

/* A hidden layer. It never changes once made. */
typedef struct elmark_elm elmark_elm;

/* Makes a layer of the groups' neurons, in order, that computes in `precision`: ELMARK_FLOAT64 or
 * ELMARK_FLOAT32. Its neurons see (x - origin) * scale; each has D values, or is NULL.
 * Memory: a copy of the weights. */
int elmark_elm_create(elmark_type precision, const elmark_neurons *groups, int n_groups,
                      const double *origin, const double *scale, elmark_elm **elm);
/* Takes NULL too. */
void elmark_elm_destroy(elmark_elm *elm);

/* Writes H, in the layer's precision. Memory: up to 96 rows of X and H for each thread. */
int elmark_elm_project(const elmark_elm *elm, const elmark_matrix *x, void *h);

/* Writes Y = H beta', where beta is C x L; both have the layer's precision. A row's result does not
 * depend on the other rows. Memory: as for elmark_elm_project. */
int elmark_elm_predict(const elmark_elm *elm, const elmark_matrix *x, const void *beta,
                       int64_t outputs, void *y);

/* Sums over samples, which are double in either precision: single adds up a few hundred samples at
 * a time. The sums of two sets of samples add up to those of their union. */
typedef struct {
    double *hh;        /* L x L; only the lower triangle is read or written */
    int64_t hh_stride; /* values from one row to the next, at least L */
    double *th;        /* C x L */
} elmark_sums;

/* Adds the samples to `sums`, each times its weight. `weights` has one value >= 0 for each sample,
 * or is NULL. After an error some samples have been added: to keep a total safe, add each batch to
 * zeroed sums of its own. Memory: 40 MB, and up to 400 rows of X, H and T for each thread. */
int elmark_elm_accumulate(const elmark_elm *elm, const elmark_matrix *x, const elmark_matrix *t,
                          const double *weights, const elmark_sums *sums);

/* The same from a hidden matrix of the caller's, times `factor`. For HH alone, `t` is NULL. */
int elmark_gram_update(elmark_type precision, double factor, const elmark_matrix *h,
                       const elmark_matrix *t, const double *weights, const elmark_sums *sums);

/* Writes Q, the shape of H, such that Q F' = H. F is the lower triangle of the L x L `factor`, and
 * its diagonal has no zero. Values are not checked. Memory: up to 200 rows of H for each thread. */
int elmark_forward_substitute(const double *factor, const elmark_matrix *h, double *q);

typedef enum {
    ELMARK_SQUARED_ERROR, /* summed over the outputs */
    ELMARK_WRONG_CLASS,   /* 1 if Y and T have their first maximum in different columns */
    ELMARK_WRONG_LABELS,  /* the number of outputs above 0.5 in only one of Y and T */
} elmark_loss;

/* Samples on which to score the models of the first 1, 2, ..., L neurons. With F the Cholesky
 * factor of HH, `q` is the forward substitution of their H, and `z` that of TH. */
typedef struct {
    elmark_loss loss;
    int64_t samples, neurons, outputs;
    const double *q, *z, *t;
    const double *loss_weights;     /* one for each sample */
    const double *training_weights; /* that each has in HH, to be left out; 0 if it is not in HH */
} elmark_scoring;

/* Writes the weighted sum of losses of each of the L models. Values are not checked.
 * Memory: 64 x L values, and 8 x (L + 2 C) for each thread. */
int elmark_elm_error_curve(const elmark_scoring *scoring, double *errors);

#pragma GCC visibility pop

#endif
