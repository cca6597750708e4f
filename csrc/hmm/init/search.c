/* An evolutionary search for the best optimum of EM. Each
 * round improves all the models a little. The best distinct ones stay, and variants of the best
 * take the place of the others. */
#include <math.h>
#include <string.h>

#include "hmm/init/groups.h"
#include "hmm/init/population.h"
#include "runtime/dispatch.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

ELMARK_DISPATCH(lane_kernel, elmark_lane_kernel)

enum { MOST_MODELS = 4 * ELMARK_SEARCH_GROUP, TIE_SAMPLE = 256, TIE_SLOTS = 1024, FEW_LEVELS = 16 };
enum { STEPS_PER_ROUND = 8, SURVIVORS = 4 };
enum { STATES_PER_IDLE_ROUND = 6 }; /* among more states, fewer of the moves hit a fault */

/* In nats. Less is the same optimum, further converged or from a luckier draw of frames. */
static const double LEAST_GAIN = 1, LEAST_GAIN_PER_FRAME = 1e-3;

typedef struct {
    population all;
    const lane_kernel *kernel;
    lane_round round;
    bool *is_first;
    float *floors;
    double *whole;
    int ranking[MOST_MODELS]; /* the distinct models from the best down, and then the others */
    int n_distinct;
} search;

static void lay_out(arena *memory, void *owner) {
    search *self = owner;
    population *all = &self->all;
    uint64_t count = all->task->n_models;
    all->is_first = self->is_first = arena_take(memory, all->n_frames, sizeof(bool));
    all->floors = self->floors = arena_take(memory, all->task->n_reals, sizeof(float));
    all->models = arena_take(memory, count * all->at.size, sizeof(double));
    all->scores = arena_take(memory, count, sizeof(double));
    all->owners = arena_take(memory, count * all->n_frames, sizeof(float));
    all->certainties = arena_take(memory, count * all->at.n_components, sizeof(float));
    self->whole = arena_take(memory, all->at.width, sizeof(double));
}

static layout layout_of(const elmark_search *task) {
    ptrdiff_t n = task->n_states, d = task->n_reals;
    layout at = {n + n * n, .second = 1 + d, .n_components = task->n_states * task->n_mix};
    at.tallies = at.second + (task->full ? d * (d + 1) / 2 : d);
    at.symbols = at.tallies + task->n_counts;
    at.width = at.symbols + task->alphabet;
    at.size = at.components + at.n_components * at.width;
    return at;
}

static float least_gap(const float *levels, int count) {
    float least = count > 1 ? INFINITY : 0;
    for (int i = 1; i < count; i++)
        for (int j = 0; j < i; j++)
            least = fminf(least, fabsf(levels[i] - levels[j]));
    return least;
}

/* Keeps a state from settling on one value. A few levels have the variance of their rounding. Of
 * many, one that a share p of the frames have counts as spread over that much of a unit normal. */
static float floor_of(const population *all, ptrdiff_t i) {
    float values[TIE_SLOTS], levels[TIE_SAMPLE];
    uint16_t counts[TIE_SLOTS] = {0}, most = 1, n_levels = 0;
    int64_t stride = ceil_div(all->n_frames, TIE_SAMPLE);
    for (int64_t t = 0; t < all->n_frames; t += stride) {
        float value =
            all->task->reals[t * all->task->n_reals + i] + 0.0f; /* which makes -0 into 0 */
        uint32_t bits;
        memcpy(&bits, &value, sizeof bits);
        uint32_t slot = (bits * UINT32_C(2654435761) >> 16) % TIE_SLOTS;
        while (counts[slot] && values[slot] != value)
            slot = (slot + 1) % TIE_SLOTS;
        if (!counts[slot])
            values[slot] = levels[n_levels++] = value;
        most = ++counts[slot] > most ? counts[slot] : most;
    }
    float share = (float)((most - 1) * stride) / (float)all->n_frames;
    float gap = n_levels <= FEW_LEVELS ? least_gap(levels, n_levels) : 0;
    return fmaxf(share * share / 2, gap * gap / 12) + 1e-7f;
}

static int improve_vector(void *context, int64_t index) {
    const search *self = context;
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    int status = self->kernel->improve(&self->all, (int)index * self->kernel->lanes, &self->round);
    fpmode_restore(mode);
    return status;
}

