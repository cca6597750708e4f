/* The means and covariances of Gaussians, from their moments. */
#include <string.h>

#include "hmm/fit/fit.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/status.h"

/* The sums of one feature of one Gaussian, over the frames that have it. */
typedef struct {
    double centre, exposure, first, square;
} feature_sums;

static feature_sums observed_sums(const m_step *step, int64_t c, int64_t k) {
    const elmark_emissions *given = step->emissions;
    const elmark_counts *counts = step->counts;
    int64_t d = given->n_features, at = c * d + k;
    feature_sums sums = {(given->centres ? given->centres : given->means)[at], counts->weights[c],
                         counts->first[at],
                         counts->second[has_cross_moments(given) ? at * d + k : at]};
    if (!has_cross_moments(given) && counts->missing[at] != 0) {
        double weight = imputed_weight(step, at), mean = given->means[at] - sums.centre;
        sums.exposure -= weight;
        sums.first -= weight * mean;
        sums.square -= weight * (mean * mean + given->covariances[tied_index(given, at)]);
    }
    return sums;
}

/* Adds the symmetric product of two vectors to the second moments. */
static void add_product(const moments *sums, const double *x, const double *y) {
    ptrdiff_t n = sums->n;
    for (ptrdiff_t i = 0; i < n; i++) {
        if (!sums->full)
            sums->second[i] += x[i] * y[i];
        for (ptrdiff_t j = 0; sums->full && j < n; j++)
            sums->second[i * n + j] += (x[i] * y[j] + x[j] * y[i]) / 2;
    }
}

void elmark_shift_second_moments(const moments *sums, const double *shift) {
    for (ptrdiff_t k = 0; k < sums->n; k++)
        sums->spare[k] = sums->exposure[k] * shift[k] - 2 * sums->first[k];
    add_product(sums, shift, sums->spare);
}

typedef struct {
    const m_step *step;
    int64_t count, all, d;       /* Gaussians, their features, and those that are no regressors */
    int64_t n_covariances, size; /* the variances or matrices stored, and the values of one */
    double *means, *slopes, *scatter, *exposure; /* the last two are pooled over what is tied */
    moments sums;
    double *offset;
} estimates;

static void lay_out(arena *memory, void *owner) {
    estimates *self = owner;
    size_t all = self->all, bytes = sizeof(double);
    self->means = arena_take(memory, self->count * all, bytes);
    self->slopes = arena_take(memory, self->count * self->d * (all - self->d), bytes);
    self->scatter = arena_take(memory, self->n_covariances * self->size, bytes);
    self->exposure = arena_take(memory, self->n_covariances, bytes);
    self->sums.centre = arena_take(memory, all, bytes);
    self->sums.exposure = arena_take(memory, all, bytes);
    self->sums.first = arena_take(memory, all, bytes);
    self->sums.second = arena_take(memory, self->sums.full ? all * all : all, bytes);
    self->sums.spare = arena_take(memory, all, bytes);
    self->offset = arena_take(memory, all, bytes);
}

static moments gather(const estimates *self, int64_t c) {
    moments sums = self->sums;
    for (int64_t k = 0; k < sums.n; k++) {
        feature_sums feature = observed_sums(self->step, c, k);
        sums.centre[k] = feature.centre;
        sums.exposure[k] = feature.exposure;
        sums.first[k] = feature.first;
        sums.second[k] = feature.square;
    }
    size_t n_values = sums.n * sums.n;
    if (sums.full)
        memcpy(sums.second, self->step->counts->second + c * n_values, n_values * sizeof(double));
    return sums;
}

/* The functions below take the sums and the mean of the outputs, which start at `at` in `means`. */

static void estimate_mean(const estimates *self, const moments *sums, int64_t at) {
    const elmark_update *update = self->step->update;
    for (int64_t k = 0; k < self->d; k++, at++) {
        double strength = prior_at(update->means_weight, at), total = sums->exposure[k] + strength;
        double pull =
            sums->first[k] + strength * (prior_at(update->means_prior, at) - sums->centre[k]);
        if (total > LEAST_WEIGHT)
            self->means[at] = sums->centre[k] + pull / total;
    }
}

static void take_scatter(const estimates *self, const moments *sums, int64_t at) {
    const elmark_update *update = self->step->update;
    for (int64_t k = 0; k < self->d; k++)
        self->offset[k] = self->means[at + k] - sums->centre[k];
    elmark_shift_second_moments(sums, self->offset);
    if (!update->means_weight)
        return;
    for (int64_t k = 0; k < self->d; k++) {
        self->offset[k] = self->means[at + k] - prior_at(update->means_prior, at + k);
        sums->spare[k] = update->means_weight[at + k] * self->offset[k];
    }
    add_product(sums, sums->spare, self->offset);
}

