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
#define EACH_IN_BOTH_PRECISIONS(X) \
    X(ELMARK_LOG_LIKELIHOODS, log_likelihoods, elmark_given_kernels) \
    X(ELMARK_CATEGORICAL, categorical, elmark_categorical_kernels) \
    X(ELMARK_GAUSSIAN, gaussian, elmark_gaussian_kernels) \
    X(ELMARK_POISSON, poisson, elmark_counts_kernels) \
    X(ELMARK_MULTINOMIAL, multinomial, elmark_counts_kernels) \
    X(ELMARK_PRODUCT, product, elmark_product_kernels)

#define EACH_UNIVARIATE(X) \
    X(ELMARK_STUDENT_T, student_t, elmark_student_t_kernels) \
    X(ELMARK_LOG_NORMAL, log_normal, elmark_log_normal_kernels) \
    X(ELMARK_GAMMA, gamma, elmark_gamma_kernels) \
    X(ELMARK_GAMMA_WITH_ZEROS, gamma_with_zeros, elmark_gamma_with_zeros_kernels) \
    X(ELMARK_BETA, beta, elmark_beta_kernels) \
    X(ELMARK_VON_MISES, von_mises, elmark_von_mises_kernels) \
    X(ELMARK_BERNOULLI, bernoulli, elmark_bernoulli_kernels) \
    X(ELMARK_NEGATIVE_BINOMIAL, negative_binomial, elmark_negative_binomial_kernels)
/* clang-format on */

#define DISPATCH(family, name, kernels) ELMARK_DISPATCH_DOUBLE(family_kernels, kernels)
EACH_UNIVARIATE(DISPATCH)

#define PART(family, name, kernels, bits)                                              \
    elmark_part elmark_part_##name##bits(void) {                                       \
        return (elmark_part){family, ELMARK_FLOAT##bits, kernels(ELMARK_FLOAT##bits)}; \
    }
#define DOUBLE_PART(family, name, kernels) PART(family, name, kernels, 64)
#define SINGLE_PART(family, name, kernels) PART(family, name, kernels, 32)
EACH_IN_BOTH_PRECISIONS(DOUBLE_PART)
EACH_IN_BOTH_PRECISIONS(SINGLE_PART)
EACH_UNIVARIATE(DOUBLE_PART)

#define ENTRY(family, name, kernels) [family] = kernels,
static const family_kernels *(*const families[])(elmark_type) = {EACH_IN_BOTH_PRECISIONS(ENTRY)
                                                                     EACH_UNIVARIATE(ENTRY)};

static bool is_known(elmark_family family) {
    return (size_t)family < sizeof families / sizeof *families;
}

const family_kernels *elmark_family_kernels(elmark_family family, elmark_type precision) {
    return is_known(family) ? families[family](precision) : NULL;
}

static const family_kernels *kernels_among(const catalogue *parts, const elmark_emissions *given,
                                           elmark_type precision) {
    return is_known(given->family) ? parts->find(parts, (int)given->family, precision) : NULL;
}

static int count_factors(const elmark_emissions *given) {
    return given->family == ELMARK_PRODUCT && given->factors ? given->n_factors : 0;
}

bool elmark_emissions_need_double(const elmark_emissions *given, const catalogue *parts) {
    bool needs = !kernels_among(parts, given, ELMARK_FLOAT32);
    for (int i = 0; i < count_factors(given); i++)
        needs |= !kernels_among(parts, given->factors + i, ELMARK_FLOAT32);
    return needs;
}

int64_t elmark_means_width(const elmark_emissions *given) {
    const family_kernels *kernels = elmark_family_kernels(given->family, ELMARK_FLOAT64);
    return (int64_t)given->n_features *
           (kernels && kernels->form ? kernels->form->n_parameters : 1);
}

count_widths elmark_factor_widths(const elmark_emissions *given, const family_kernels *kernels) {
    int64_t d = given->n_features, m = given->n_mixtures;
    if (!kernels || !kernels->accumulate)
        return (count_widths){0};
    if (given->family == ELMARK_GAUSSIAN)
        return (count_widths){m, m * d, m * d * (has_cross_moments(given) ? d : 1)};
    return (count_widths){1, d * (kernels->form ? kernels->form->n_sums : 1), 0};
}

static count_widths factor_widths(const elmark_emissions *given) {
    return elmark_factor_widths(given, elmark_family_kernels(given->family, ELMARK_FLOAT64));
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

int elmark_emissions_create(const elmark_emissions *given, elmark_type precision,
                            const catalogue *parts, emissions **out) {
    const family_kernels *kernels = kernels_among(parts, given, precision);
    REQUIRE(is_known(given->family), "unknown emission family");
    REQUIRE(kernels,
            "the parts lack emission family %d in the precision that the model computes in",
            (int)given->family);
    if (given->family != ELMARK_LOG_LIKELIHOODS) {
        REQUIRE(given->means || given->family == ELMARK_PRODUCT,
                "the emissions have no parameters");
        REQUIRE(given->n_features >= 1 && given->n_features <= ELMARK_MAX_FEATURES,
                "the number of features must be from 1 to %d, not %d", ELMARK_MAX_FEATURES,
                given->n_features);
    }
    TRY(kernels->create ? kernels->create(given, out) : kernels->create_product(given, parts, out));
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