/* Whether each component of model a has nearly all its frames in one of model b. */
static bool refines(const population *all, int a, int b) {
    int count = all->at.n_components;
    int leader[ELMARK_MAX_SEARCH_COMPONENTS], lead[ELMARK_MAX_SEARCH_COMPONENTS];
    int64_t stride = 1 | all->n_frames / (32 * count), n_strays = 0;
    memset(lead, 0, count * sizeof *lead);
    for (int64_t t = 0; t < all->n_frames; t += stride) { /* Boyer and Moore's majority vote */
        int mine = owner_of(all, a, t), theirs = owner_of(all, b, t);
        leader[mine] = lead[mine] ? leader[mine] : theirs;
        lead[mine] += leader[mine] == theirs ? 1 : -1;
    }
    for (int64_t t = 0; t < all->n_frames; t += stride)
        n_strays += leader[owner_of(all, a, t)] != owner_of(all, b, t);
    return 5 * n_strays * count <= ceil_div(all->n_frames, stride); /* a fifth of a component */
}

/* Whether model k shares the frames out as one of the first `count` of the ranking does. */
static bool has_twin(const search *self, int k, int count) {
    for (int i = 0; i < count; i++)
        if (refines(&self->all, self->ranking[i], k) && refines(&self->all, k, self->ranking[i]))
            return true;
    return false;
}

/* Moves are needless if a quarter of the models agree on the best. */
static bool is_confirmed(const search *self) {
    int count = self->all.task->n_models, lacking = count / 4 - 1;
    for (int i = count - 1; i >= self->n_distinct && lacking > 0; i--)
        lacking -= has_twin(self, self->ranking[i], 1);
    return lacking == 0;
}

static void rank(search *self) {
    const population *all = &self->all;
    int count = all->task->n_models, order[MOST_MODELS];
    for (int k = 0; k < count; k++) {
        int at = k;
        if (!isfinite(all->scores[k]))
            all->scores[k] = -INFINITY;
        for (; at > 0 && all->scores[order[at - 1]] < all->scores[k]; at--)
            order[at] = order[at - 1];
        order[at] = k;
    }
    self->n_distinct = 0;
    int most = (int)max64(SURVIVORS, all->task->n_results);
    for (int i = 0, last = count; i < count; i++) {
        bool is_new = self->n_distinct < most && !has_twin(self, order[i], self->n_distinct);
        self->ranking[is_new ? self->n_distinct++ : --last] = order[i];
    }
}

static int run_round(search *self, lane_round round) {
    int n_vectors = self->all.task->n_models / self->kernel->lanes;
    self->round = round;
    return elmark_parallel_for(n_vectors, improve_vector, self);
}

static int evolve(search *self) {
    population *all = &self->all;
    const elmark_search *task = all->task;
    elmark_seed_models(all, self->whole);
    TRY(run_round(self, (lane_round){STEPS_PER_ROUND, NULL}));
    rank(self);
    int n_rounds = task->n_rounds && !is_confirmed(self) ? task->n_rounds : 0, n_idle = 0;
    double least_gain = fmax(LEAST_GAIN, LEAST_GAIN_PER_FRAME * (double)all->n_frames);
    while (n_rounds-- && n_idle <= task->n_states / STATES_PER_IDLE_ROUND) {
        int leader = self->ranking[0];
        double before = all->scores[leader];
        for (int i = (int)min64(self->n_distinct, SURVIVORS); i < task->n_models; i++)
            elmark_move_model(all, self->ranking[i], leader);
        TRY(run_round(self, (lane_round){STEPS_PER_ROUND, NULL}));
        rank(self);
        double gain = all->scores[self->ranking[0]] - fmax(before, all->scores[leader]);
        n_idle = gain > least_gain ? 0 : n_idle + 1;
    }
    return ELMARK_OK;
}

