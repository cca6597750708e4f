/* Symbols: each frame looks up one row of a table. */

#include "hmm/emissions/panel.h"
#include "hmm/probabilities.h"
#include "linalg/logarithm.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/status.h"

/* The tables and the statistics have a row per symbol, and a last one for a missing symbol. */
typedef struct {
    emissions base;
    real *probabilities, *logs;
    char reason[80];
} categorical;

enum { BATCH = 512 }; /* values that are prepared at once */

static void lay_out(arena *memory, void *owner) {
    categorical *self = owner;
    arena_take(memory, 1, sizeof *self);
    self->probabilities = arena_take(memory, self->base.n_statistics, sizeof(real));
    self->logs = arena_take(memory, self->base.n_statistics, sizeof(real));
}

static int fill_tables(categorical *self, const double *emissionprob) {
    int64_t n = self->base.n_emitters, symbols = self->base.n_features, emitter = 0, symbol = 0;
    for (int64_t first = 0; first < self->base.n_statistics; first += BATCH) {
        double values[BATCH];
        int64_t count = min64(BATCH, self->base.n_statistics - first);
        for (int64_t k = 0; k < count; k++) {
            values[k] = symbol < symbols ? emissionprob[emitter * symbols + symbol] : 1;
            self->probabilities[first + k] = (real)values[k];
            if (++emitter == n)
                emitter = 0, symbol++;
        }
        elmark_logarithms(values, count, values);
        for (int64_t k = 0; k < count; k++)
            self->logs[first + k] = (real)values[k];
        if ((first + count) % VALUES_PER_POLL == 0)
            TRY(elmark_poll());
    }
    return ELMARK_OK;
}

static int create(const elmark_emissions *given, emissions **out) {
    int64_t n = given->n_emitters, symbols = given->n_features;
    for (int64_t i = 0; i < n; i++)
        TRY(elmark_check_distribution(given->means + i * symbols, symbols, "emissionprob", i,
                                      NULL));
    categorical draft = {.base = {.frames_name = "X",
                                  .n_emitters = given->n_emitters,
                                  .n_features = given->n_features,
                                  .n_columns = 1,
                                  .n_statistics = (symbols + 1) * n,
                                  .rows_per_step = n,
                                  .operations = 2 * n + 16,
                                  .scratch_bytes_per_step = PANEL_LANES * sizeof(int)}};
    categorical *self = arena_allocate_lasting(lay_out, &draft);
    if (!self)
        return elmark_report(ELMARK_NO_MEMORY);
    *self = draft;
    int status = fill_tables(self, given->means);
    if (status != ELMARK_OK) {
        elmark_release(self);
        return elmark_report(status);
    }
    elmark_format(self->reason, sizeof self->reason, "but symbols are whole numbers from 0 to %d",
                  given->n_features - 1);
    *out = &self->base;
    return ELMARK_OK;
}

static const char *validate(const emissions *base, const elmark_matrix *frames, int64_t row,
                            int64_t column) {
    (void)column;
    int symbol;
    return elmark_matrix_indices(frames, row, 1, base->n_features, &symbol) >= 0
               ? NULL
               : ((const categorical *)base)->reason;
}

/* symbols[lane * steps + step] */
static bool read_symbols(const emissions *base, const frame_block *block, int *symbols) {
    for (int lane = 0; lane < PANEL_LANES; lane++)
        if (elmark_matrix_indices(block->matrix, block->first[lane], block->steps, base->n_features,
                                  symbols + lane * block->steps) < 0)
            return false;
    return true;
}

/* A large table's rows are far from the processor, and no hardware can guess the next symbols. */
enum { PREFETCH_STEPS = 2 };

INLINE void prefetch_rows(const void *table, size_t row_bytes, const int *symbols,
                          ptrdiff_t steps) {
    for (int lane = 0; lane < PANEL_LANES; lane++)
        for (size_t byte = 0; byte < row_bytes; byte += CACHE_LINE)
            __builtin_prefetch((const char *)table + symbols[lane * steps] * row_bytes + byte);
}

