/* Helpers that only the Python package calls. This header is not installed, and may change in any
 * release. The conventions are those of elmark.h. */
#ifndef ELMARK_INTERNAL_H
#define ELMARK_INTERNAL_H

#include "elmark.h"

#pragma GCC visibility push(default)

/* elmark_last_error() with "{row}" in place of the number that elmark_last_error_row() gives. */
const char *elmark_last_error_template(void);

/* Writes the n_sequences + 1 offsets of sequences whose lengths must sum to `n_frames`. */
int elmark_offsets(const int64_t *lengths, int64_t n_sequences, int64_t n_frames, int64_t *offsets);

/* The precision that a handle computes in, which may be higher than that of its outputs. */
elmark_type elmark_hmm_arithmetic(const elmark_hmm *hmm);

/* ---- Fitting hidden Markov models ---- */

/* elmark_hmm_expected_counts for `n_models` models of one shape, side by side. The structs describe
 * the first, and each array of parameters or counts has a first axis for the models. Of several
 * models, one that is invalid or finds the data impossible gets the score -inf and no counts. */
int elmark_hmm_batch_counts(int64_t n_models, const elmark_chain *chain,
                            const elmark_emissions *emissions, elmark_type precision,
                            const elmark_sequences *data, double *log_probs,
                            const elmark_counts *counts);

/* The emissions' part of the counts, for valid frames with given posteriors: either `labels`,
 * n_sets x T emitters with -1 for none, or `weights`, n_sets x T x E. Each array of `counts` has a
 * first axis for the sets. */
int elmark_emission_statistics(int64_t n_sets, const elmark_emissions *emissions,
                               const elmark_matrix *frames, const int64_t *labels,
                               const double *weights, const elmark_counts *counts);

/* One parameter of several models. Each has `size` values in `n_rows` rows. */
typedef struct {
    int64_t n_models, size, n_rows;
    const int64_t *starts; /* of the rows, and `size` last; NULL for rows of one width */
} elmark_row_layout;

/* The mode of each row's Dirichlet posterior; a row without counts keeps its values. `prior` is
 * NULL or has `size` values. With `keeps_zeros` it revives no zero. Nothing is checked. */
void elmark_estimate_distributions(const elmark_row_layout *rows, const double *previous,
                                   const double *counts, const double *prior, int keeps_zeros,
                                   double *out);

typedef enum { ELMARK_REAL, ELMARK_POSITIVE, ELMARK_SIMPLEX, ELMARK_PROBABILITY } elmark_constraint;

/* Repeats the step from `before` to `now` for each model that `moves`, as far as the constraint
 * allows. Nothing is checked. */
void elmark_extrapolate(elmark_constraint constraint, const elmark_row_layout *rows,
                        const uint8_t *moves, const double *before, const double *now,
                        double *ahead);

/* The same for the covariances of `n_models` models, which `now` describes as one, into
 * `update->covariances` and above their floors. Those whose Gaussians have the `weights` of a small
 * sample stay, as they would slip under the floor that it has. */
int elmark_extrapolate_covariances(int64_t n_models, const elmark_emissions *now,
                                   const uint8_t *moves, const double *before,
                                   const double *weights, const elmark_update *update);

/* Raises `update->covariances` in place to their floors. `emissions` gives the sizes alone. */
int elmark_hmm_floor_covariances(const elmark_emissions *emissions, const elmark_update *update);

/* A stationary distribution of each of `n_models` n x n matrices. Unless `counts` is NULL, also
 * the gradient of sum(counts * log(shares)) by the logits of each row. Returns 1 if no matrix has
 * another such distribution, and else 0. Nothing is checked. */
int elmark_stationary(int64_t n_models, int64_t n, const double *matrices, const double *counts,
                      double *shares, double *gradients);

/* log P(state at t | its sequence before t), T x N, up to a constant in each frame. */
int elmark_hmm_predictions(const elmark_hmm *hmm, const elmark_sequences *data, double *log_prob,
                           void *log_predicted);

/* elmark_hmm_sample_states for each of many sequences, which have `count` steps in all. */
int elmark_hmm_sample_sequences(const elmark_hmm *hmm, int64_t count, int64_t n_sequences,
                                const int64_t *offsets, const int64_t *first_states,
                                const elmark_matrix *inputs, const double *uniforms,
                                int64_t *states);