static void pool(const estimates *self, const moments *sums, int64_t c) {
    for (int64_t k = 0, each = sums->full ? 1 : self->d; k < each; k++) {
        int64_t to = tied_index(self->step->emissions, c * each + k);
        self->exposure[to] += sums->exposure[k];
        for (int64_t i = 0; i < self->size; i++)
            self->scatter[to * self->size + i] += sums->second[k + i];
    }
}

static void divide_scatter(const estimates *self) {
    const elmark_update *update = self->step->update;
    for (int64_t k = 0; k < self->n_covariances; k++) {
        double total = self->exposure[k] + prior_at(update->covariances_weight, k);
        for (int64_t at = k * self->size; at < (k + 1) * self->size; at++)
            self->scatter[at] =
                total > LEAST_WEIGHT
                    ? (self->scatter[at] + prior_at(update->covariances_prior, at)) / total
                    : self->step->emissions->covariances[at];
    }
}

static int estimate(void *context, int64_t task) {
    (void)task;
    const estimates *self = context;
    const elmark_update *update = self->step->update;
    int64_t all = self->all, r = all - self->d;
    int64_t per_poll = 1 + VALUES_PER_POLL / (self->sums.full ? all * all : all);
    memcpy(self->means, self->step->emissions->means, self->count * all * sizeof(double));
    memset(self->scatter, 0, self->n_covariances * self->size * sizeof(double));
    memset(self->exposure, 0, self->n_covariances * sizeof(double));
    for (int64_t c = 0; c < self->count; c++) {
        moments sums = gather(self, c);
        if (r)
            TRY(elmark_regress(self->step, c, &sums, self->slopes + c * self->d * r,
                               self->means + c * all));
        if (update->means && !update->fixed_intercepts)
            estimate_mean(self, &sums, c * all + r);
        if (update->covariances) {
            take_scatter(self, &sums, c * all + r);
            pool(self, &sums, c);
        }
        if ((c + 1) % per_poll == 0)
            TRY(elmark_poll());
    }
    if (!update->covariances)
        return ELMARK_OK;
    divide_scatter(self);
    return elmark_floor(self->step->emissions, update, self->exposure, self->scatter);
}

static void deliver(double *to, const double *values, int64_t count) {
    if (to)
        memcpy(to, values, count * sizeof(double));
}

int elmark_reestimate_gaussians(const m_step *step) {
    const elmark_emissions *given = step->emissions;
    int64_t all = given->n_features, d = all - given->n_regressors;
    estimates self = {step,
                      count_emitting(given),
                      all,
                      d,
                      elmark_count_covariances(given),
                      given->full_covariance ? d * d : 1,
                      .sums = {all, has_cross_moments(given)}};
    void *memory = arena_allocate(lay_out, &self);
    int status = memory ? elmark_parallel_for(1, estimate, &self) : ELMARK_NO_MEMORY;
    if (status == ELMARK_OK) {
        deliver(step->update->means, self.means, self.count * all);
        deliver(step->update->coefficients, self.slopes, self.count * d * (all - d));
        deliver(step->update->covariances, self.scatter, self.n_covariances * self.size);
    }
    elmark_release(memory);
    return status;
}

static double shift_of(feature_sums sums) {
    return sums.exposure > LEAST_WEIGHT ? sums.first / sums.exposure : 0;
}

static bool has_far_shift(const m_step *step) {
    const elmark_emissions *given = step->emissions;
    /* The squared shift of a mean, in variances, that leaves a variance enough digits. */
    double longest = step->update->precision == ELMARK_FLOAT32 ? 1e1 : 1e5;
    for (int64_t c = 0, r = given->n_regressors; c < count_emitting(given); c++) {
        for (int64_t k = r; k < given->n_features; k++) {
            feature_sums sums = observed_sums(step, c, k);
            double explained = sums.first * shift_of(sums);
            if (explained > sums.square * (longest / (1 + longest)) &&
                explained > longest * sums.exposure * elmark_relative_floor(step->update, k - r))
                return true;
        }
    }
    return false;
}

int elmark_hmm_recentre(const elmark_emissions *given, const elmark_counts *counts,
                        const elmark_update *update, double *centres) {
    m_step step = {given, counts, update};
    TRY(elmark_check_m_step(&step));
    if (!update->means || !update->covariances || update->fixed_intercepts)
        return 0;
    REQUIRE(centres, "the centres are NULL");
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    bool is_far = has_far_shift(&step);
    for (int64_t c = 0; is_far && c < count_emitting(given); c++) {
        for (int64_t k = 0; k < given->n_features; k++) {
            feature_sums sums = observed_sums(&step, c, k);
            centres[c * given->n_features + k] = sums.centre + shift_of(sums);
        }
    }
    fpmode_restore(mode);
    return is_far;
}
