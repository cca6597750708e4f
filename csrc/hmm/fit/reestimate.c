/* The M-step: probabilities and rates here, and Gaussians in gaussians.c. */
#include <math.h>

#include "hmm/durations/law.h"
#include "hmm/fit/fit.h"
#include "runtime/fpmode.h"
#include "runtime/pool.h"
#include "runtime/memory.h"
#include "runtime/status.h"

/* A smaller total is made of denormal numbers, which have too few digits to normalise. */
static const double SMALLEST_TOTAL = 1e-290;

/* An array whose rows are probability distributions. */
typedef struct {
    const double *previous, *counts, *prior;
    double *out;
    bool keeps_zeros;
} distributions;

static double posterior_count(const distributions *self, int64_t at) {
    if (!self->prior)
        return self->counts[at];
    if (self->keeps_zeros && self->previous[at] == 0)
        return 0;
    return fmax(self->counts[at] + (self->prior[at] - 1), 0);
}

/* The mode of each row's Dirichlet posterior. `starts` is NULL for rows of one width. */
static void estimate_rows(distributions self, int64_t n_rows, int64_t width,
                          const int64_t *starts) {
    for (int64_t row = 0; self.out && row < n_rows; row++) {
        int64_t first = starts ? starts[row] : row * width;
        int64_t end = starts ? starts[row + 1] : first + width;
        double total = 0;
        for (int64_t at = first; at < end; at++)
            total += posterior_count(&self, at);
        for (int64_t at = first; at < end; at++)
            self.out[at] =
                total > SMALLEST_TOTAL ? posterior_count(&self, at) / total : self.previous[at];
    }
}

static void estimate_rates(const m_step *step) {
    const elmark_emissions *given = step->emissions;
    const elmark_update *update = step->update;
    const double *weights = step->counts->weights;
    double total = 0;
    for (int64_t e = 0; e < given->n_emitters; e++)
        total += weights[e];
    for (int64_t e = 0, d = given->n_features; e < given->n_emitters; e++) {
        double share = weights[e] / fmax(total, LEAST_WEIGHT);
        for (int64_t at = e * d; at < (e + 1) * d; at++) {
            double imputed = imputed_weight(step, at), rate = given->means[at];
            double events = fmax(step->counts->first[at] - imputed * rate, 0) +
                            share * prior_at(update->means_prior, at);
            double exposure = weights[e] - imputed + share * prior_at(update->means_weight, at);
            update->means[at] = exposure > LEAST_WEIGHT ? events / exposure : rate;
        }
    }
}

static int estimate_emissions(const m_step *step) {
    const elmark_emissions *given = step->emissions;
    const elmark_update *update = step->update;
    if (given->family == ELMARK_GAUSSIAN) {
        TRY(elmark_reestimate_gaussians(step));
        estimate_rows((distributions){given->weights, step->counts->weights, update->weights_prior,
                                      .out = update->weights},
                      given->n_emitters, given->n_mixtures, NULL);
    } else if (given->family == ELMARK_POISSON) {
        estimate_rates(step);
    } else {
        estimate_rows((distributions){given->means, step->counts->first, update->means_prior,
                                      .out = update->means},
                      given->n_emitters, given->n_features, NULL);
    }
    return ELMARK_OK;
}

static void estimate_chain(const elmark_chain *chain, const elmark_counts *counts,
                           const elmark_update *update) {
    int64_t n = chain->n_states, n_tables = chain->kind == ELMARK_TABLES ? chain->n_inputs : 1;
    estimate_rows((distributions){chain->startprob, counts->start, update->startprob_prior,
                                  update->startprob, true},
                  1, n, NULL);
    estimate_rows((distributions){chain->transmat, counts->transitions, update->transmat_prior,
                                  update->transmat, true},
                  n_tables * n, n, chain->row_starts);
}

int elmark_check_has_m_step(const elmark_emissions *given) {
    REQUIRE(given->family < ELMARK_PRODUCT,
            "the library has no M-step for this family; hold its parameters fixed");
    return ELMARK_OK;
}

int elmark_check_m_step(const m_step *step) {
    const elmark_emissions *given = step->emissions;
    const elmark_counts *counts = step->counts;
    const elmark_update *update = step->update;
    REQUIRE(given && counts && update, "an argument is NULL");
    if (!updates_emissions(update))
        return ELMARK_OK;
    TRY(elmark_check_has_m_step(given));
    bool is_gaussian = given->family == ELMARK_GAUSSIAN;
    REQUIRE(given->family != ELMARK_LOG_LIKELIHOODS && given->means &&
                (!update->covariances || is_gaussian) &&
                (!update->weights || (is_gaussian && given->weights)) &&
                (!(update->coefficients || update->fixed_intercepts) ||
                 (is_gaussian && given->n_regressors)),
            "the update names a parameter that the emissions do not have");
    REQUIRE(counts->weights && counts->first && counts->missing && (counts->second || !is_gaussian),
            "the counts lack the sums of the emissions");
    REQUIRE(!update->covariances || update->scales, "estimating covariances needs their scales");
    REQUIRE(!update->fixed_intercepts || !update->coefficients || update->means,
            "fixed intercepts need the means to follow the slopes");
    return is_gaussian ? elmark_check_gaussian_sizes(given) : ELMARK_OK;
}