/* log P(duration = d) and log P(duration >= d), each n_states x count, for d from 1. The first
 * arguments are those of a semi-Markov elmark_chain. */
int elmark_duration_probabilities(elmark_durations kind, int max_duration, int64_t n_states,
                                  const double *parameters, int64_t count, double *log_ends,
                                  double *log_lasts);
/* The M-step of those parameters, from the `durations` of elmark_counts. `out` is another array. */
int elmark_estimate_durations(elmark_durations kind, int max_duration, int64_t n_states,
                              const double *previous, const double *counts, int64_t n_durations,
                              double *out);

/* A column's lowest or highest value is a fill value if it lies so far from the next. Ratios alone
 * cannot tell data beside 1e20 from rounding errors beside 1. */
enum { ELMARK_FILL_GAP = 100000000 };

/* The lowest and the highest of the rows' sums that are finite; +inf and -inf if none is. */
int elmark_row_sum_range(const elmark_matrix *frames, double *lowest, double *highest);

/* Inverts `count` positive semidefinite n x n matrices in place, leaving out each direction that
 * may be rounding error. `squares`, count x n, are the sums of squares in `precision` that each row
 * came from, so that units do not matter. */
int elmark_pseudo_inverses(int64_t count, int n, double *matrices, const double *squares,
                           elmark_type precision);

/* ---- The posteriors of variational Bayes. Sizes and values are not checked. ---- */

/* The expected logarithm of each probability, plus `offsets[column]` unless that is NULL. */
int elmark_dirichlet_logs(int64_t n_rows, int64_t width, const double *concentrations,
                          const double *offsets, double *logs);
/* The exponentials of those, divided by the sum of their row, and the logarithm of each sum. */
int elmark_dirichlet_shares(int64_t n_rows, int64_t width, const double *concentrations,
                            double *shares, double *log_totals);
/* Kullback-Leibler's, summed over the rows. */
int elmark_dirichlet_divergence(int64_t n_rows, int64_t width, const double *posterior,
                                const double *prior, double *divergence);

/* A precision is Wishart with `dof` and the inverse scale `scale`, which is stored as the
 * covariances of elmark_emissions are. A mean is normal, with `beta` times that precision. */
typedef struct {
    int n_states, n_features, full_covariance;
    int n_tied; /* 0; or all the states for one matrix, and one dof; or a state's variances */
    double *means, *beta, *dof, *scale;
} elmark_normal_wishart;

/* What each state's expected log density has beside that of a Gaussian with the covariance
 * scale / dof. As in hmmlearn, the expectation lacks the term -D log(2 pi) / 2. */
void elmark_normal_wishart_constants(const elmark_normal_wishart *posterior, double *constants);
int elmark_normal_wishart_divergence(const elmark_normal_wishart *posterior,
                                     const elmark_normal_wishart *prior, double *divergence);
/* Adds moments about `centres` to the prior, and keeps scale / dof above the floors. The means are
 * estimated if `fixed_means` is NULL. */
int elmark_normal_wishart_update(const elmark_normal_wishart *prior, const elmark_counts *counts,
                                 const double *centres, const double *fixed_means,
                                 const elmark_update *floors, const elmark_normal_wishart *out);

/* ---- Clustering, from which a fit can start ---- */

enum { ELMARK_MAX_SPARE_CLUSTERS = 1024 };

/* How a point gets its cluster. */
typedef enum {
    ELMARK_NEAREST,   /* by k-means */
    ELMARK_LIKELIEST, /* in a roughly fitted mixture of Gaussians, with variances of at least 1 */
    ELMARK_DRAWN      /* at random, by the probabilities of those Gaussians */
} elmark_cluster_rule;

typedef struct {
    const float *points; /* n_points x width; values are not checked */
    int64_t n_points;
    int width, n_clusters;
    elmark_cluster_rule rule;
    int n_spare;         /* further clusters that are found and merged, so that few are missed */
    int n_steps;         /* of Lloyd's algorithm or EM: before merging, and again after */
    int64_t sample_size; /* the most points of a group that its clusters are found from */
    uint64_t seed;
    int n_groups;
    const int64_t *groups; /* NULL for one group, or that of each point */
    const int64_t *known;  /* NULL, or the cluster of each point, with -1 for unknown */
} elmark_clustering;