static bool look_up(const emissions *base, const real *table, const frame_block *block, panel out,
                    int *symbols) {
    if (!read_symbols(base, block, symbols))
        return false;
    ptrdiff_t n = base->n_emitters, steps = block->steps;
    for (ptrdiff_t s = 0; s < steps; s++) {
        const real *rows[PANEL_LANES];
        UNROLL for (int lane = 0; lane < PANEL_LANES; lane++) rows[lane] =
            table + symbols[lane * steps + s] * n;
        if (n > WIDTH && s + PREFETCH_STEPS < steps)
            prefetch_rows(table, n * sizeof(real), symbols + s + PREFETCH_STEPS, steps);
        interleave(panel_row(out, s, 0), rows, 0, n);
    }
    return true;
}

static bool log_likelihoods(const emissions *base, const frame_block *block, panel out,
                            void *scratch) {
    return look_up(base, ((const categorical *)base)->logs, block, out, scratch);
}

static bool likelihoods(const emissions *base, const frame_block *block, panel out, panel shifts,
                        void *scratch) {
    (void)shifts;
    return look_up(base, ((const categorical *)base)->probabilities, block, out, scratch);
}

static void accumulate(const emissions *base, const frame_block *block, panel weights,
                       double *statistics, void *scratch) {
    int *symbols = scratch;
    if (!read_symbols(base, block, symbols))
        return;
    ptrdiff_t n = base->n_emitters, steps = block->steps;
    for (ptrdiff_t s = 0; s < steps; s++) {
        const real *step = panel_row(weights, s, 0);
        double *rows[PANEL_LANES];
        UNROLL for (int lane = 0; lane < PANEL_LANES; lane++) rows[lane] =
            statistics + symbols[lane * steps + s] * n;
        if (n > WIDTH && s + PREFETCH_STEPS < steps)
            prefetch_rows(statistics, n * sizeof(double), symbols + s + PREFETCH_STEPS, steps);
        ptrdiff_t i = 0;
        for (; i + WIDTH <= n; i += WIDTH) {
            EACH_HALF(at) {
                vec square[WIDTH];
                UNROLL for (int k = 0; k < WIDTH; k++) square[k] =
                    v_load(step + (i + k) * PANEL_LANES + at);
                v_transpose(square);
                UNROLL for (int k = 0; k < WIDTH; k++) add_to_doubles(rows[at + k] + i, square[k]);
            }
        }
        for (; i < n; i++)
            UNROLL for (int lane = 0; lane < PANEL_LANES; lane++) rows[lane][i] +=
                step[i * PANEL_LANES + lane];
    }
}

/* Transposes a batch of symbols at a time, so that their rows stay in cache. */
static int export_statistics(const emissions *base, double *statistics, const elmark_counts *out) {
    ptrdiff_t n = base->n_emitters, symbols = base->n_features;
    for (ptrdiff_t first = 0; first < symbols; first += BATCH) {
        ptrdiff_t end = min64(first + BATCH, symbols);
        for (ptrdiff_t i = 0; i < n; i++) {
            if (out->missing)
                memset(out->missing + i * symbols + first, 0, (end - first) * sizeof(double));
            double total = out->weights && first > 0 ? out->weights[i] : 0;
            for (ptrdiff_t symbol = first; symbol < end; symbol++) {
                total += statistics[symbol * n + i];
                if (out->first)
                    out->first[i * symbols + symbol] = statistics[symbol * n + i];
            }
            if (out->weights)
                out->weights[i] = total;
        }
        TRY(elmark_poll_after(end * n));
    }
    return ELMARK_OK;
}

const family_kernels VARIANT(elmark_categorical_kernels) = {
    create,      validate,   log_likelihoods,
    likelihoods, accumulate, .export_statistics = export_statistics};
