/* A table of hazards is the life table of the segments, smoothed by a kernel whose width AIC picks.
 * Unsmoothed it would follow the noise, and forbid each duration that the data happen to lack.
 * Hazards of 0 and 1 are structure, and stay. */
#include "hmm/durations/hazards.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

enum { WIDEST_KERNEL = 128, MOST_NEWTON_STEPS = 20 };

typedef struct {
    int64_t count, n_reached;
    /* For each hazard: the segments that ended at its age, and those that could have. */
    double *ended, *at_risk;
    double *pilot;  /* room for hazards */
    double overall; /* the one hazard that would fit best */
} life_table;

static bool is_open(double hazard) { return hazard > 0 && hazard < 1; }

static void tally(life_table *self, const histogram *seen, const double *previous) {
    double older = 0, all_ended = 0.5, all_at_risk = 1;
    memset(self->ended, 0, self->count * sizeof(double));
    memset(self->at_risk, 0, self->count * sizeof(double));
    for (int64_t age = seen->oldest - 1; age >= 0; age--) {
        int64_t k = min64(age, self->count - 1); /* the last hazard serves all later ages */
        if (is_open(previous[k])) {
            self->ended[k] += seen->ended[age];
            self->at_risk[k] += seen->ended[age] + older;
            all_ended += seen->ended[age];
            all_at_risk += seen->ended[age] + older;
        }
        older += seen->ended[age] + seen->censored[age];
    }
    self->overall = all_ended / all_at_risk;
}

static double log_likelihood(const life_table *self, const double *hazards) {
    double sum = 0;
    for (int64_t k = 0; k < self->n_reached; k++)
        if (self->at_risk[k] > 0)
            sum += self->ended[k] * log(hazards[k]) +
                   (self->at_risk[k] - self->ended[k]) * log1p(-hazards[k]);
    return sum;
}

static double with_odds(double hazard, double factor) {
    return hazard * factor / (1 - hazard + hazard * factor);
}

/* The sum of `values` about age k under a triangular kernel, each times a factor unless NULL. */
static double near(const life_table *self, const double *values, const double *factors, int64_t k,
                   int64_t width) {
    double sum = 0;
    for (int64_t j = max64(k - width + 1, 0); j < min64(k + width, self->n_reached); j++)
        sum += (double)(width - (j < k ? k - j : j - k)) * values[j] * (factors ? factors[j] : 1);
    return sum / (double)width;
}

/* Each age gets one more segment, which ends at the overall hazard. A second pass removes most of
 * the first one's bias towards short durations (the multiplicative correction of Jones, Linton and
 * Nielsen). Returns the degrees of freedom: the trace of the smoother. */
static double smooth(const life_table *self, int64_t width, const double *previous, double *out) {
    double freedom = 0, *pilot = self->pilot;
    for (int64_t k = 0; k < self->count; k++) {
        double at_risk = 1 + near(self, self->at_risk, NULL, k, width);
        out[k] = self->overall + near(self, self->ended, NULL, k, width);
        pilot[k] = out[k] / at_risk;
        freedom += self->at_risk[k] / at_risk;
    }
    for (int64_t k = 0; k < self->count; k++) {
        double expected = pilot[k] + near(self, self->at_risk, pilot, k, width);
        double hazard = with_odds(pilot[k], out[k] / expected);
        out[k] = is_open(previous[k]) && is_open(hazard) ? hazard : previous[k];
    }
    return freedom;
}

/* Scales all odds alike, until as many segments are expected to end as did. Smoothing then leaves
 * the mean duration without bias. */
static void calibrate(const life_table *self, double *hazards) {
    double factor = 1;
    for (int step = 0; step < MOST_NEWTON_STEPS; step++) {
        double surplus = 0, variance = 0;
        for (int64_t k = 0; k < self->n_reached; k++) {
            double hazard = with_odds(hazards[k], factor);
            surplus += self->ended[k] - self->at_risk[k] * hazard;
            variance += self->at_risk[k] * hazard * (1 - hazard);
        }
        if (!(variance > 0.25)) /* all but none ended, or all did: the odds would run off */
            return;
        factor *= exp(fmin(fmax(surplus / variance, -1), 1));
        if (fabs(surplus) < 1e-6 * variance)
            break;
    }
    for (int64_t k = 0; k < self->count; k++)
        if (is_open(hazards[k]) && is_open(with_odds(hazards[k], factor)))
            hazards[k] = with_odds(hazards[k], factor);
}

static int estimate(const life_table *self, const double *previous, double *trial, double *out) {
    size_t bytes = self->count * sizeof(double);
    double best = -INFINITY;
    memcpy(out, previous, bytes);
    for (int64_t width = 1; width <= min64(self->n_reached, WIDEST_KERNEL); width *= 2) {
        double freedom = smooth(self, width, previous, trial);
        double criterion = log_likelihood(self, trial) - freedom;
        if (criterion > best) {
            best = criterion;
            memcpy(out, trial, bytes);
        }
        TRY(elmark_poll_after(self->count * width));
    }
    calibrate(self, out);
    /* Smoothing must not make EM fall. */
    memcpy(trial, previous, bytes);
    calibrate(self, trial);
    const double *fallback =
        log_likelihood(self, trial) > log_likelihood(self, previous) ? trial : previous;
    if (!(log_likelihood(self, out) >= log_likelihood(self, fallback)))
        memcpy(out, fallback, bytes);
    return ELMARK_OK;
}

int elmark_estimate_hazards(const histogram *seen, int count, const double *previous, double *out) {
    double *memory = elmark_allocate(4 * (size_t)count * sizeof(double));
    if (!memory)
        return ELMARK_NO_MEMORY;
    life_table table = {count, min64(count, seen->oldest), memory, memory + count,
                        memory + 3 * count};
    tally(&table, seen, previous);
    int status = estimate(&table, previous, memory + 2 * count, out);
    elmark_release(memory);
    return status;
}
