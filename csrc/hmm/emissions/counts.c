/* Poisson and multinomial counts. Both log-likelihoods are linear in the counts, plus a term of
 * the frame alone. */
#include "hmm/emissions/panel.h"
#include "hmm/emissions/special.h"
#include "hmm/probabilities.h"
#include "runtime/memory.h"
#include "runtime/platform.h"
#include "runtime/status.h"

/* The statistics are E weights, then E x D sums, and as many weights of missing counts. */
typedef struct {
    emissions base;
    bool multinomial;
    double *exact_means;
    bool has_large_rates;
    real *means, *log_means; /* E x D */

    real *mean_totals; /* E; zero for the multinomial */
} counts;

/* Stands for log(0), so that a count of zero can cancel it. */
#define LOG_OF_ZERO (-REAL_MAX / 4)

enum { TABULATED = 1024, BLOCK_ROWS = 4 };
static double log_factorials[TABULATED];

static void tabulate(void) {
    long double sum = 0;
    for (int k = 1; k < TABULATED; k++)
        log_factorials[k] = (double)(sum += log(k));
}

/* Beyond this, the terms of the linear form cancel away too many of their digits. */
#define LARGE_COUNT BY_PRECISION(1e4, 500)

/* log(k!) - (k log(k) - k) */
static double stirling_rest(double k) {
    if (k < TABULATED)
        return k == 0 ? 0 : log_factorials[(int)k] - k * (log(k) - 1);
    /* The series' next term is below 1e-18 here. */
    return log(2 * M_PI * k) / 2 + (1 - 1 / (30 * k * k)) / (12 * k);
}

static double log_factorial(double k) {
    return k < TABULATED ? log_factorials[(int)k] : k * (log(k) - 1) + stirling_rest(k);
}

INLINE bool is_count(double x) { return x >= 0 && x <= 0x1p53 && x == (double)(int64_t)x; }

static void lay_out(arena *memory, void *owner) {
    counts *self = owner;
    size_t rows = round_up(self->base.n_emitters, BLOCK_ROWS);
    arena_take(memory, 1, sizeof *self);
    self->means = arena_take(memory, rows * self->base.n_features, sizeof(real));
    self->log_means = arena_take(memory, rows * self->base.n_features, sizeof(real));
    self->exact_means = arena_take(memory, rows * self->base.n_features, sizeof(double));
    self->mean_totals = arena_take(memory, rows, sizeof(real));
}

static int check(const elmark_emissions *given) {
    int64_t d = given->n_features;
    for (int64_t i = 0; i < given->n_emitters; i++) {
        const double *row = given->means + i * d;
        if (given->family == ELMARK_MULTINOMIAL)
            TRY(elmark_check_distribution(row, d, "emissionprob", i, NULL));
        for (int64_t k = 0; k < d; k++)
            REQUIRE(row[k] >= 0 && row[k] <= REAL_MAX,
                    "lambdas[%lld, %lld] is %g, but a rate must be finite and not negative",
                    (long long)i, (long long)k, row[k]);
    }
    return ELMARK_OK;
}

static int create(const elmark_emissions *given, emissions **out) {
    TRY(check(given));
    static os_once once = OS_ONCE_INIT;
    elmark_os_once(&once, tabulate);
    int64_t n = given->n_emitters, d = given->n_features;
    counts draft = {.base = {.frames_name = "X",
                             .n_emitters = given->n_emitters,
                             .n_features = given->n_features,
                             .n_columns = given->n_features,
                             .n_statistics = n * (1 + 2 * d),
                             .rows_per_step = max64(n, d),
                             .operations = (n + 32) * d,
                             .scratch_bytes_per_step = (2 * d + 2) * PANEL_ROW_BYTES},
                    .multinomial = given->family == ELMARK_MULTINOMIAL};
    counts *self = arena_allocate_lasting(lay_out, &draft);
    if (!self)
        return elmark_report(ELMARK_NO_MEMORY);
    *self = draft;
    for (int64_t i = 0; i < round_up(n, BLOCK_ROWS); i++) {
        double total = 0;
        for (int64_t k = 0; k < d; k++) {
            double mean = i < n ? given->means[i * d + k] : 0;
            self->means[i * d + k] = (real)(self->exact_means[i * d + k] = mean);
            self->log_means[i * d + k] = mean > 0 ? (real)log(mean) : LOG_OF_ZERO;
            total += mean;
        }
        self->has_large_rates |= total > LARGE_COUNT;
        self->mean_totals[i] = self->multinomial ? 0 : (real)total;
    }
    *out = &self->base;
    return ELMARK_OK;
}

