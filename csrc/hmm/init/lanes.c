/* Baum-Welch in single precision, with a model in each lane of a vector. All read the same frame at
 * once, so a step is plain vector arithmetic. */
#include "hmm/init/lane_emissions.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/status.h"

enum { MOST = ELMARK_MAX_SEARCH_STATES };

static const real MOMENTUM = 0.6f;

/* An M-step from posteriors of 0 could give a probability of 0, which EM never revives. This much
 * of a fill value, such as 1e37, still adds nothing to a variance. */
static const double LEAST_POSTERIOR = 1e-100;

typedef struct {
    lane_models models;
    int first; /* of the population */
    /* For each frame of the piece and each state: its likelihood, and its probability given the
     * earlier frames. Once multiplied they sum to the inverse of the frame's scale. */
    vec *emitted, *predicted, *scales;
    vec *expected; /* in the frame after the piece */
    vec *certainties;
} lanes;

static void lay_out(arena *memory, void *owner) {
    lanes *self = owner;
    lane_models *models = &self->models;
    const layout *at = &models->all->at;
    size_t n = models->all->task->n_states, d = models->all->task->n_reals;
    models->sums = arena_take(memory, at->size, sizeof(vec));
    models->model = arena_take(memory, at->size, sizeof(vec));
    models->before = arena_take(memory, at->size, sizeof(vec));
    models->typical = arena_take(memory, 2 * d, sizeof(vec));
    models->reals = arena_take(memory, d * PIECE, sizeof(real));
    models->counts = arena_take(memory, (size_t)models->all->task->n_counts * PIECE, sizeof(real));
    models->shares = arena_take(memory, (size_t)at->n_components * PIECE, sizeof(vec));
    bool has_mixtures = models->all->task->n_mix > 1;
    self->emitted = has_mixtures ? arena_take(memory, n * PIECE, sizeof(vec)) : models->shares;
    self->predicted = arena_take(memory, n * PIECE, sizeof(vec));
    self->scales = arena_take(memory, PIECE, sizeof(vec));
    self->expected = arena_take(memory, n, sizeof(vec));
    self->certainties = arena_take(memory, at->n_components, sizeof(vec));
}

#define EACH_STATE(i) UNROLL_4 for (ptrdiff_t i = 0; i < n; i++)

INLINE void forward(ptrdiff_t n, const lanes *self, const bool *is_first) {
    const vec *restrict start = self->models.model, *restrict steps = start + n;
    const vec *restrict emitted = self->emitted;
    vec *restrict predicted = self->predicted, *restrict scales = self->scales, scale = v_set(1);
    vec expected[MOST], alpha[MOST];
    EACH_STATE(j) expected[j] = self->expected[j];
    for (int t = 0, length = self->models.length; t < length; t++) {
        if (is_first[t]) {
            EACH_STATE(j) expected[j] = start[j];
            scale = v_set(1);
        }
        vec total = v_zero();
        EACH_STATE(j) {
            predicted[t * n + j] = expected[j] * scale;
            total += alpha[j] = expected[j] * (emitted[j * PIECE + t] * scale);
        }
        scales[t] = scale = 1 / total;
        EACH_STATE(j) {
            vec sum = alpha[0] * steps[j];
            UNROLL_4 for (ptrdiff_t i = 1; i < n; i++) sum = v_fma(alpha[i], steps[i * n + j], sum);
            expected[j] = sum;
        }
    }
    EACH_STATE(j) self->expected[j] = expected[j] * scale;
}

/* Adds to the sums of the chain, those of steps without their probabilities as a factor. Leaves in
 * `predicted` what turns a likelihood into a posterior. */
INLINE void backward(ptrdiff_t n, const lanes *self, const bool *is_first) {
    const vec *restrict steps = self->models.model + n, *restrict emitted = self->emitted;
    vec *restrict predicted = self->predicted, *restrict starts = self->models.sums;
    vec *restrict pairs = starts + n, next[MOST], beta[MOST];
    int t = self->models.length - 1;
    EACH_STATE(j) beta[j] = self->scales[t];
    for (;; t--) {
        EACH_STATE(j) predicted[t * n + j] *= beta[j];
        if (is_first[t])
            EACH_STATE(j) starts[j] += predicted[t * n + j] * emitted[j * PIECE + t];
        if (t == 0)
            return;
        if (is_first[t]) {
            EACH_STATE(j) beta[j] = self->scales[t - 1];
            continue;
        }
        EACH_STATE(j) next[j] = beta[j] * (emitted[j * PIECE + t] * self->scales[t - 1]);
        EACH_STATE(i) {
            vec sum = v_zero(), alpha = predicted[(t - 1) * n + i] * emitted[i * PIECE + t - 1];
            EACH_STATE(j) {
                sum = v_fma(steps[i * n + j], next[j], sum);
                pairs[i * n + j] = v_fma(alpha, next[j], pairs[i * n + j]);
            }
            beta[i] = sum;
        }
    }
}

