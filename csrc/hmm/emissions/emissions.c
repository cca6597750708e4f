#include "hmm/emissions/emissions.h"

#include "hmm/emissions/univariate_form.h"
#include "linalg/matrix.h"
#include "runtime/dispatch.h"
#include "runtime/memory.h"
#include "runtime/status.h"

ELMARK_DISPATCH(family_kernels, elmark_given_kernels)
ELMARK_DISPATCH(family_kernels, elmark_categorical_kernels)
ELMARK_DISPATCH(family_kernels, elmark_gaussian_kernels)
ELMARK_DISPATCH(family_kernels, elmark_counts_kernels)
ELMARK_DISPATCH(family_kernels, elmark_product_kernels)

/* clang-format off */
#define EACH_UNIVARIATE(X) \
    X(ELMARK_STUDENT_T, elmark_student_t_kernels) \
    X(ELMARK_LOG_NORMAL, elmark_log_normal_kernels) \
    X(ELMARK_GAMMA, elmark_gamma_kernels) \
    X(ELMARK_GAMMA_WITH_ZEROS, elmark_gamma_with_zeros_kernels) \
    X(ELMARK_BETA, elmark_beta_kernels) \
    X(ELMARK_VON_MISES, elmark_von_mises_kernels) \
    X(ELMARK_BERNOULLI, elmark_bernoulli_kernels) \
    X(ELMARK_NEGATIVE_BINOMIAL, elmark_negative_binomial_kernels)
/* clang-format on */

#define DISPATCH(family, kernels) ELMARK_DISPATCH_DOUBLE(family_kernels, kernels)
#define ENTRY(family, kernels) [family] = kernels,
EACH_UNIVARIATE(DISPATCH)

static const family_kernels *(*const families[])(elmark_type) = {
    [ELMARK_LOG_LIKELIHOODS] = elmark_given_kernels,
    [ELMARK_CATEGORICAL] = elmark_categorical_kernels,
    [ELMARK_GAUSSIAN] = elmark_gaussian_kernels,
    [ELMARK_POISSON] = elmark_counts_kernels,
    [ELMARK_MULTINOMIAL] = elmark_counts_kernels,
    [ELMARK_PRODUCT] = elmark_product_kernels,
    EACH_UNIVARIATE(ENTRY)};

/* NULL for an unknown family, or one that lacks this precision. */
static const family_kernels *kernels_of(const elmark_emissions *given, elmark_type precision) {
    bool is_known = (size_t)given->family < sizeof families / sizeof *families;
    return is_known ? families[given->family](precision) : NULL;
}

static int count_factors(const elmark_emissions *given) {
    return given->family == ELMARK_PRODUCT && given->factors ? given->n_factors : 0;
}

bool elmark_emissions_need_double(const elmark_emissions *given) {
    bool needs = !kernels_of(given, ELMARK_FLOAT32);
    for (int i = 0; i < count_factors(given); i++)
        needs |= !kernels_of(given->factors + i, ELMARK_FLOAT32);
    return needs;
}

int64_t elmark_means_width(const elmark_emissions *given) {
    const family_kernels *kernels = kernels_of(given, ELMARK_FLOAT64);
    return (int64_t)given->n_features *
           (kernels && kernels->form ? kernels->form->n_parameters : 1);
}

static count_widths factor_widths(const elmark_emissions *given) {
    const family_kernels *kernels = kernels_of(given, ELMARK_FLOAT64);
    int64_t d = given->n_features, m = given->n_mixtures;
    if (!kernels || !kernels->accumulate)
        return (count_widths){0};
    if (given->family == ELMARK_GAUSSIAN)
        return (count_widths){m, m * d, m * d * (has_cross_moments(given) ? d : 1)};
    return (count_widths){1, d * (kernels->form ? kernels->form->n_sums : 1), 0};
}

count_widths elmark_count_widths(const elmark_emissions *given) {
    if (given->family != ELMARK_PRODUCT)
        return factor_widths(given);
    count_widths widths = {.weights = 1};
    for (int i = 0; i < count_factors(given); i++)
        widths.first += total_width(factor_widths(given->factors + i));
    return widths;
}

int64_t elmark_first_width(const elmark_emissions *given) {
    return given ? elmark_count_widths(given).first : 0;
}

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
    const family_kernels *kernels = kernels_of(given, precision);
    REQUIRE(kernels, "unknown emission family");
    if (given->family != ELMARK_LOG_LIKELIHOODS) {
        REQUIRE(given->means || given->family == ELMARK_PRODUCT,
                "the emissions have no parameters");
        REQUIRE(given->n_features >= 1 && given->n_features <= ELMARK_MAX_FEATURES,
                "the number of features must be from 1 to %d, not %d", ELMARK_MAX_FEATURES,
                given->n_features);
    }
    TRY(kernels->create(given, out));
    (*out)->kernels = kernels;
    return ELMARK_OK;
}

void elmark_emissions_destroy(emissions *self) {
    if (self && self->kernels->release)
        self->kernels->release(self);
    elmark_release(self);
}

int elmark_emissions_explain(const emissions *self, const elmark_matrix *frames) {
    for (int64_t row = 0; row < frames->rows; row++) {
        for (int64_t column = 0; column < frames->columns; column++) {
            const char *reason = self->kernels->validate(self, frames, row, column);
            if (!reason)
                continue;
            elmark_fail_at_row(ELMARK_INVALID, self->frames_name, row,
                               "%s[{row}, %lld] is %.15g, %s", self->frames_name, (long long)column,
                               elmark_matrix_at(frames, row, column), reason);
            elmark_note_error_column(column);
            return ELMARK_INVALID;
        }
    }
    return elmark_fail(ELMARK_INVALID, "%s has values too large for this precision",
                       self->frames_name);
}
