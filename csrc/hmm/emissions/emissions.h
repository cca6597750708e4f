/* What inference needs of an emission family. A family is one kernel file that defines a
 * `family_kernels` table, one line in emissions.c, and a part in elmark.h. */
#ifndef ELMARK_EMISSIONS_H
#define ELMARK_EMISSIONS_H

#include <stdbool.h>

#include "elmark.h"
#include "runtime/parts.h"

enum { MAX_LANES = 32 };

/* A block of frames, as a few runs side by side: lane l has the rows first[l] + step. */
typedef struct {
    const elmark_matrix *matrix;
    int64_t first[MAX_LANES];
    int steps;
    int *failure; /* where a family that gave up on a slow block leaves the status of elmark_poll */
} frame_block;

/* Numbers for each frame of a block: lane l of row r of a step is at data[step * stride + r * lanes
 * + l]. */
typedef struct {
    void *data;
    ptrdiff_t stride;
} panel;

typedef struct emissions emissions;

typedef struct {
    /* Checks and copies the parameters, into one block from elmark_allocate_lasting. */
    int (*create)(const elmark_emissions *given, emissions **out);
    /* NULL if the value may stand in a frame; otherwise why not, as the end of a sentence. */
    const char *(*validate)(const emissions *self, const elmark_matrix *frames, int64_t row,
                            int64_t column);

    /* These fill one row per emitter, and return false if a frame fails validation. A NaN or +inf
     * in the result counts as false too. `likelihoods` is optional. It gives at most about 1, in
     * units whose logs it may put in the one row of `shifts`, which is zero before. */
    bool (*log_likelihoods)(const emissions *self, const frame_block *block, panel out,
                            void *scratch);
    bool (*likelihoods)(const emissions *self, const frame_block *block, panel out, panel shifts,
                        void *scratch);

    /* Adds a valid block to the statistics, with one row of weights per emitter. */
    void (*accumulate)(const emissions *self, const frame_block *block, panel weights,
                       double *statistics, void *scratch);
    /* Gives a bare status, and may use the statistics up. */
    int (*export_statistics)(const emissions *self, double *statistics, const elmark_counts *out);

    /* Optional: the weighted sum of the emitters' derivatives of the log-likelihood by each
     * feature, in a panel inside `scratch`. */
    panel (*gradient)(const emissions *self, const frame_block *block, panel weights,
                      void *scratch);
    /* Optional: frees what the block from `create` points to. */
    void (*release)(emissions *self);

    const struct univariate_form *form; /* NULL for other families */

    /* A product has this in place of `create`. */
    int (*create_product)(const elmark_emissions *given, const catalogue *parts, emissions **out);
} family_kernels;

/* The start of each family's own struct. */
struct emissions {
    const family_kernels *kernels;
    const char *frames_name;
    int n_emitters, n_features, n_columns;
    bool is_given; /* the frames are the log-likelihoods */
    int64_t n_statistics;
    int64_t rows_per_step; /* of the widest panel that it works on */
    int64_t operations;    /* about how many one frame takes */
    size_t scratch_bytes, scratch_bytes_per_step;
};

/* Where the index-th variance or matrix is stored. */
static inline int64_t tied_index(const elmark_emissions *given, int64_t index) {
    return given->n_tied > 1 ? index / given->n_tied : index;
}

/* Whether second moments are matrices. */
static inline bool has_cross_moments(const elmark_emissions *given) {
    return given->full_covariance || given->n_regressors;
}

/* Checks the sizes of Gaussian mixtures, and none of their arrays. */
int elmark_check_gaussian_sizes(const elmark_emissions *given);

/* The number of values that one emitter has in each array of elmark_counts; `missing` is as
 * `first`.
 */
typedef struct {
    int64_t weights, first, second;
} count_widths;

static inline int64_t total_width(count_widths w) { return w.weights + 2 * w.first + w.second; }

/* NULL for an unknown family, or one that lacks this precision. */
const family_kernels *elmark_family_kernels(elmark_family family, elmark_type precision);
/* The widths of a family other than a product, which has these kernels. */
count_widths elmark_factor_widths(const elmark_emissions *given, const family_kernels *kernels);

/* These three take any description, valid or not. */
count_widths elmark_count_widths(const elmark_emissions *given);
/* The number of values that one emitter or component has in `means`. */
int64_t elmark_means_width(const elmark_emissions *given);
/* Whether some family has kernels in double precision alone. */
bool elmark_emissions_need_double(const elmark_emissions *given, const catalogue *parts);

int elmark_emissions_create(const elmark_emissions *given, elmark_type precision,
                            const catalogue *parts, emissions **out);
/* Takes NULL too. */
void elmark_emissions_destroy(emissions *self);

/* ELMARK_INVALID, with a message about the first frame that fails validation. */
int elmark_emissions_explain(const emissions *self, const elmark_matrix *frames);

#endif
