/* All models read the same symbol at once, so a step is plain vector arithmetic. Every probability
 * has a pseudo-count, which keeps scaled single precision in range. */
#include "hmm/init/lanes.h"

#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/random.h"
#include "runtime/sizes.h"
#include "runtime/status.h"
#include "simd/math.h"

enum { MOST = ELMARK_MAX_DISCRETE_STATES };
enum { PIECE = 128 }; /* the most frames that are smoothed together */

static const real PSEUDO_COUNT = 0.02f;
/* The weight of a random model in a start, against the 1 of a path that is given. */
static const real NOISE = 0.05f;

/* Parameters or their counts. `symbols` has a row for each symbol. */
typedef struct {
    vec *start, *steps, *symbols;
} tables;

typedef struct {
    const elmark_discrete_search *task;
    int first, count;
    tables model, counts;
    vec *alphas, *scales;
    int64_t frame, sequence; /* where the next piece begins */
    int64_t stride;          /* from one sequence to the next */
    double *log_probs;
    uint8_t *paths;
} lanes;

static void lay_out(arena *memory, void *owner) {
    lanes *self = owner;
    size_t n = self->task->n_states;
    tables *both[] = {&self->model, &self->counts};
    for (int i = 0; i < 2; i++) {
        both[i]->steps = arena_take(memory, n * n, sizeof(vec));
        both[i]->start = arena_take(memory, n, sizeof(vec));
        both[i]->symbols = arena_take(memory, self->task->n_symbols * n, sizeof(vec));
    }
    self->alphas = arena_take(memory, PIECE * n, sizeof(vec));
    self->scales = arena_take(memory, PIECE, sizeof(vec));
}

#define EACH_STATE(i) UNROLL_4 for (int i = 0; i < n; i++)

/* An alpha sums to the probability of its frame given those before, and `scales` invert that. */
INLINE void forward(int n, const lanes *self, const int64_t *symbols, int length) {
    const vec *restrict steps = self->model.steps, *restrict table = self->model.symbols;
    vec *restrict alphas = self->alphas, *restrict scales = self->scales, scale = v_set(1);
    vec expected[MOST], alpha[MOST];
    EACH_STATE(j) expected[j] = self->model.start[j];
    for (int t = 0; t < length; t++) {
        const vec *emitted = table + symbols[t] * n;
        vec total = v_zero();
        EACH_STATE(j) total += alphas[t * n + j] = alpha[j] = expected[j] * emitted[j] * scale;
        scales[t] = scale = 1 / total;
        EACH_STATE(j) {
            vec sum = v_zero();
            EACH_STATE(i) sum = v_fma(alpha[i], steps[i * n + j], sum);
            expected[j] = sum;
        }
    }
}

/* Adds to the counts, those of steps without their probabilities as a factor, and leaves the
 * posteriors in place of the alphas. */
INLINE void backward(int n, const lanes *self, const int64_t *symbols, int length) {
    const vec *restrict steps = self->model.steps, *restrict table = self->model.symbols;
    vec *restrict alphas = self->alphas, *restrict counts = self->counts.symbols;
    vec *restrict pairs = self->counts.steps, ahead[MOST], beta[MOST];
    EACH_STATE(j) beta[j] = self->scales[length - 1];
    for (int t = length - 1;; t--) {
        ptrdiff_t row = symbols[t] * n;
        EACH_STATE(j) {
            counts[row + j] += alphas[t * n + j] *= beta[j];
            ahead[j] = beta[j] * (table[row + j] * self->scales[t ? t - 1 : 0]);
        }
        if (t == 0)
            break;
        EACH_STATE(i) {
            vec sum = v_zero(), alpha = alphas[(t - 1) * n + i];
            EACH_STATE(j) {
                sum = v_fma(steps[i * n + j], ahead[j], sum);
                pairs[i * n + j] = v_fma(alpha, ahead[j], pairs[i * n + j]);
            }
            beta[i] = sum;
        }
    }
    EACH_STATE(i) self->counts.start[i] += alphas[i];
}

/* Runs the E-step on the next piece of the data, which it goes round, and returns its length. */
static int smooth_piece(lanes *self) {
    const elmark_discrete_search *task = self->task;
    if (self->frame == task->offsets[self->sequence + 1]) {
        self->sequence = (self->sequence + self->stride) % task->n_sequences;
        self->frame = task->offsets[self->sequence];
    }
    int length = (int)min64(PIECE, task->offsets[self->sequence + 1] - self->frame);
    const int64_t *symbols = task->symbols + self->frame;
    self->frame += length;
#define SMOOTH(n) (forward(n, self, symbols, length), backward(n, self, symbols, length))
    switch (task->n_states) {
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
        SMOOTH(task->n_states);
    }
    return length;
}

/* Turns counts that are `stride` apart into a distribution, and clears them. If `bold`, each
 * probability changes by the same factor twice more (overrelaxed EM; Salakhutdinov and Roweis
 * 2003). */
static void estimate(vec *counts, int size, ptrdiff_t stride, real prior, bool bold, vec *into) {
    vec total = v_set(prior * (real)size), bold_total = v_zero();
    for (ptrdiff_t at = 0; at < size * stride; at += stride)
        total += counts[at];
    total = 1 / total;
    for (ptrdiff_t at = 0; at < size * stride; at += stride) {
        vec plain = (counts[at] + prior) * total;
        vec factor = bold ? v_clamp(plain / into[at], 0.5f, 2) : v_set(1);
        bold_total += into[at] = plain * factor * factor;
        counts[at] = v_zero();
    }
    bold_total = 1 / bold_total;
    for (ptrdiff_t at = 0; at < size * stride; at += stride)
        into[at] *= bold_total;
}