/* Clusters each group on its own. A point's label is its group * n_clusters + its cluster. */
int elmark_cluster(const elmark_clustering *task, int64_t *labels);

enum {
    ELMARK_MAX_SEARCH_STATES = 64,
    ELMARK_MAX_SEARCH_COMPONENTS = 128,
    ELMARK_MAX_FULL_REALS = 16,
    ELMARK_SEARCH_GROUP = 16
};

/* A search among HMMs whose states are mixtures. Each component has a Gaussian for the reals of a
 * frame, and a rate for each of its counts and symbols. Reals and counts that are not
 * finite give no optimum of use. */
typedef struct {
    const int64_t *offsets; /* as in elmark_sequences, but no sequence is empty */
    int64_t n_sequences;
    const float *reals; /* T x n_reals, which vary by about 1 from one frame to the next */
    int n_reals;
    int full;            /* whether they are correlated */
    int n_regressors;    /* if so, how many of the first are given and not emitted */
    const float *counts; /* T x n_counts */
    int n_counts;
    const int *symbols; /* T x n_symbols, below `alphabet`; no two columns share one */
    int n_symbols, alphabet;

    int n_states, n_mix;
    int n_models;         /* 1 to 4 times ELMARK_SEARCH_GROUP */
    const int64_t *paths; /* n_paths x T components, from which as many of the models start */
    int n_paths;
    uint64_t seed;
    int n_rounds;            /* of moves, at most */
    int64_t frames_per_step; /* but for the last of a round, which takes all */
    int n_results;           /* the most; each is within `lag` nats of the best */
    double lag;
} elmark_search;

/* Returns how many distinct optima it has found. Writes for each, from the best down,
 * its N x N expected steps and its T x N x n_mix posteriors. Memory: 4 T n_models bytes. */
int elmark_search_optima(const elmark_search *task, double *steps, double *posteriors);

/* ---- Extreme learning machines ---- */

/* Accumulates from a hidden matrix of the caller's, times `factor`. For HH alone, `t` is NULL. */
int elmark_gram_update(elmark_type precision, double factor, const elmark_matrix *h,
                       const elmark_matrix *t, const double *weights, const elmark_sums *sums);

/* Replaces the lower triangle of a square by its Cholesky factor, if it is positive definite, and
 * otherwise spoils it. Some entries above the diagonal become zero. Memory: 240 columns. */
int elmark_factor(double *square, int64_t size, int *is_definite);

/* Writes Q, the shape of H, such that Q F' = H. F is the lower triangle of the L x L `factor`, and
 * its diagonal has no zero. Values are not checked. Memory: up to 200 rows of H for each thread. */
int elmark_forward_substitute(const double *factor, const elmark_matrix *h, double *q);

/* The same for Q F F' = H. */
int elmark_solve_factored(const double *factor, const elmark_matrix *h, double *q);

/* Writes the first `count` neurons to enter a multiresponse sparse regression, and spoils HH.
 * Neurons whose pivot is at most `least_pivot` come last. Memory: 100 + 2 C rows of HH. */
int elmark_elm_rank(double *hh, const double *th, int64_t neurons, int64_t outputs,
                    double least_pivot, int64_t count, int64_t *order);

typedef enum {
    ELMARK_SQUARED_ERROR, /* summed over the outputs */
    ELMARK_WRONG_CLASS,   /* 1 if Y and T have their first maximum in different columns */
    ELMARK_WRONG_LABELS,  /* the number of outputs above 0.5 in only one of Y and T */
} elmark_loss;

/* Writes the sum of the losses of the outputs Y for the targets T, and then how many it sums: one
 * for each sample with ELMARK_WRONG_CLASS, else one for each value. With `by_class`, which needs
 * that loss, each of the two is C values, by the class in T. Tallies add up. Memory: 32 KB and a
 * few rows for each thread. */
int elmark_elm_tally(elmark_loss loss, const elmark_matrix *t, const elmark_matrix *y, int by_class,
                     double *tally);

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
