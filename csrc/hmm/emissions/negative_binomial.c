/* Negative binomial counts by their mean and size. Small counts are looked up in tables. */
#include "hmm/emissions/digamma.h"
#include "hmm/emissions/special.h"
#include "hmm/emissions/univariate.h"
#include "linalg/logarithm.h"
#include "runtime/memory.h"
#include "runtime/status.h"

enum { MOST_TABULATED = 512, MOST_TABLE_VALUES = 1 << 20 };

typedef struct {
    double mean, size, size_error, size_digamma;
} state;

typedef struct {
    univariate common;
    int length;               /* the counts below this are tabulated */
    state *states;            /* D x E */
    double *logs, *harmonics; /* D x E x length: log P(x), and digamma(x + size) - digamma(size) */
} negative_binomial;

static const univariate_form form = {2,      3,    {{"mean", NOT_NEGATIVE}, {"size", POSITIVE}}, 0,
                                     0x1p52, true, "but counts are whole numbers from 0 on"};

static double digamma(double x) {
    double shift = 0;
    for (; x < 16; x++)
        shift -= 1 / x;
    return shift + log(x) + digamma_less_log(x);
}

/* For x > 0, as the binomial probability of `size` successes and x failures. */
static double log_probability(const state *of, double x) {
    double r = of->size, n = x + r, total = r + of->mean;
    return log_poisson_ratio(r, n * (r / total)) + log_poisson_ratio(x, n * (of->mean / total)) +
           log(r / n / x) / 2 - HALF_LOG_TWO_PI + stirling_error(n) - of->size_error -
           stirling_error(x);
}

/* By the ratio of each probability to the one before. */
static void tabulate(const state *of, int length, double *logs, double *harmonics) {
    double r = of->size, odds = of->mean / r, failure = of->mean / (r + of->mean);
    for (int x = 1; x < length; x++)
        logs[x] = (x - 1 + r) * failure / x;
    elmark_logarithms(logs + 1, length - 1, logs + 1);
    logs[0] = -r * (isfinite(odds) ? log1p(odds) : log(of->mean) - log(r));
    harmonics[0] = 0;
    for (int x = 1; x < length; x++) {
        logs[x] += logs[x - 1];
        harmonics[x] = harmonics[x - 1] + 1 / (x - 1 + r);
    }
}

static void lay_out(arena *memory, void *owner) {
    negative_binomial *self = owner;
    size_t count = (size_t)self->common.base.n_emitters * self->common.base.n_features;
    arena_take(memory, 1, sizeof *self);
    self->states = arena_take(memory, count, sizeof(state));
    self->logs = arena_take(memory, count * self->length, sizeof(double));
    self->harmonics = arena_take(memory, count * self->length, sizeof(double));
}

static int create(const elmark_emissions *given, emissions **out) {
    int64_t n = given->n_emitters, count = n * given->n_features;
    negative_binomial draft = {
        .length = (int)clamp64(MOST_TABLE_VALUES / max64(count, 1), 1, MOST_TABULATED)};
    TRY(univariate_init(&draft.common, &form, given));
    draft.common.base.operations = 32 * count;
    negative_binomial *self = arena_allocate_lasting(lay_out, &draft);
    if (!self)
        return elmark_report(ELMARK_NO_MEMORY);
    *self = draft;
    for (int64_t i = 0, at = 0; i < count; i++, at += self->length) {
        double p[MOST_PARAMETERS];
        univariate_parameters(&form, given, i % n, i / n, p);
        self->states[i] = (state){p[0], p[1], stirling_error(p[1]), digamma(p[1])};
        tabulate(self->states + i, self->length, self->logs + at, self->harmonics + at);
    }
    *out = &self->common.base;
    return ELMARK_OK;
}

static bool log_likelihoods(const emissions *base, const frame_block *block, panel out,
                            void *scratch) {
    const negative_binomial *self = (const negative_binomial *)base;
    univariate_frames frames = univariate_read(&self->common, block, scratch);
    ptrdiff_t n = base->n_emitters, length = self->length;
    for (int s = 0; frames.valid && s < block->steps; s++) {
        real *sums = memset(panel_row(out, s, 0), 0, n * PANEL_ROW_BYTES);
        for (ptrdiff_t k = 0; k < base->n_features; k++) {
            for (int lane = 0; lane < PANEL_LANES; lane++) {
                if (!panel_row(frames.seen, s, k)[lane])
                    continue;
                ptrdiff_t x = (ptrdiff_t)panel_row(frames.values, s, k)[lane];
                for (ptrdiff_t e = 0, i = k * n; e < n; e++, i++)
                    sums[e * PANEL_LANES + lane] +=
                        x < length ? self->logs[i * length + x]
                                   : log_probability(self->states + i, (double)x);
            }
        }
    }
    return frames.valid;
}

INLINE vec harmonics_of(const negative_binomial *self, ptrdiff_t i, vec counts) {
    const state *own = self->states + i;
    vec result = counts;
    for (int lane = 0; lane < WIDTH; lane++)
        result[lane] = counts[lane] < self->length
                           ? self->harmonics[i * self->length + (ptrdiff_t)counts[lane]]
                           : digamma(counts[lane] + own->size) - own->size_digamma;
    return result;
}

static void accumulate(const emissions *base, const frame_block *block, panel weights,
                       double *statistics, void *scratch) {
    const negative_binomial *self = (const negative_binomial *)base;
    univariate_frames frames = univariate_read(&self->common, block, scratch);
    double *out = univariate_weigh(&self->common, &frames, weights, block->steps, statistics);
    for (ptrdiff_t e = 0, n = base->n_emitters, d = base->n_features; frames.valid && e < n; e++) {
        for (ptrdiff_t k = 0; k < d; k++) {
            vec sums[MOST_SUMS] = {0};
            for (int s = 0; s < block->steps; s++) {
                EACH_HALF(at) {
                    vec x = v_load(panel_row(frames.values, s, k) + at);
                    vec weight = v_load(panel_row(weights, s, e) + at) *
                                 v_load(panel_row(frames.seen, s, k) + at);
                    sums[0] += weight;
                    sums[1] = v_fma(weight, x, sums[1]);
                    sums[2] = v_fma(weight, harmonics_of(self, k * n + e, x), sums[2]);
                }
            }
            for (int i = 0; i < form.n_sums; i++)
                out[(e * form.n_sums + i) * d + k] += v_sum(sums[i]);
        }
    }
}

const family_kernels VARIANT(elmark_negative_binomial_kernels) = {
    create,     univariate_validate, log_likelihoods, NULL,
    accumulate, univariate_export,   .form = &form};
