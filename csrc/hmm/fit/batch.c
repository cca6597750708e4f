/* Sufficient statistics for a batch of models of one shape, with a task for each. */
#include <math.h>
#include <string.h>

#include "hmm/durations/law.h"
#include "hmm/fit/fit.h"
#include "linalg/matrix.h"
#include "runtime/dispatch.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/status.h"

ELMARK_DISPATCH(statistics_kernel, elmark_statistics_kernel)

#define ADVANCE(array, count) ((array) = (array) ? (array) + (count) : NULL)

static int64_t count_steps(const elmark_chain *chain) {
    int64_t n = chain->n_states;
    return chain->row_starts                ? chain->row_starts[n]
           : chain->kind == ELMARK_TABLES   ? n * n * chain->n_inputs
           : chain->kind == ELMARK_LOGISTIC ? n * n * (1 + chain->n_inputs)
                                            : n * n;
}

static void select_chain(int64_t k, elmark_chain *chain, elmark_counts *counts) {
    int64_t n_steps = count_steps(chain);
    ADVANCE(chain->startprob, k * chain->n_states);
    ADVANCE(chain->transmat, k * n_steps);
    ADVANCE(chain->duration_parameters,
            k * chain->n_states * duration_width(chain->durations, chain->max_duration));
    ADVANCE(counts->durations, k * chain->n_states * 2 * counts->n_durations);
    ADVANCE(counts->start, k * chain->n_states);
    ADVANCE(counts->transitions, k * n_steps);
    ADVANCE(counts->curvature, k * n_steps * (1 + chain->n_inputs));
}

static void select_emissions(int64_t k, elmark_emissions *given) {
    int64_t count = k * count_emitting(given), d = given->n_features, r = given->n_regressors;
    ADVANCE(given->means, count * elmark_means_width(given));
    ADVANCE(given->centres, count * d);
    ADVANCE(given->weights, count);
    ADVANCE(given->coefficients, count * (d - r) * r);
    ADVANCE(given->covariances,
            k * elmark_count_covariances(given) * (given->full_covariance ? (d - r) * (d - r) : 1));
}

static void select_moments(int64_t k, const elmark_emissions *given, elmark_counts *counts) {
    int64_t count = k * given->n_emitters;
    count_widths widths = elmark_count_widths(given);
    ADVANCE(counts->weights, count * widths.weights);
    ADVANCE(counts->first, count * widths.first);
    ADVANCE(counts->missing, count * widths.first);
    ADVANCE(counts->second, count * widths.second);
}

typedef struct {
    const elmark_chain *chain;
    const elmark_emissions *emissions;
    elmark_type precision;
    const elmark_sequences *data;
    double *log_probs;
    const elmark_counts *counts;
} e_steps;

static int create_product(const e_steps *self, int64_t k, const elmark_chain *chain,
                          elmark_hmm **hmm) {
    elmark_emissions given = *self->emissions;
    elmark_emissions *factors = elmark_allocate(given.n_factors * sizeof *factors);
    if (!factors)
        return elmark_report(ELMARK_NO_MEMORY);
    for (int i = 0; i < given.n_factors; i++) {
        factors[i] = given.factors[i];
        select_emissions(k, factors + i);
    }
    given.factors = factors;
    int status = elmark_hmm_create(chain, &given, self->precision, hmm);
    elmark_release(factors);
    return status;
}

static int expect(const e_steps *self, int64_t k) {
    elmark_chain chain = *self->chain;
    elmark_emissions given = *self->emissions;
    elmark_counts counts = *self->counts;
    select_chain(k, &chain, &counts);
    select_emissions(k, &given);
    select_moments(k, &given, &counts);
    elmark_hmm *hmm;
    TRY(given.family == ELMARK_PRODUCT ? create_product(self, k, &chain, &hmm)
                                       : elmark_hmm_create(&chain, &given, self->precision, &hmm));
    int status = elmark_hmm_expected_counts(hmm, self->data, self->log_probs + k, &counts);
    elmark_hmm_destroy(hmm);
    return status;
}

static int expect_or_give_up(void *context, int64_t k) {
    const e_steps *self = context;
    TRY(elmark_poll());
    int status = expect(self, k);
    if (status != ELMARK_INVALID && status != ELMARK_IMPOSSIBLE)
        return status;
    self->log_probs[k] = -INFINITY;
    return ELMARK_OK;
}

int elmark_hmm_batch_counts(int64_t n_models, const elmark_chain *chain,
                            const elmark_emissions *given, elmark_type precision,
                            const elmark_sequences *data, double *log_probs,
                            const elmark_counts *counts) {
    REQUIRE(chain && given && log_probs && counts, "an argument is NULL");
    REQUIRE(!counts->posteriors, "a batch of models gives no posteriors");
    e_steps self = {chain, given, precision, data, log_probs, counts};
    if (n_models == 1)
        return expect(&self, 0);
    return elmark_report(elmark_parallel_for(n_models, expect_or_give_up, &self));
}

typedef struct {
    const elmark_emissions *given;
    const emissions *family;
    const statistics_kernel *kernel;
    weighted_frames frames;
    const elmark_counts *counts;
} weighted_sums;

static int sum_weighted(void *context, int64_t k) {
    const weighted_sums *self = context;
    weighted_frames frames = self->frames;
    elmark_counts counts = *self->counts;
    ADVANCE(frames.labels, k * frames.frames->rows);
    ADVANCE(frames.weights, k * frames.frames->rows * self->given->n_emitters);
    select_moments(k, self->given, &counts);
    double *sums = elmark_allocate(self->family->n_statistics * sizeof(double));
    if (!sums)
        return ELMARK_NO_MEMORY;
    memset(sums, 0, self->family->n_statistics * sizeof(double));
    int status = self->kernel->accumulate(self->family, &frames, sums);
    if (status == ELMARK_OK)
        status = self->family->kernels->export_statistics(self->family, sums, &counts);
    elmark_release(sums);
    return status;
}

int elmark_emission_statistics(int64_t n_sets, const elmark_emissions *given,
                               const elmark_matrix *frames, const int64_t *labels,
                               const double *weights, const elmark_counts *counts) {
    REQUIRE(given && counts && !labels != !weights, "give labels or weights, and all else");
    REQUIRE(given->family != ELMARK_LOG_LIKELIHOODS, "log-likelihoods have no statistics");
    TRY(elmark_matrix_check(frames, "X"));
    emissions *family;
    TRY(elmark_emissions_create(given, ELMARK_FLOAT64, &elmark_all_parts, &family));
    weighted_sums self = {
        given, family, elmark_statistics_kernel(ELMARK_FLOAT64), {frames, labels, weights}, counts};
    int status = frames->columns == family->n_columns
                     ? elmark_report(elmark_parallel_for(n_sets, sum_weighted, &self))
                     : elmark_fail(ELMARK_INVALID, "X must have %d columns", family->n_columns);
    elmark_emissions_destroy(family);
    return status;
}
