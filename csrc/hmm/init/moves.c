/* The moves that take EM out of a poor optimum.
 *
 * In the commonest, two states share one regime while another covers two. No small step mends that,
 * so one of the first is freed and takes half of the third (Ueda et al. 2000). The components of
 * mixtures move in the same way. */
#include <string.h>

#include "hmm/init/components.h"

enum { MOST_DRAWS = 4096, MOST_TRIALS_PER_COMPONENT = 4 };

static const double STATE_MOVES = 0.4; /* their share of all moves, where states are mixtures */
static const double PARTING = 0.4;     /* of the way between two frames, for each half of a split */

static double next_exponential(population *self) { return -log(1 - next_uniform(self)); }

static bool toss(population *self) { return next_uniform(self) < 0.5; }

/* A frame at random whose owner is one of `count` components from `first`, or is none of them. */
static int64_t frame_of(population *self, int model, int first, int count, bool is_theirs) {
    int64_t t = 0;
    for (int draw = 0; draw < MOST_DRAWS; draw++) {
        t = next_below(self, self->n_frames);
        if (((unsigned)(owner_of(self, model, t) - first) < (unsigned)count) == is_theirs)
            break;
    }
    return t;
}

/* About twice the negative log-likelihood of a frame in its owner, were all variances 1. */
static double misfit(const population *self, int model, int64_t t) {
    const elmark_search *task = self->task;
    const double *sums = component_of(self, model, owner_of(self, model, t));
    const double *rates = sums + self->at.tallies, *chances = sums + self->at.symbols;
    double inverse = 1 / (sums[0] + TINY), sum = 0;
    for (int64_t i = task->n_regressors, d = task->n_reals; i < d; i++)
        sum += square(task->reals[t * d + i] - sums[1 + i] * inverse);
    for (int64_t i = 0, n = task->n_counts; i < n; i++)
        sum += 4 * square(sqrt(task->counts[t * n + i]) - sqrt(rates[i] * inverse));
    for (int64_t i = 0, n = task->n_symbols; i < n; i++)
        sum -= 2 * log(chances[task->symbols[t * n + i]] * inverse + TINY);
    return sum;
}

/* The worst explained of a few or many frames that lie outside `count` components from `first`. */
static int64_t odd_frame(population *self, int model, int first, int count) {
    int n_trials = (int)pow(MOST_TRIALS_PER_COMPONENT * self->at.n_components, next_uniform(self));
    int64_t found = 0;
    double worst = -INFINITY;
    for (int trial = 0; trial < n_trials; trial++) {
        int64_t t = frame_of(self, model, first, count, false);
        double own = misfit(self, model, t);
        if (own > worst)
            worst = own, found = t;
    }
    return found;
}

/* The component that is least needed, give or take some chance. */
static int dispensable(population *self, int parent) {
    const float *certainties = self->certainties + (ptrdiff_t)parent * self->at.n_components;
    double least = INFINITY;
    int found = 0;
    for (int c = 0; c < self->at.n_components; c++) {
        double need = (1 + certainties[c]) * next_exponential(self);
        if (need < least)
            least = need, found = c;
    }
    return found;
}

/* Pearson's statistic for two rows of n counts that lie `stride` apart. */
static double disparity(const double *a, const double *b, ptrdiff_t n, ptrdiff_t stride) {
    double in_a = TINY, in_b = TINY, sum = 0;
    for (ptrdiff_t j = 0; j < n * stride; j += stride)
        in_a += a[j], in_b += b[j];
    for (ptrdiff_t j = 0; j < n * stride; j += stride)
        sum += square(a[j] * in_b - b[j] * in_a) / (a[j] + b[j] + TINY);
    return sum / (in_a * in_b);
}

/* What joining two components adds to the scatter about the means (Ward's criterion). */
static double joining_cost(const population *self, const double *a, const double *b) {
    double in_a = a[0] + TINY, in_b = b[0] + TINY, sum = 0;
    for (int i = 1; i <= self->task->n_reals; i++)
        sum += square(a[i] / in_a - b[i] / in_b);
    return sum * in_a * in_b / (in_a + in_b);
}

/* Leaves the mixture of state `kept` with the components of both, the nearest joined. */
static void merge_mixtures(population *self, int k, int kept, int freed) {
    int n_mix = self->task->n_mix;
    double *parts[ELMARK_MAX_SEARCH_COMPONENTS];
    for (int m = 0; m < 2 * n_mix; m++)
        parts[m] = component_of(self, k, (m < n_mix ? kept : freed) * n_mix + m % n_mix);
    for (int last = 2 * n_mix - 1; last >= n_mix; last--) {
        int a = 0, b = 1;
        double least = INFINITY, cost;
        for (int j = 1; j <= last; j++)
            for (int i = 0; i < j; i++)
                if ((cost = joining_cost(self, parts[i], parts[j])) < least)
                    least = cost, a = i, b = j;
        for (ptrdiff_t at = 0; at < self->at.width; at++) {
            parts[a][at] += parts[b][at];
            parts[b][at] = parts[last][at];
        }
    }
}

