/* The first models of a search, which differ in their chains and in how far apart their states lie.
 */
#include <string.h>

#include "hmm/init/components.h"

enum { FRAMES_AVERAGED = 512 };

static const double SEED_SHARE = 0.85; /* of a component that is one frame; the rest is the whole */
static const double NUDGE = 0.2;       /* of the way between two frames */

static void add_frame(const population *self, int64_t t, double weight, double *sums) {
    const elmark_search *task = self->task;
    sums[0] += weight;
    for (int64_t i = 0, at = t * task->n_reals, cell = self->at.second; i < task->n_reals; i++) {
        double term = weight * task->reals[at + i];
        sums[1 + i] += term;
        for (int j = first_partner(task, (int)i); j <= i; j++)
            sums[cell++] += term * task->reals[at + j];
    }
    for (int i = 0; i < task->n_counts; i++)
        sums[self->at.tallies + i] += weight * task->counts[t * task->n_counts + i];
    for (int i = 0; i < task->n_symbols; i++)
        sums[self->at.symbols + task->symbols[t * task->n_symbols + i]] += weight;
}

static void average_frames(const population *self, double *whole) {
    memset(whole, 0, self->at.width * sizeof(double));
    int64_t stride = 1 | self->n_frames / FRAMES_AVERAGED;
    for (int64_t t = 0; t < self->n_frames; t += stride)
        add_frame(self, t, 1, whole);
    set_scaled(self, whole, 1 / whole[0], whole);
}

/* Twice the root of a count has a variance of about 1. */
static double distance(const population *self, int64_t t, int64_t u) {
    const elmark_search *task = self->task;
    double sum = 0;
    for (int64_t i = task->n_regressors, d = task->n_reals; i < d; i++)
        sum += square(task->reals[t * d + i] - task->reals[u * d + i]);
    for (int64_t i = 0, n = task->n_counts; i < n; i++)
        sum += 4 * square(sqrtf(task->counts[t * n + i]) - sqrtf(task->counts[u * n + i]));
    for (int64_t i = 0, n = task->n_symbols; i < n; i++)
        sum += 4 * (task->symbols[t * n + i] != task->symbols[u * n + i]);
    return sum;
}

/* Of a few frames at random, the farthest from the seeds so far, as in k-means++. */
static int64_t far_frame(population *self, const int64_t *seeds, int n_seeds, int n_trials) {
    int64_t best = next_below(self, self->n_frames);
    double farthest = -1;
    for (int trial = 0; n_seeds && trial < n_trials; trial++) {
        int64_t t = next_below(self, self->n_frames);
        double nearest = INFINITY;
        for (int i = 0; i < n_seeds && nearest > farthest; i++)
            nearest = fmin(nearest, distance(self, t, seeds[i]));
        if (nearest > farthest)
            best = t, farthest = nearest;
    }
    return best;
}

/* Random chains are by turns very persistent, persistent, mixing and alternating. */
static void seed_chain(population *self, int k, double frames_per_state, bool is_random) {
    static const double stays[] = {4, 1, 0, 0}, onwards[] = {0, 0, 0, 2};
    int n = self->task->n_states;
    double *model = model_at(self, k);
    memset(model, 0, n * sizeof(double));
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < n; j++) {
            double usual = j == i ? stays[k % 4] : j == (i + 1) % n ? onwards[k % 4] : 0;
            double share = is_random ? 3 * square(next_uniform(self)) / n + usual : 1.0 / n;
            model[n + i * n + j] = frames_per_state * share;
        }
    }
}

static void seed_far_apart(population *self, int k, const double *whole) {
    int64_t seeds[ELMARK_MAX_SEARCH_COMPONENTS];
    double weight = (double)self->n_frames / self->at.n_components;
    seed_chain(self, k, weight, k % 2);
    for (int c = 0; c < self->at.n_components; c++) {
        seeds[c] = far_frame(self, seeds, c, 4 + 2 * (k % 4));
        set_scaled(self, whole, weight * (1 - SEED_SHARE), component_of(self, k, c));
        add_frame(self, seeds[c], weight * SEED_SHARE, component_of(self, k, c));
    }
}

/* EM first draws such states apart along what the neighbours of a frame predict best. */
static void seed_close_together(population *self, int k, const double *whole) {
    double weight = (double)self->n_frames / self->at.n_components;
    seed_chain(self, k, weight, true);
    for (int c = 0; c < self->at.n_components; c++) {
        double *sums = component_of(self, k, c);
        set_scaled(self, whole, weight, sums);
        int64_t t = next_below(self, self->n_frames), u = next_below(self, self->n_frames);
        displace(self, t, u, NUDGE, exp(next_signed(self) / 2), sums);
        tilt_rates(self, sums, NULL);
    }
}

/* The pseudo-counts leave room for every step, and keep an empty component in play. */
static void count_path(population *self, int k, const double *whole, const int64_t *path) {
    int n = self->task->n_states, n_mix = self->task->n_mix;
    double *steps = model_at(self, k) + n;
    seed_chain(self, k, 0.05 * (double)self->n_frames / n, false);
    for (int64_t t = 1; t < self->n_frames; t++)
        steps[path[t - 1] / n_mix * n + path[t] / n_mix] += !self->is_first[t];
    for (int c = 0; c < self->at.n_components; c++)
        set_scaled(self, whole, 0.1, component_of(self, k, c));
    for (int64_t t = 0; t < self->n_frames; t++)
        add_frame(self, t, 1, component_of(self, k, path[t]));
}

void elmark_seed_models(population *self, double *whole) {
    const elmark_search *task = self->task;
    /* One symbol is as far from a second as from a third. */
    bool has_distances = task->n_reals || task->n_counts || task->n_symbols > 1;
    average_frames(self, whole);
    for (int k = 0; k < task->n_models; k++) {
        int given = task->n_models - 1 - k;
        if (given < task->n_paths)
            count_path(self, k, whole, task->paths + given * self->n_frames);
        else if (has_distances && k % ELMARK_SEARCH_GROUP < ELMARK_SEARCH_GROUP / 2)
            seed_far_apart(self, k, whole);
        else
            seed_close_together(self, k, whole);
    }
}
