/* Mixtures of Gaussians; a plain Gaussian is a mixture of one. C counts the components, E x M.
 *
 * Distances and moments come from differences to each component's own mean. Expanding the square
 * into one matrix product would save nothing, and cancels badly far from the origin. */
#ifndef ELMARK_GAUSSIAN_H
#define ELMARK_GAUSSIAN_H

#include "hmm/emissions/panel.h"

enum { WHITENING_ROWS = 4 }; /* of the triangle, multiplied at once */

/* The statistics are C weights, C x D first moments and the second moments; if diagonal, then C x D
 * weights of missing features. */
typedef struct {
    emissions base;
    int n_mixtures, n_components, n_regressors;
    bool full;
    double *origin;        /* NULL in double; in single, what frames and means are rounded about */
    real *means, *centres; /* C x D */
    real *log_weights;     /* C */
    real *log_peaks;       /* C: the log weight plus the log density at the mean */
    /* What turns a difference into one whose square is minus the log density, peak aside. Diagonal:
     * C x D factors. Full: for each component, rows of zeros up to a multiple of WHITENING_ROWS,
     * then a lower triangle; in bands of that many rows, each stored by columns. */
    real *scales;
    real *variances, *feature_log_peaks; /* C x D, diagonal alone: for missing features */
    double *whitenings;                  /* C x D x D, full alone: for missing features */
} gaussian;

/* A block's frames, and room to work on them. */
typedef struct {
    int steps;
    bool any_missing;
    panel features;    /* D rows; NaN where missing */
    panel spare[2];    /* D rows each */
    panel components;  /* C rows */
    double *workspace; /* full alone: missing_workspace(D) values */
    int *failure;      /* as in frame_block */
} gaussian_frames;

INLINE size_t missing_workspace(size_t d) { return 3 * d * d + 2 * d; }
INLINE ptrdiff_t padded_rows(const gaussian *self) {
    return round_up(self->base.n_features, WHITENING_ROWS);
}

typedef struct {
    /* One row per component: the log of its weight times its density. */
    void (*log_densities)(const gaussian *self, const gaussian_frames *frames, panel out);
    /* Adds to `first` and `second`, with one row of weights per component. */
    void (*add_moments)(const gaussian *self, const gaussian_frames *frames, panel weights,
                        double *first, double *second);
    /* Adds the weighted derivatives of the log densities to D rows; a missing feature's row is
     * unspecified. */
    void (*add_gradients)(const gaussian *self, const gaussian_frames *frames, panel weights,
                          panel out);
} covariance_kernels;

extern const covariance_kernels VARIANT(elmark_diagonal_kernels), VARIANT(elmark_full_kernels);

#define gaussian_create VARIANT(elmark_gaussian_create)
int gaussian_create(const elmark_emissions *given, emissions **out);

#endif