static const char *validate(const emissions *base, const elmark_matrix *frames, int64_t row,
                            int64_t column) {
    double x = elmark_matrix_at(frames, row, column);
    if (((const counts *)base)->multinomial && isnan(x) != isnan(elmark_matrix_at(frames, row, 0)))
        return "but a multinomial frame must be missing whole or not at all";
    return isnan(x) || is_count(x) ? NULL : "but counts are whole numbers from 0 on";
}

/* A block's frames, with zero for a missing count. */
typedef struct {
    panel counts, missing; /* D rows each; `missing` is 1 or 0, and is set only if any_missing */
    panel constant;        /* one row: the frame's own term */
    panel observed;        /* one row: 0 for a frame that is missing whole, otherwise 1 */
    bool valid, any_missing, any_large;
} frames;

/* log(x!) for whole x below TABULATED; any other value sets its lane of `others`. */
INLINE vec look_up_factorials(vec x, vec *others) {
    vec magic = v_set(BY_PRECISION(0x1p52, 0x1p23f)), whole = v_clamp(x, 0, TABULATED - 1) + magic,
        logs = x;
    *others = v_select(v_equal(whole - magic, x), *others, v_set(1));
    vbits index = (vbits)whole & (TABULATED - 1);
    UNROLL for (int i = 0; i < WIDTH; i++) logs[i] = (real)log_factorials[index[i]];
    return logs;
}

/* Sets the terms of one step's frames if, as is usual, all of them are small counts. */
static bool read_small_counts(const counts *self, const frames *f, int s) {
    vec others = v_zero();
    EACH_HALF(at) {
        vec constant = v_zero(), trials = v_zero();
        for (ptrdiff_t k = 0, d = self->base.n_features; k < d; k++) {
            vec x = v_load(panel_row(f->counts, s, k) + at);
            constant -= look_up_factorials(x, &others);
            trials += x;
        }
        if (self->multinomial)
            constant += look_up_factorials(trials, &others);
        others = v_select(v_less(v_set(LARGE_COUNT), trials), v_set(1), others);
        v_store(panel_row(f->constant, s, 0) + at, constant);
        v_store(panel_row(f->observed, s, 0) + at, v_set(1));
    }
    return !v_any(v_less(v_zero(), others));
}

/* Marks one step's valid frames as observed if they lack nothing. */
static bool read_whole_frames(const counts *self, const frames *f, int s) {
    vec total = v_zero();
    EACH_HALF(at) {
        for (ptrdiff_t k = 0, d = self->base.n_features; k < d; k++)
            total += v_load(panel_row(f->counts, s, k) + at);
        v_store(panel_row(f->observed, s, 0) + at, v_set(1));
    }
    return !isnan(v_sum(total));
}

/* Frames that are known to be valid need no checks, and get no constant. */
INLINE frames read_frames(const counts *self, const frame_block *block, real *scratch,
                          bool are_valid) {
    ptrdiff_t d = self->base.n_features, stride = d * PANEL_LANES, size = stride * block->steps;
    frames f = {{scratch, stride},
                {scratch + size, stride},
                {scratch + 2 * size, 2 * PANEL_LANES},
                {scratch + 2 * size + PANEL_LANES, 2 * PANEL_LANES},
                .valid = true};
    panel_read(block, NULL, f.counts, f.missing.data);
    for (int s = 0; s < block->steps; s++) {
        if (are_valid ? read_whole_frames(self, &f, s) : read_small_counts(self, &f, s))
            continue;
        for (int lane = 0; lane < PANEL_LANES; lane++) {
            real *x = panel_row(f.counts, s, 0) + lane;
            double constant = 0, trials = 0;
            ptrdiff_t n_missing = 0;
            for (ptrdiff_t k = 0; k < stride; k += PANEL_LANES) {
                if (is_count(x[k])) {
                    constant -= are_valid ? 0 : log_factorial(x[k]);
                    trials += x[k];
                    continue;
                }
                if (!f.any_missing)
                    memset(f.missing.data, 0, size * sizeof(real));
                f.any_missing = true;
                f.valid &= isnan(x[k]) != 0;
                panel_row(f.missing, s, 0)[lane + k] = 1;
                x[k] = 0;
                n_missing++;
            }
            f.any_large |= trials > LARGE_COUNT;
            if (self->multinomial) {
                constant += log_factorial(trials);
                f.valid &= n_missing == 0 || n_missing == d;
            }
            panel_row(f.constant, s, 0)[lane] = (real)constant;
            panel_row(f.observed, s, 0)[lane] = n_missing < d;
        }
    }
    return f;
}

/* One frame in double, in a form that does not cancel. A multinomial is Poisson counts given their
 * sum. `out` is the frame's lane. */
