/* Student's t. Its sums are those of a bound that touches the likelihood at the given parameters.
 */
#include "hmm/emissions/special.h"
#include "hmm/emissions/univariate.h"
#include "runtime/memory.h"
#include "runtime/status.h"

/* The log density is log_peak - power * log(1 + u^2), with u = (x - location) / width. */
typedef struct {
    double location, inverse_width, power, log_peak;
} state;

typedef struct {
    univariate common;
    state states[]; /* E x D */
} student_t;

static const univariate_form form = {
    3,        4,       {{"location", FINITE}, {"scale", POSITIVE}, {"df", POSITIVE}},
    -DBL_MAX, DBL_MAX, .reason = "but features must be finite, or NaN where missing"};

static state state_of(const double *parameters) {
    double scale = parameters[1], df = parameters[2], half = df / 2;
    double of_gammas =
        half * log1p(1 / df) - 0.5 + stirling_error(half + 0.5) - stirling_error(half);
    return (state){parameters[0], fmin(1 / scale / sqrt(df), DBL_MAX), half + 0.5,
                   of_gammas - HALF_LOG_TWO_PI - log(scale)};
}

static int create(const elmark_emissions *given, emissions **out) {
    univariate common;
    TRY(univariate_init(&common, &form, given));
    int64_t d = given->n_features, count = given->n_emitters * d;
    student_t *self = elmark_allocate_lasting(sizeof *self + count * sizeof(state));
    if (!self)
        return elmark_report(ELMARK_NO_MEMORY);
    self->common = common;
    self->common.base.operations = 32 * count;
    for (int64_t i = 0; i < count; i++) {
        double parameters[MOST_PARAMETERS];
        univariate_parameters(&form, given, i / d, i % d, parameters);
        self->states[i] = state_of(parameters);
    }
    *out = &self->common.base;
    return ELMARK_OK;
}

#define FARTHEST 1e150 /* the square of a larger u may overflow */

typedef struct {
    vec difference, square, log_term; /* x - location; u^2, at most FARTHEST^2; log(1 + u^2) */
} distance;

INLINE distance distance_of(const state *from, vec x) {
    vec difference = v_clamp(x - from->location, -DBL_MAX, DBL_MAX);
    vec u = v_min(v_abs(difference) * from->inverse_width, v_set(FARTHEST));
    distance result = {difference, u * u, v_log1p(u * u)};
    for (uint32_t far = v_bits(v_equal(u, v_set(FARTHEST))); far; far &= far - 1) {
        int lane = __builtin_ctz(far);
        result.log_term[lane] = 2 * (log(fabs(difference[lane])) + log(from->inverse_width));
    }
    return result;
}

static bool log_likelihoods(const emissions *base, const frame_block *block, panel out,
                            void *scratch) {
    const student_t *self = (const student_t *)base;
    univariate_frames frames = univariate_read(&self->common, block, scratch);
    for (int s = 0; frames.valid && s < block->steps; s++) {
        const state *own = self->states;
        for (int e = 0; e < base->n_emitters; e++) {
            vec sums[TILE_VECTORS] = {0};
            for (int k = 0; k < base->n_features; k++, own++) {
                EACH_HALF(at) {
                    distance away = distance_of(own, v_load(panel_row(frames.values, s, k) + at));
                    vmask is_there = v_less(v_zero(), v_load(panel_row(frames.seen, s, k) + at));
                    sums[at / WIDTH] +=
                        v_select(is_there, own->log_peak - own->power * away.log_term, v_zero());
                }
            }
            tile_store(1, TILE_VECTORS, sums, panel_row(out, s, e), 0);
        }
    }
    return frames.valid;
}

static void accumulate(const emissions *base, const frame_block *block, panel weights,
                       double *statistics, void *scratch) {
    const student_t *self = (const student_t *)base;
    univariate_frames frames = univariate_read(&self->common, block, scratch);
    double *out = univariate_weigh(&self->common, &frames, weights, block->steps, statistics);
    for (ptrdiff_t e = 0, d = base->n_features; e < base->n_emitters; e++) {
        for (ptrdiff_t k = 0; k < d; k++) {
            vec sums[MOST_SUMS] = {0};
            for (int s = 0; s < block->steps; s++) {
                EACH_HALF(at) {
                    distance away = distance_of(self->states + e * d + k,
                                                v_load(panel_row(frames.values, s, k) + at));
                    vec weight = v_load(panel_row(weights, s, e) + at) *
                                 v_load(panel_row(frames.seen, s, k) + at);
                    vec near = weight / (1 + away.square);
                    sums[0] += weight;
                    sums[1] = v_fma(near, away.square, sums[1]);
                    sums[2] = v_fma(near, away.difference, sums[2]);
                    sums[3] = v_fma(-weight, away.log_term, sums[3]);
                }
            }
            for (int i = 0; i < form.n_sums; i++)
                out[(e * form.n_sums + i) * d + k] += v_sum(sums[i]);
        }
    }
}

const family_kernels VARIANT(elmark_student_t_kernels) = {
    create,     univariate_validate, log_likelihoods, NULL,
    accumulate, univariate_export,   .form = &form};
