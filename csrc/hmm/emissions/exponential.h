/* Exponential families. The log density is the product of an emitter's natural parameters with S
 * terms of the value, and the sums are the product of those terms with the posteriors. So one pair
 * of kernels serves them all, and a family is three short functions. */
#ifndef ELMARK_EXPONENTIAL_H
#define ELMARK_EXPONENTIAL_H

#include "hmm/emissions/special.h"
#include "hmm/emissions/univariate.h"

typedef struct {
    univariate_form form;
    /* Writes the S natural parameters, which may be -inf for a term that is 0 or 1. Returns about
     * how large their products with the terms of a likely value are. */
    double (*natural)(const double *parameters, double *eta);
    /* Takes the place of products that are so large that their sum has too few digits. */
    double (*log_density)(const double *parameters, double x);
} exponential_family;

/* Writes S x D rows of terms for each step. Those of a missing value are zero. */
typedef void term_writer(const univariate_frames *frames, int steps, panel terms);

INLINE void write_terms_with(void (*terms_of)(vec x, vec *terms), int n_terms,
                             const univariate_frames *frames, int steps, panel terms) {
    ptrdiff_t width = frames->values.stride;
    for (int s = 0; s < steps; s++) {
        const real *values = panel_row(frames->values, s, 0), *seen = panel_row(frames->seen, s, 0);
        real *out = panel_row(terms, s, 0);
        for (ptrdiff_t at = 0; at < width; at += WIDTH) {
            vec own[MOST_SUMS], is_there = v_load(seen + at);
            terms_of(v_load(values + at), own);
            UNROLL for (int i = 0; i < n_terms; i++)
                v_store(out + i * width + at, own[i] * is_there);
        }
    }
}

#define exponential_create VARIANT(elmark_exponential_create)
#define exponential_log_likelihoods VARIANT(elmark_exponential_log_likelihoods)
#define exponential_accumulate VARIANT(elmark_exponential_accumulate)

int exponential_create(const exponential_family *family, term_writer *write_terms,
                       const elmark_emissions *given, emissions **out);
bool exponential_log_likelihoods(const emissions *base, const frame_block *block, panel out,
                                 void *scratch);
void exponential_accumulate(const emissions *base, const frame_block *block, panel weights,
                            double *statistics, void *scratch);

/* Defines the kernels `name` of a family, whose terms `terms_of(vec x, vec *terms)` gives. */
#define EXPONENTIAL_KERNELS(name, family, terms_of) \
    EXPONENTIAL_KERNELS_WITH(name, family, terms_of, exponential_accumulate, univariate_export)

/* The same for a family that has a shorter way to its sums. */
#define EXPONENTIAL_KERNELS_WITH(name, family, terms_of, accumulate, export_statistics) \
    static void name##_terms(const univariate_frames *frames, int steps, panel terms) { \
        write_terms_with(terms_of, family.form.n_sums, frames, steps, terms);           \
    }                                                                                   \
    static int name##_create(const elmark_emissions *given, emissions **out) {          \
        return exponential_create(&family, name##_terms, given, out);                   \
    }                                                                                   \
    const family_kernels VARIANT(name) = {                                              \
        name##_create, univariate_validate, exponential_log_likelihoods, NULL,          \
        accumulate,    export_statistics,   .form = &family.form};

#endif