static int check_prior(const double *prior, int64_t count, const char *name) {
    for (int64_t at = 0; prior && at < count; at++)
        REQUIRE(isfinite(prior[at]), "%s[%lld] is %g; it must be finite", name, (long long)at,
                prior[at]);
    return elmark_report(elmark_poll_after(prior ? count : 0));
}

static int check_chain(const elmark_chain *chain, const elmark_counts *counts,
                       const elmark_update *update) {
    REQUIRE(chain && chain->startprob && chain->transmat, "the chain lacks startprob or transmat");
    REQUIRE(chain->kind != ELMARK_LOG_WEIGHTS, "log weights have no closed M-step");
    REQUIRE(!update->transmat || chain->kind != ELMARK_LOGISTIC,
            "logistic transitions have no closed M-step");
    REQUIRE((counts->start || !update->startprob) && (counts->transitions || !update->transmat),
            "the counts lack the sums of the chain");
    int64_t n = chain->n_states, n_tables = chain->kind == ELMARK_TABLES ? chain->n_inputs : 1;
    int64_t entries = chain->row_starts ? chain->row_starts[n] : n_tables * n * n;
    TRY(check_prior(update->startprob_prior, update->startprob ? n : 0, "startprob_prior"));
    return check_prior(update->transmat_prior, update->transmat ? entries : 0, "transmat_prior");
}

static int check_priors(const elmark_emissions *given, const elmark_update *update) {
    if (!updates_emissions(update))
        return ELMARK_OK;
    int64_t count = count_emitting(given), outputs = given->n_features - given->n_regressors;
    TRY(check_prior(update->means_prior, count * given->n_features, "means_prior"));
    TRY(check_prior(update->means_weight, count * given->n_features, "means_weight"));
    TRY(check_prior(update->weights_prior, update->weights ? count : 0, "weights_prior"));
    count = update->covariances ? elmark_count_covariances(given) : 0;
    TRY(check_prior(update->covariances_weight, count, "covariances_weight"));
    return check_prior(update->covariances_prior,
                       given->full_covariance ? count * outputs * outputs : count,
                       "covariances_prior");
}

static int reestimate(const elmark_chain *chain, const elmark_emissions *given,
                      const elmark_counts *counts, const elmark_update *update) {
    m_step step = {given, counts, update};
    TRY(elmark_check_m_step(&step));
    bool updates_chain = update->startprob || update->transmat;
    if (updates_chain)
        TRY(check_chain(chain, counts, update));
    TRY(check_priors(given, update));
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    int status = updates_emissions(update) ? estimate_emissions(&step) : ELMARK_OK;
    if (status == ELMARK_OK && updates_chain)
        estimate_chain(chain, counts, update);
    fpmode_restore(mode);
    return elmark_report(status);
}

int elmark_hmm_reestimate(const elmark_chain *chain, const elmark_emissions *given,
                          const elmark_counts *counts, const elmark_update *update) {
    if (!update || !update->duration_parameters)
        return reestimate(chain, given, counts, update);
    REQUIRE(chain && counts, "an argument is NULL");
    TRY(elmark_check_durations(chain->durations, chain->max_duration, chain->n_states,
                               chain->duration_parameters));
    /* Estimated aside, so that an error in either half changes nothing. */
    size_t bytes =
        sizeof(double) * chain->n_states * duration_width(chain->durations, chain->max_duration);
    double *estimates = elmark_allocate(bytes);
    if (!estimates)
        return elmark_report(ELMARK_NO_MEMORY);
    int status = elmark_estimate_durations(chain->durations, chain->max_duration, chain->n_states,
                                           chain->duration_parameters, counts->durations,
                                           counts->n_durations, estimates);
    if (status == ELMARK_OK && (status = reestimate(chain, given, counts, update)) == ELMARK_OK)
        memcpy(update->duration_parameters, estimates, bytes);
    elmark_release(estimates);
    return status;
}

void elmark_estimate_distributions(const elmark_row_layout *rows, const double *previous,
                                   const double *counts, const double *prior, int keeps_zeros,
                                   double *out) {
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    for (int64_t at = 0; at < rows->n_models * rows->size; at += rows->size)
        estimate_rows((distributions){previous + at, counts + at, prior, out + at, keeps_zeros},
                      rows->n_rows, rows->size / rows->n_rows, rows->starts);
    fpmode_restore(mode);
}