static void smooth(const lanes *self) {
    const bool *is_first = self->models.all->is_first + self->models.frame;
#define SMOOTH(n) (forward(n, self, is_first), backward(n, self, is_first))
    switch (self->models.all->task->n_states) {
    case 2:
        SMOOTH(2);
        break;
    case 3:
        SMOOTH(3);
        break;
    case 4:
        SMOOTH(4);
        break;
    case 5:
        SMOOTH(5);
        break;
    default:
        SMOOTH(self->models.all->task->n_states);
    }
}

/* Runs the E-step on a piece, and returns the part of its score that the scales do not hold. */
static vec expect(lanes *self, int64_t piece) {
    lane_models *models = &self->models;
    ptrdiff_t n = models->all->task->n_states, n_mix = models->all->task->n_mix;
    models->frame = piece * PIECE;
    int length = models->length = (int)min64(PIECE, models->all->n_frames - models->frame);
    vec log_prob = find_likelihoods(models);
    for (ptrdiff_t c = 0; n_mix > 1 && c < n * n_mix; c++) {
        vec *sum = self->emitted + c / n_mix * PIECE, *share = models->shares + c * PIECE;
        bool is_first = c % n_mix == 0;
        for (int t = 0; t < length; t++)
            sum[t] = is_first ? share[t] : sum[t] + share[t];
    }
    smooth(self);
    for (ptrdiff_t c = 0; c < n * n_mix; c++)
        add_statistics(models, c, self->predicted + c / n_mix);
    return log_prob;
}

static void report_piece(const lanes *self, vec log_prob, double *const *posteriors) {
    const lane_models *models = &self->models;
    const population *all = models->all;
    ptrdiff_t count = all->at.n_components;
    for (int t = 0; t < models->length; t++) {
        vec owner = v_zero(), top = v_zero();
        for (ptrdiff_t c = 0; c < count; c++) {
            vec share = models->shares[c * PIECE + t], square = share * share;
            owner = v_select(v_less(top, share), v_set((real)c), owner);
            top = v_max(top, share);
            self->certainties[c] = v_fma(square, square, self->certainties[c]);
        }
        v_store((real *)all->owners + (models->frame + t) * all->task->n_models + self->first,
                owner);
        log_prob -= v_log_normal(self->scales[t]);
    }
    for (int lane = 0; lane < WIDTH; lane++) {
        all->scores[self->first + lane] += log_prob[lane];
        double *out = posteriors ? posteriors[self->first + lane] : NULL;
        for (ptrdiff_t c = 0; out && c < count; c++)
            for (int t = 0; t < models->length; t++)
                out[(models->frame + t) * count + c] =
                    models->shares[c * PIECE + t][lane] + LEAST_POSTERIOR;
    }
}

static void estimate_row(const lane_models *self, ptrdiff_t at, ptrdiff_t n, real prior) {
    vec total = v_zero();
    for (ptrdiff_t k = at; k < at + n; k++)
        total += self->model[k] = positive_ahead(self, k, self->sums[k] + prior);
    total = 1 / total;
    for (ptrdiff_t k = at; k < at + n; k++)
        self->model[k] *= total;
}

static void maximise(const lane_models *self) {
    ptrdiff_t n = self->all->task->n_states;
    for (ptrdiff_t row = 0; row <= n; row++)
        estimate_row(self, row * n, n, row ? PSEUDO_COUNT : 1);
    estimate_emissions(self);
}