static void update(lanes *self, bool bold) {
    int n = self->task->n_states, n_symbols = self->task->n_symbols;
    tables *counts = &self->counts, *model = &self->model;
    estimate(counts->start, n, 1, 1, false, model->start);
    for (int i = 0; i < n; i++) {
        estimate(counts->steps + i * n, n, 1, PSEUDO_COUNT, bold, model->steps + i * n);
        estimate(counts->symbols + i, n_symbols, n, PSEUDO_COUNT, bold, model->symbols + i);
    }
}

/* Chains are by turns very persistent, persistent, mixing and alternating. Emissions differ little,
 * so that EM first draws them apart along what the neighbours of a frame predict best. */
static void draw_counts(lanes *self, int lane, real frames_per_state) {
    static const real stays[] = {4, 1, 0, 0}, onwards[] = {0, 0, 0, 2};
    int n = self->task->n_states, n_symbols = self->task->n_symbols, model = self->first + lane;
    uint64_t draw = (uint64_t)model << 32;
    for (int k = 0; k < n * n; k++) {
        real u = (real)uniform_at(self->task->seed, draw++);
        real usual = k % n == k / n             ? stays[model % 4]
                     : k % n == (k / n + 1) % n ? onwards[model % 4]
                                                : 0;
        self->counts.steps[k][lane] =
            frames_per_state * (3 * u * u / (real)n + (self->task->from_paths ? 0 : usual));
    }
    for (int k = 0; k < n_symbols * n; k++) {
        real u = (real)uniform_at(self->task->seed, draw++);
        self->counts.symbols[k][lane] = frames_per_state * (u + 0.2f) / (real)n_symbols;
    }
}

static void start_models(lanes *self) {
    const elmark_discrete_search *task = self->task;
    int n = task->n_states;
    int64_t n_frames = task->offsets[task->n_sequences];
    memset(self->counts.start, 0, n * sizeof(vec));
    for (int lane = 0; lane < WIDTH; lane++)
        draw_counts(self, lane, (task->from_paths ? NOISE : 1) * (real)n_frames / (real)n);
    for (int lane = 0; task->from_paths && lane < self->count; lane++) {
        const uint8_t *path = self->paths + lane * n_frames;
        for (int64_t t = 1; t < n_frames; t++) {
            self->counts.symbols[task->symbols[t] * n + path[t]][lane]++;
            self->counts.steps[path[t - 1] * n + path[t]][lane]++;
        }
    }
    update(self, false);
}

static void report_piece(lanes *self, int length) {
    int n = self->task->n_states;
    int64_t n_frames = self->task->offsets[self->task->n_sequences];
    vec log_prob = v_zero();
    for (int t = 0; t < length; t++) {
        const vec *posteriors = self->alphas + t * n;
        vec state = v_zero(), top = posteriors[0];
        for (int i = 1; i < n; i++) {
            state = v_select(v_less(top, posteriors[i]), v_set((real)i), state);
            top = v_max(top, posteriors[i]);
        }
        log_prob -= v_log_normal(self->scales[t]);
        uint8_t *path = self->paths + self->frame - length + t;
        for (int lane = 0; lane < self->count; lane++)
            path[lane * n_frames] = (uint8_t)state[lane];
    }
    for (int lane = 0; lane < self->count; lane++)
        self->log_probs[lane] += log_prob[lane];
}

/* A stride of about the golden ratio visits every sequence, and any few lie all over the data. */
static int64_t stride_through(int64_t count) {
    for (int64_t stride = (int64_t)(0.618 * (double)count) + 1;; stride++) {
        int64_t a = stride, b = count;
        for (int64_t rest; b; a = b, b = rest)
            rest = a % b;
        if (a == 1)
            return stride;
    }
}

static int run(lanes *self) {
    const elmark_discrete_search *task = self->task;
    int n_pairs = task->n_states * task->n_states;
    self->stride = stride_through(task->n_sequences);
    start_models(self);
    for (int step = 0; step < task->n_steps; step++) {
        TRY(elmark_poll());
        for (int64_t done = 0; done < task->frames_per_step;)
            done += smooth_piece(self);
        for (int k = 0; k < n_pairs; k++)
            self->counts.steps[k] *= self->model.steps[k];
        /* Plain steps damp the swings of what a bold one overshoots. */
        update(self, step % 2 && step < task->n_steps - 2);
    }
    self->frame = self->sequence = 0;
    memset(self->log_probs, 0, self->count * sizeof(double));
    for (int64_t left = task->offsets[task->n_sequences]; left > 0;) {
        int length = smooth_piece(self);
        report_piece(self, length);
        left -= length;
    }
    return ELMARK_OK;
}

static int fit(const elmark_discrete_search *task, int first, double *log_probs, uint8_t *paths) {
    lanes self = {task, first, (int)min64(WIDTH, task->n_models - first),
                  .log_probs = log_probs + first,
                  .paths = paths + first * task->offsets[task->n_sequences]};
    void *memory = arena_allocate(lay_out, &self);
    int status = memory ? run(&self) : ELMARK_NO_MEMORY;
    elmark_release(memory);
    return status;
}

const lane_kernel VARIANT(elmark_lane_kernel) = {WIDTH, fit};