/* Merges the two states whose steps in and out are most alike, give or take some chance, and
 * returns the one that is freed. Two halves of a common regime each seem much needed. */
static int merge_states(population *self, int k) {
    ptrdiff_t n = self->task->n_states;
    double *start = model_at(self, k), *steps = start + n, least = INFINITY;
    int kept = 0, freed = 1;
    for (int j = 1; j < n; j++) {
        for (int i = 0; i < j; i++) {
            double out = disparity(steps + i * n, steps + j * n, n, 1);
            double loss =
                (1 + out + disparity(steps + i, steps + j, n, n)) * next_exponential(self);
            if (loss < least)
                least = loss, kept = i, freed = j;
        }
    }
    start[kept] += start[freed];
    for (int j = 0; j < n; j++)
        steps[kept * n + j] += steps[freed * n + j];
    for (int i = 0; i < n; i++)
        steps[i * n + kept] += steps[i * n + freed];
    merge_mixtures(self, k, kept, freed);
    return freed;
}

/* The halves differ in spread, and part along the line through two frames of the whole. One of
 * those is t if it can be. The half that moves to `to` has `share` of the weight. */
static void split_component(population *self, int k, int parent, int from, int to, int64_t t,
                            double share) {
    double *kept = component_of(self, k, from), *freed = component_of(self, k, to);
    int64_t u = frame_of(self, parent, from, 1, true);
    if (owner_of(self, parent, t) != from)
        t = frame_of(self, parent, from, 1, true);
    double ratio = exp(0.7 * next_signed(self));
    set_scaled(self, kept, 1, freed);
    displace(self, t, u, PARTING, 0.7 * ratio, kept);
    displace(self, u, t, PARTING, 0.7 / ratio, freed);
    tilt_rates(self, kept, freed);
    set_scaled(self, kept, 1 - share, kept);
    set_scaled(self, freed, share, freed);
}

/* The halves of a state are by turns alternating, mixing and persistent. */
static void split_steps(population *self, int k, int from, int to) {
    ptrdiff_t n = self->task->n_states;
    double *start = model_at(self, k), *steps = start + n;
    start[to] = start[from] /= 2;
    memcpy(steps + to * n, steps + from * n, n * sizeof(double));
    for (int i = 0; i < n; i++) {
        double lean = i == to ? k % 3 - 1 : i == from ? 1 - k % 3 : next_signed(self), total = 0;
        steps[i * n + to] = (0.5 + 0.4 * lean) * steps[i * n + from];
        steps[i * n + from] -= steps[i * n + to];
        for (int j = 0; j < n; j++)
            total += steps[i * n + j];
        for (int j = 0; j < n; j++) /* room for steps that the parent has ruled out */
            steps[i * n + j] += 0.1 * total / (double)n;
    }
}

static void move_state(population *self, int k, int parent) {
    int n_mix = self->task->n_mix;
    int to = n_mix > 1 || toss(self) ? merge_states(self, k) : dispensable(self, parent);
    int64_t odd = odd_frame(self, parent, to * n_mix, n_mix);
    int from = owner_of(self, parent, odd) / n_mix;
    if (from == to)
        from = (to + 1) % self->task->n_states;
    split_steps(self, k, from, to);
    for (int m = 0; m < n_mix; m++) {
        double share = n_mix == 1 ? 0.5 : toss(self) ? 0.1 : 0.9;
        split_component(self, k, parent, from * n_mix + m, to * n_mix + m, odd, share);
    }
}

/* A component takes half of one in its own state, or of one in any. */
static void move_component(population *self, int k, int parent) {
    int n_mix = self->task->n_mix, to = dispensable(self, parent), first = to - to % n_mix;
    int64_t odd = odd_frame(self, parent, to, 1);
    int from = toss(self) ? first + (to + 1 + (int)next_below(self, n_mix - 1)) % n_mix
                          : owner_of(self, parent, odd);
    if (from != to)
        split_component(self, k, parent, from, to, odd, 0.5);
}

void elmark_move_model(population *self, int k, int parent) {
    const elmark_search *task = self->task;
    memcpy(model_at(self, k), model_at(self, parent), self->at.size * sizeof(double));
    if (task->n_mix == 1 || (task->n_states > 1 && next_uniform(self) < STATE_MOVES))
        move_state(self, k, parent);
    else
        move_component(self, k, parent);
}