static void load(const lanes *self, int lane) {
    const lane_models *models = &self->models;
    const elmark_search *task = models->all->task;
    const layout *at = &models->all->at;
    const double *model = model_at(models->all, self->first + lane);
    for (ptrdiff_t k = 0; k < at->size; k++)
        models->sums[k][lane] = (real)model[k];
    for (ptrdiff_t c = at->components; c < at->size; c += at->width) {
        const double *first = model + c + 1, inverse = 1 / (model[c] + 1e-30);
        for (ptrdiff_t i = 0, cell = c + at->second; i < task->n_reals; i++) {
            models->model[c + 1 + i][lane] = (real)(first[i] * inverse);
            models->sums[c + 1 + i][lane] = 0;
            for (int j = first_partner(task, (int)i); j <= i; j++, cell++)
                models->sums[cell][lane] = (real)(model[cell] - first[i] * inverse * first[j]);
        }
    }
}

static void store(const lanes *self, int lane) {
    const lane_models *models = &self->models;
    const elmark_search *task = models->all->task;
    const layout *at = &models->all->at;
    double *model = model_at(models->all, self->first + lane);
    for (ptrdiff_t k = 0; k < at->size; k++)
        model[k] = models->sums[k][lane];
    for (ptrdiff_t c = at->components; c < at->size; c += at->width) {
        const vec *means = models->model + c + 1, *first = models->sums + c + 1;
        for (ptrdiff_t i = 0, cell = c + at->second; i < task->n_reals; i++) {
            double mean = means[i][lane], sum = model[c + 1 + i] += model[c] * mean;
            for (int j = first_partner(task, (int)i); j <= i; j++)
                model[cell++] += sum * means[j][lane] + mean * first[j][lane];
        }
    }
    float *certainties = models->all->certainties + (self->first + lane) * at->n_components;
    for (int c = 0; c < at->n_components; c++)
        certainties[c] = self->certainties[c][lane];
}

/* A stride of about the golden ratio visits every piece, and any few lie all over the data. */
static int64_t stride_through(int64_t count) {
    for (int64_t stride = (int64_t)(0.618 * (double)count) + 1;; stride++) {
        int64_t a = stride, b = count;
        for (int64_t rest; b; a = b, b = rest)
            rest = a % b;
        if (a == 1)
            return stride;
    }
}

static int run(lanes *self, const lane_round *round) {
    lane_models *models = &self->models;
    ptrdiff_t n = models->all->task->n_states;
    int64_t n_pieces = ceil_div(models->all->n_frames, PIECE), piece = 0;
    int64_t stride = stride_through(n_pieces);
    int64_t pieces_per_step = min64(ceil_div(models->all->task->frames_per_step, PIECE), n_pieces);
    for (int step = 0; step < round->n_steps; step++) {
        bool is_last = step == round->n_steps - 1;
        int64_t count = is_last ? n_pieces : pieces_per_step;
        models->momentum = step > 1 && !is_last ? MOMENTUM : 0;
        models->inertia = step > 0 && pieces_per_step < n_pieces;
        maximise(models);
        memset(models->sums, 0, models->all->at.size * sizeof(vec));
        for (int64_t k = 0; k < count; k++) {
            TRY(elmark_poll_after(models->all->at.size * PIECE / 8));
            piece = count == n_pieces ? k : (piece + stride) % n_pieces;
            for (ptrdiff_t j = 0; count < n_pieces && j < n; j++)
                self->expected[j] = v_set(1 / (real)n);
            vec log_prob = expect(self, piece);
            if (is_last)
                report_piece(self, log_prob, round->posteriors);
        }
        for (ptrdiff_t k = n; k < n + n * n; k++)
            models->sums[k] *= models->model[k];
    }
    return ELMARK_OK;
}

static int improve(const population *all, int first, const lane_round *round) {
    lanes self = {{.all = all}, first};
    void *memory = arena_allocate(lay_out, &self);
    if (!memory)
        return ELMARK_NO_MEMORY;
    memset(self.models.before, 0, all->at.size * sizeof(vec));
    memset(self.models.typical, 0, 2 * sizeof(vec) * all->task->n_reals);
    memset(self.certainties, 0, all->at.n_components * sizeof(vec));
    memset(self.expected, 0, all->task->n_states * sizeof(vec));
    memset(all->scores + first, 0, WIDTH * sizeof(double));
    for (int lane = 0; lane < WIDTH; lane++)
        load(&self, lane);
    estimate_emissions(&self.models); /* for the typical variances */
    int status = run(&self, round);
    for (int lane = 0; lane < WIDTH; lane++)
        store(&self, lane);
    elmark_release(memory);
    return status;
}

const lane_kernel VARIANT(elmark_lane_kernel) = {WIDTH, improve};