/* Takes one more step, for its posteriors. Returns the number of results. */
static int report(search *self, double *steps, double *posteriors) {
    const population *all = &self->all;
    const elmark_search *task = all->task;
    double *outputs[MOST_MODELS] = {0}, least = all->scores[self->ranking[0]] - task->lag;
    int count = 0, most = (int)min64(self->n_distinct, task->n_results);
    for (; count < most && all->scores[self->ranking[count]] >= least; count++)
        outputs[self->ranking[count]] = posteriors + count * all->n_frames * all->at.n_components;
    TRY(run_round(self, (lane_round){1, outputs}));
    for (ptrdiff_t i = 0, n = task->n_states; i < count; i++)
        memcpy(steps + i * n * n, model_at(all, self->ranking[i]) + n, n * n * sizeof(double));
    return count;
}

static int check_features(const elmark_search *task, int64_t n_frames) {
    REQUIRE(task->n_reals >= 0 && task->n_counts >= 0 && task->n_symbols >= 0 &&
                task->alphabet >= 0,
            "a number of features is negative");
    REQUIRE((task->reals || !task->n_reals) && (task->counts || !task->n_counts) &&
                (task->symbols || !task->n_symbols),
            "features are NULL");
    REQUIRE(!task->full || task->n_reals <= ELMARK_MAX_FULL_REALS,
            "at most %d reals can be correlated", ELMARK_MAX_FULL_REALS);
    REQUIRE(task->n_regressors >= 0 && task->n_regressors <= (task->full ? task->n_reals : 0),
            "n_regressors must count some of the correlated reals");
    for (int64_t i = 0; i < n_frames * task->n_symbols; i++)
        REQUIRE(task->symbols[i] >= 0 && task->symbols[i] < task->alphabet,
                "symbols must be from 0 to %d", task->alphabet - 1);
    return ELMARK_OK;
}

static int check(const elmark_search *task) {
    REQUIRE(task->n_states > 0 && task->n_states <= ELMARK_MAX_SEARCH_STATES && task->n_mix > 0 &&
                task->n_mix <= ELMARK_MAX_SEARCH_COMPONENTS / task->n_states &&
                task->n_states * task->n_mix > 1,
            "a search takes up to %d states, and from 2 to %d components", ELMARK_MAX_SEARCH_STATES,
            ELMARK_MAX_SEARCH_COMPONENTS);
    REQUIRE(task->n_models > 0 && task->n_models <= MOST_MODELS &&
                task->n_models % ELMARK_SEARCH_GROUP == 0,
            "n_models must be a multiple of %d up to %d", ELMARK_SEARCH_GROUP, MOST_MODELS);
    REQUIRE(task->n_rounds >= 0 && task->frames_per_step > 0 && task->n_results > 0 &&
                task->lag >= 0,
            "n_rounds, frames_per_step, n_results or lag is too small");
    REQUIRE(task->n_sequences > 0 && task->offsets[0] == 0, "offsets must begin with 0");
    for (int64_t i = 0; i < task->n_sequences; i++)
        REQUIRE(task->offsets[i] < task->offsets[i + 1], "offsets must rise");
    int64_t n_frames = task->offsets[task->n_sequences];
    REQUIRE(task->n_paths >= 0 && task->n_paths <= (task->paths ? task->n_models : 0),
            "n_paths must be from 0 to n_models, and 0 if paths is NULL");
    TRY(elmark_check_labels(task->paths, task->n_paths * n_frames, 0, task->n_states * task->n_mix,
                            "paths"));
    return check_features(task, n_frames);
}

int elmark_search_optima(const elmark_search *task, double *steps, double *posteriors) {
    REQUIRE(task && task->offsets && steps && posteriors, "an argument is NULL");
    TRY(check(task));
    search self = {{task, layout_of(task), task->offsets[task->n_sequences]},
                   elmark_lane_kernel(ELMARK_FLOAT32)};
    void *memory = arena_allocate(lay_out, &self);
    if (!memory)
        return elmark_report(ELMARK_NO_MEMORY);
    memset(self.is_first, 0, self.all.n_frames * sizeof(bool));
    for (int64_t i = 0; i < task->n_sequences; i++)
        self.is_first[task->offsets[i]] = true;
    for (int i = 0; i < task->n_reals; i++)
        self.floors[i] = floor_of(&self.all, i);
    int status = evolve(&self);
    if (status == ELMARK_OK)
        status = report(&self, steps, posteriors);
    elmark_release(memory);
    return status < 0 ? elmark_report(status) : status;
}
