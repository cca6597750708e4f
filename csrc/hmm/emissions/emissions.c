#include "hmm/emissions/emissions.h"

#include "linalg/matrix.h"
#include "runtime/dispatch.h"
#include "runtime/status.h"

ELMARK_DISPATCH(family_kernels, elmark_given_kernels)
ELMARK_DISPATCH(family_kernels, elmark_categorical_kernels)
ELMARK_DISPATCH(family_kernels, elmark_gaussian_kernels)
ELMARK_DISPATCH(family_kernels, elmark_counts_kernels)

static const family_kernels *(*const families[])(elmark_type) = {
    [ELMARK_LOG_LIKELIHOODS] = elmark_given_kernels,
    [ELMARK_CATEGORICAL] = elmark_categorical_kernels,
    [ELMARK_GAUSSIAN] = elmark_gaussian_kernels,
    [ELMARK_POISSON] = elmark_counts_kernels,
    [ELMARK_MULTINOMIAL] = elmark_counts_kernels,
};

int elmark_check_gaussian_sizes(const elmark_emissions *given) {
    int64_t count = (int64_t)given->n_mixtures * given->n_emitters;
    REQUIRE(given->n_mixtures >= 1 && count >= 1 && count <= ELMARK_MAX_STATES,
            "there must be from 1 to %d mixture components in all", ELMARK_MAX_STATES);
    REQUIRE(given->n_regressors >= 0 && given->n_regressors < given->n_features,
            "the Gaussians need at least one feature that is no regressor");
    int64_t run = given->full_covariance ? count : given->n_features - given->n_regressors;
    REQUIRE(given->n_tied == 0 || (given->n_tied > 0 && run % given->n_tied == 0),
            "n_tied is %d; it must divide %lld", given->n_tied, (long long)run);
    return ELMARK_OK;
}

int elmark_emissions_create(const elmark_emissions *given, elmark_type precision, emissions **out) {
    REQUIRE((size_t)given->family < sizeof families / sizeof *families, "unknown emission family");
    if (given->family != ELMARK_LOG_LIKELIHOODS) {
        REQUIRE(given->means, "the emissions have no parameters");
        REQUIRE(given->n_features >= 1 && given->n_features <= ELMARK_MAX_FEATURES,
                "the number of features must be from 1 to %d, not %d", ELMARK_MAX_FEATURES,
                given->n_features);
    }
    const family_kernels *kernels = families[given->family](precision);
    TRY(kernels->create(given, out));
    (*out)->kernels = kernels;
    return ELMARK_OK;
}

int elmark_emissions_explain(const emissions *self, const elmark_matrix *frames) {
    for (int64_t row = 0; row < frames->rows; row++) {
        for (int64_t column = 0; column < frames->columns; column++) {
            const char *reason = self->kernels->validate(self, frames, row, column);
            REQUIRE_AT_ROW(!reason, self->frames_name, row, "%s[{row}, %lld] is %.15g, %s",
                           self->frames_name, (long long)column,
                           elmark_matrix_at(frames, row, column), reason);
        }
    }
    return elmark_fail(ELMARK_INVALID, "%s has values too large for this precision",
                       self->frames_name);
}