static bool write_large_frame(const counts *self, const elmark_matrix *matrix, int64_t row,
                              double *x, real *out) {
    ptrdiff_t d = self->base.n_features;
    double trials = 0, constant = 0;
    for (ptrdiff_t k = 0; k < d; k++) {
        if (isnan(x[k] = elmark_matrix_at(matrix, row, k)))
            continue;
        if (!is_count(x[k]))
            return false;
        trials += x[k];
        constant -= stirling_rest(x[k]);
    }
    constant += self->multinomial ? stirling_rest(trials) : 0;
    for (ptrdiff_t i = 0; i < self->base.n_emitters; i++) {
        const double *means = self->exact_means + i * d;
        double sum = constant, surplus = -1;
        for (ptrdiff_t k = 0; k < d; k++) {
            sum += isnan(x[k])
                       ? 0
                       : log_poisson_ratio(x[k], self->multinomial ? trials * means[k] : means[k]);
            surplus += means[k];
        }
        out[i * PANEL_LANES] = (real)(self->multinomial ? sum + trials * surplus : sum);
    }
    return true;
}

static bool log_likelihoods(const emissions *base, const frame_block *block, panel out,
                            void *scratch) {
    const counts *self = (const counts *)base;
    frames f = read_frames(self, block, scratch, false);
    ptrdiff_t n = base->n_emitters, d = base->n_features;
    if (f.any_large || self->has_large_rates) {
        for (int s = 0; s < block->steps; s++)
            for (int lane = 0; lane < PANEL_LANES; lane++)
                f.valid &= write_large_frame(self, block->matrix, block->first[lane] + s, scratch,
                                             panel_row(out, s, 0) + lane);
        return f.valid;
    }
    for (int s = 0; s < block->steps; s++) {
        for (ptrdiff_t i = 0; i < n; i += BLOCK_ROWS) {
            vec tile[BLOCK_ROWS * TILE_VECTORS];
            tile_clear(SUM_PRODUCT, BLOCK_ROWS, TILE_VECTORS, tile);
            tile_accumulate(SUM_PRODUCT, BLOCK_ROWS, TILE_VECTORS, d,
                            (left_operand){self->log_means + i * d, d, 1},
                            (right_operand){panel_row(f.counts, s, 0), PANEL_LANES}, tile);
            if (f.any_missing && !self->multinomial) /* gives back the rates of missing counts */
                tile_accumulate(SUM_PRODUCT, BLOCK_ROWS, TILE_VECTORS, d,
                                (left_operand){self->means + i * d, d, 1},
                                (right_operand){panel_row(f.missing, s, 0), PANEL_LANES}, tile);
            UNROLL for (int r = 0; r < BLOCK_ROWS; r++) {
                if (i + r >= n)
                    break;
                EACH_HALF(at) {
                    vec sum = tile[r * TILE_VECTORS + at / WIDTH];
                    vec value =
                        sum - self->mean_totals[i + r] + v_load(panel_row(f.constant, s, 0) + at);
                    v_store(panel_row(out, s, i + r) + at,
                            v_select(v_less(sum, v_set(LOG_OF_ZERO / 2)), v_set(-INFINITY), value));
                }
            }
        }
    }
    return f.valid;
}

static void accumulate(const emissions *base, const frame_block *block, panel weights,
                       double *statistics, void *scratch) {
    const counts *self = (const counts *)base;
    frames f = read_frames(self, block, scratch, true);
    int n = base->n_emitters, d = base->n_features;
    panel_dots(&(dot_products){weights, f.observed, n, 1, .steps = block->steps}, statistics);
    panel_dots(&(dot_products){weights, f.counts, n, d, .steps = block->steps}, statistics + n);
    if (!f.any_missing || self->multinomial)
        return;

    for (int s = 0; s < block->steps; s++)
        for (int k = 0; k < d; k++)
            EACH_HALF(at) {
                real *missing = panel_row(f.missing, s, k) + at;
                v_store(missing, v_load(missing) * v_load(panel_row(f.observed, s, 0) + at));
            }
    panel_dots(&(dot_products){weights, f.missing, n, d, .steps = block->steps},
               statistics + (ptrdiff_t)n * (1 + d));
}

static int export_statistics(const emissions *base, double *statistics, const elmark_counts *out) {
    size_t n = base->n_emitters, size = n * base->n_features;
    const double *sums = statistics + n, *missing = sums + size;
    if (out->weights)
        memcpy(out->weights, statistics, n * sizeof(double));
    if (out->missing)
        memcpy(out->missing, missing, size * sizeof(double));
    for (size_t k = 0; out->first && k < size; k++)
        out->first[k] = sums[k] + missing[k] * ((const counts *)base)->exact_means[k];
    return ELMARK_OK;
}

const family_kernels VARIANT(elmark_counts_kernels) = {
    create, validate, log_likelihoods, NULL, accumulate, .export_statistics = export_statistics};
