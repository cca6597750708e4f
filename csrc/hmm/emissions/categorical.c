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
    real *by_emitter[2]; /* the same two tables, with SHORT_TABLE values for each emitter */
    char reason[80];
} categorical;

enum { BATCH = 512 }; /* values that are prepared at once */

/* A small alphabet's symbols are read as a panel, of reals that must hold any input exactly. Their
 * probabilities are then looked up in registers, and the very smallest are counted by a product. */
enum { SHORT_TABLE = 2 * LOOKUP_SIZE, INDICATORS = WIDTH + 2 };

static bool has_short_table(const emissions *base) {
    return LOOKS_UP && !ELMARK_SMALL && ELMARK_BITS == 64 && base->n_features < SHORT_TABLE;
}

static bool counts_indicators(const emissions *base) {
    return !ELMARK_SMALL && ELMARK_BITS == 64 && base->n_features < INDICATORS;
}

static void lay_out(arena *memory, void *owner) {
    categorical *self = owner;
    arena_take(memory, 1, sizeof *self);
    self->probabilities = arena_take(memory, self->base.n_statistics, sizeof(real));
    self->logs = arena_take(memory, self->base.n_statistics, sizeof(real));
    for (int k = 0; k < 2 && has_short_table(&self->base); k++)
        self->by_emitter[k] = arena_take(memory, self->base.n_emitters, SHORT_TABLE * sizeof(real));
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
    for (int64_t k = 0; has_short_table(&self->base) && k < n * SHORT_TABLE; k++) {
        int64_t entry = min64(k % SHORT_TABLE, symbols) * n + k / SHORT_TABLE;
        self->by_emitter[0][k] = self->probabilities[entry];
        self->by_emitter[1][k] = self->logs[entry];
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
    if (has_short_table(&draft.base) || counts_indicators(&draft.base))
        draft.base.scratch_bytes_per_step = (2 + INDICATORS) * PANEL_ROW_BYTES;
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

/* A panel of one row at the start of `scratch`, with NaN for a missing symbol. */
static const real *read_symbol_panel(const frame_block *block, real *scratch) {
    panel_read(block, NULL, (panel){scratch, PANEL_LANES}, scratch + block->steps * PANEL_LANES);
    return scratch;
}

/* Over so many `pairs` of vectors of each emitter's table. */
INLINE bool look_up_pairs(int pairs, const emissions *base, const real *tables, const real *symbols,
                          int steps, panel out) {
    vec missing = v_set((real)base->n_features), faults = v_zero();
    for (ptrdiff_t s = 0, n = base->n_emitters; s < steps; s++, symbols += PANEL_LANES) {
        vbits indices[TILE_VECTORS];
        vmask in_first[TILE_VECTORS];
        EACH_HALF(at) {
            vec x = v_load(symbols + at), magic = v_set(0x1p52f);
            vmask is_there = v_equal(x, x);
            vec nearest =
                v_select(is_there, v_min(v_max(x, v_zero()), missing - 1), missing) + magic;
            faults = v_max(faults, v_select(is_there, v_abs(nearest - magic - x), v_zero()));
            indices[at / WIDTH] = (vbits)nearest;
            in_first[at / WIDTH] = v_less(nearest, magic + LOOKUP_SIZE);
        }
        for (ptrdiff_t i = 0; i < n; i++) {
            const real *table = tables + i * SHORT_TABLE;
            vec found[2][TILE_VECTORS];
            UNROLL for (int k = 0; k < pairs; k++, table += LOOKUP_SIZE) EACH_HALF(at)
                found[k][at / WIDTH] =
                    v_lookup(v_load(table), v_load(table + WIDTH), indices[at / WIDTH]);
            EACH_HALF(at)
            v_store(panel_row(out, s, i) + at, v_select(in_first[at / WIDTH], found[0][at / WIDTH],
                                                        found[pairs - 1][at / WIDTH]));
        }
    }
    return !v_any(v_less(v_zero(), faults));
}

static bool look_up_short(const emissions *base, const real *tables, const frame_block *block,
                          panel out, real *scratch) {
    const real *symbols = read_symbol_panel(block, scratch);
    return base->n_features < LOOKUP_SIZE
               ? look_up_pairs(1, base, tables, symbols, block->steps, out)
               : look_up_pairs(2, base, tables, symbols, block->steps, out);
}

static bool log_likelihoods(const emissions *base, const frame_block *block, panel out,
                            void *scratch) {
    const categorical *self = (const categorical *)base;
    return has_short_table(base) ? look_up_short(base, self->by_emitter[1], block, out, scratch)
                                 : look_up(base, self->logs, block, out, scratch);
}

static bool likelihoods(const emissions *base, const frame_block *block, panel out, panel shifts,
                        void *scratch) {
    (void)shifts;
    const categorical *self = (const categorical *)base;
    return has_short_table(base) ? look_up_short(base, self->by_emitter[0], block, out, scratch)
                                 : look_up(base, self->probabilities, block, out, scratch);
}

/* A missing symbol's row of the statistics is never read, and so is left out. */
static void count_indicators(const emissions *base, const frame_block *block, panel weights,
                             double *statistics, real *scratch) {
    const real *symbols = read_symbol_panel(block, scratch);
    int steps = block->steps, count = base->n_features;
    panel indicators = {scratch + steps * PANEL_LANES, count * PANEL_LANES};
    for (int s = 0; s < steps; s++, symbols += PANEL_LANES) {
        vec symbol = v_zero(), x[] = {v_load(symbols), v_load(symbols + WIDTH)};
        for (int k = 0; k < count; k++, symbol += 1)
            EACH_HALF(at)
        v_store(panel_row(indicators, s, k) + at,
                v_select(v_equal(x[at / WIDTH], symbol), v_set(1), v_zero()));
    }
    panel_dots(&(dot_products){indicators, weights, count, base->n_emitters, .steps = steps},
               statistics);
}

static void accumulate(const emissions *base, const frame_block *block, panel weights,
                       double *statistics, void *scratch) {
    if (counts_indicators(base)) {
        count_indicators(base, block, weights, statistics, scratch);
        return;
    }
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
