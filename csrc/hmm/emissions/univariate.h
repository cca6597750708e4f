/* What the univariate families of elmark.h share: checks of parameters and of frames, missing
 * values, and the layout of their sums. They are compiled in double precision alone. */
#ifndef ELMARK_UNIVARIATE_H
#define ELMARK_UNIVARIATE_H

#include "hmm/emissions/panel.h"
#include "hmm/emissions/univariate_form.h"
#include "simd/math.h"

/* The largest value that v_log_normal takes. */
#define LARGEST_VALUE (DBL_MAX / 4)

/* The start of such a family's struct. Its statistics are E weights, then E x S x D sums. */
typedef struct {
    emissions base;
    const univariate_form *form;
} univariate;

/* A block's frames. Where one is missing, `seen` is 0 and not 1, and the value is any allowed. */
typedef struct {
    panel values, seen; /* D rows each, and tight */
    void *rest;         /* of the scratch memory */
    bool valid, any_missing;
} univariate_frames;

#define univariate_init VARIANT(elmark_univariate_init)
#define univariate_validate VARIANT(elmark_univariate_validate)
#define univariate_read VARIANT(elmark_univariate_read)
#define univariate_weigh VARIANT(elmark_univariate_weigh)
#define univariate_export VARIANT(elmark_univariate_export)

/* Checks the parameters and sets the sizes, with scratch memory for univariate_read alone. */
int univariate_init(univariate *self, const univariate_form *form, const elmark_emissions *given);
univariate_frames univariate_read(const univariate *self, const frame_block *block, void *scratch);
/* Adds the weights of the frames that are not wholly missing, and returns where the sums begin. */
double *univariate_weigh(const univariate *self, const univariate_frames *frames, panel weights,
                         int steps, double *statistics);

/* These are entries of family_kernels. */
const char *univariate_validate(const emissions *base, const elmark_matrix *frames, int64_t row,
                                int64_t column);
int univariate_export(const emissions *base, double *statistics, const elmark_counts *out);

/* Copies the P parameters of one emitter and column. */
static inline void univariate_parameters(const univariate_form *form, const elmark_emissions *given,
                                         int64_t emitter, int64_t column, double *parameters) {
    for (int p = 0; p < form->n_parameters; p++)
        parameters[p] =
            given->means[(emitter * form->n_parameters + p) * given->n_features + column];
}

/* log(1 + x) for x above -1, with the rounding of the sum put right. */
INLINE vec v_log1p(vec x) {
    vec sum = 1 + x;
    return v_log_normal(sum) + (x - (sum - 1)) / sum;
}

#endif
