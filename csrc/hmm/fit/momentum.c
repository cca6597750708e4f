/* EM with momentum: a step first repeats the move of the one before. Along a ridge the moves add
 * up, so about the square root of the usual number of steps is needed. No distance between
 * parameters is measured, and so their units do not matter. */
#include <string.h>

#include "hmm/fit/fit.h"
#include "runtime/fpmode.h"
#include "runtime/status.h"

/* What must stay positive keeps at least this share of its value. */
static const double LEAST_SHARE = 1.0 / 3;

typedef enum { HELD, FREE, POSITIVE, DISTRIBUTIONS } constraint;

typedef struct {
    double *values;
    constraint kind;
    int64_t size, columns;
    const int64_t *row_starts; /* of a sparse matrix */
} parameter;

enum { N_PARAMETERS = 6 };

static void list_parameters(const elmark_chain *chain, const elmark_emissions *given,
                            const elmark_update *update, parameter *all) {
    int64_t n = chain->n_states, count = count_emitting(given), d = given->n_features;
    int64_t n_steps = chain->row_starts              ? chain->row_starts[n]
                      : chain->kind == ELMARK_TABLES ? chain->n_inputs * n * n
                                                     : n * n;
    constraint means = given->family == ELMARK_GAUSSIAN  ? FREE
                       : given->family == ELMARK_POISSON ? POSITIVE
                                                         : DISTRIBUTIONS;
    int64_t r = given->n_regressors;
    int64_t n_variances = update->covariances ? elmark_count_covariances(given) *
                                                    (given->full_covariance ? (d - r) * (d - r) : 1)
                                              : 0;
    parameter listed[N_PARAMETERS] = {
        {update->startprob, HELD, n, n, NULL},
        {update->transmat, DISTRIBUTIONS, n_steps, n, chain->row_starts},
        {update->means, means, count * d, d, NULL},
        {update->weights, DISTRIBUTIONS, count, given->n_mixtures, NULL},
        {update->covariances, given->full_covariance ? FREE : POSITIVE, n_variances, 1, NULL},
        {update->coefficients, FREE, count * (d - r) * r, r, NULL},
    };
    for (int p = 0; p < N_PARAMETERS; p++) {
        all[p] = listed[p];
        all[p].size = all[p].values ? all[p].size : 0;
    }
}

static void normalise(const parameter *p) {
    for (int64_t row = 0, at = 0; at < p->size; row++) {
        int64_t end = p->row_starts ? p->row_starts[row + 1] : at + p->columns;
        double total = 0;
        for (int64_t k = at; k < end; k++)
            total += p->values[k];
        for (double factor = 1 / total; at < end; at++)
            p->values[at] *= factor;
    }
}

/* Moves on as far again, and leaves the present values in `previous`. */
static void leap(const parameter *all, double *previous) {
    for (const parameter *p = all; p < all + N_PARAMETERS; previous += p++->size) {
        for (int64_t k = 0; k < p->size; k++) {
            double now = p->values[k], next = p->kind == HELD ? now : now + (now - previous[k]);
            p->values[k] = p->kind != FREE && next < LEAST_SHARE * now ? LEAST_SHARE * now : next;
            previous[k] = now;
        }
        if (p->kind == DISTRIBUTIONS)
            normalise(p);
    }
}

static void copy(const parameter *all, double *previous, bool back) {
    for (const parameter *p = all; p < all + N_PARAMETERS; previous += p++->size)
        if (p->size)
            memcpy(back ? p->values : previous, back ? previous : p->values,
                   p->size * sizeof(double));
}

/* With a prior, the score is not what EM raises. */
static bool has_prior(const elmark_update *update) {
    return update->startprob_prior || update->transmat_prior || update->weights_prior ||
           update->means_prior || update->means_weight || update->covariances_prior ||
           update->covariances_weight;
}

static bool is_in_place(const elmark_chain *chain, const elmark_emissions *given,
                        const parameter *all) {
    const double *own[N_PARAMETERS] = {chain->startprob, chain->transmat,    given->means,
                                       given->weights,   given->covariances, given->coefficients};
    for (int p = 0; p < N_PARAMETERS; p++)
        if (all[p].values && all[p].values != own[p])
            return false;
    return true;
}

int elmark_hmm_momentum_step(const elmark_chain *chain, const elmark_emissions *given,
                             const elmark_sequences *data, const elmark_update *update,
                             elmark_momentum *momentum, double *weights) {
    REQUIRE(chain && given && update && momentum && momentum->previous, "an argument is NULL");
    parameter all[N_PARAMETERS];
    /* The first step has checked the sizes. */
    if (momentum->n_steps > 0) {
        list_parameters(chain, given, update, all);
        REQUIRE(is_in_place(chain, given, all), "momentum needs an update in place");
    }
    double log_prob;
    if (momentum->n_steps > 1 && !has_prior(update)) {
        fpmode mode = fpmode_enter(KEEP_DENORMALS);
        leap(all, momentum->previous);
        fpmode_restore(mode);
        int status = update->covariances ? elmark_hmm_floor_covariances(given, update) : ELMARK_OK;
        if (status == ELMARK_OK)
            status = elmark_hmm_em_step(chain, given, data, update, &log_prob, weights);
        if (status == ELMARK_OK && log_prob > momentum->log_prob + momentum->least_gain) {
            momentum->log_prob = log_prob;
            return ELMARK_OK;
        }
        copy(all, momentum->previous, true);
        if (status == ELMARK_CANCELLED || status == ELMARK_NO_MEMORY)
            return status;
        momentum->n_steps = 0;
    } else if (momentum->n_steps > 0) {
        copy(all, momentum->previous, false);
    }
    TRY(elmark_hmm_em_step(chain, given, data, update, &log_prob, weights));
    momentum->log_prob = log_prob;
    momentum->n_steps += momentum->n_steps < 2;
    return ELMARK_OK;
}
