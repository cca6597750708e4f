/* Lays a chain's matrix out for the kernels. */
#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "hmm/chain.h"
#include "linalg/logarithm.h"
#include "linalg/matrix.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/sizes.h"

/* Stores `count` probabilities in the chain's precision from out[at] on. Logarithms overwrite
 * `values`. */
static void put(const chain *self, double *values, int64_t count, number_form form, void *out,
                int64_t at) {
    if (form == LOGARITHMS)
        elmark_logarithms(values, count, values);
    if (self->precision == ELMARK_FLOAT64)
        memcpy((double *)out + at, values, count * sizeof(double));
    else
        for (int64_t i = 0; i < count; i++)
            ((float *)out)[at + i] = (float)values[i];
}

/* Threads that need a view at once each build it; the first to finish wins. */
static const void *publish(const _Atomic(void *) *slot, void *view) {
    void *existing = NULL;
    if (atomic_compare_exchange_strong((_Atomic(void *) *)slot, &existing, view))
        return view;
    elmark_release(view);
    return existing;
}

int64_t elmark_chain_dense_stride(const chain *self) {
    int64_t stride = round_up(self->n_states, self->vector_width);
    /* Rows a power of two apart would compete for the same cache sets. */
    return stride % 128 ? stride : stride + 16;
}

enum { BAND = 8 }; /* rows transposed together: one cache line of the source */

/* Rows [first, first + rows) of one table's view; `table` is NULL for the identity. */
static void read_band(const chain *self, const double *table, direction way, int64_t first,
                      int64_t rows, int64_t stride, double *band) {
    int64_t n = self->n_states;
    for (int64_t r = 0; r < rows; r++) {
        int64_t filled = table ? n : 0;
        memset(band + r * stride + filled, 0, (stride - filled) * sizeof(double));
        if (!table)
            band[r * stride + first + r] = 1;
        else if (way == BACKWARD)
            memcpy(band + r * stride, table + (first + r) * n, n * sizeof(double));
    }
    for (int64_t i = 0; table && way == FORWARD && i < n; i++)
        for (int64_t r = 0; r < rows; r++)
            band[r * stride + i] = table[i * n + first + r];
}

/* Of a row of logarithms: its diagonal entry, which is spoilt, and the largest of the rest. */
static void bound_row(double *logs, int64_t n, int64_t row, double *stay, double *leave) {
    double highest[BAND];
    *stay = logs[row];
    *leave = logs[row] = -INFINITY;
    memcpy(highest, logs + n - BAND, sizeof highest);
    for (int64_t i = 0; i < n - BAND; i += BAND)
        for (int k = 0; k < BAND; k++)
            highest[k] = logs[i + k] > highest[k] ? logs[i + k] : highest[k];
    for (int k = 0; k < BAND; k++)
        *leave = highest[k] > *leave ? highest[k] : *leave;
}

static void *build_dense(const chain *self, direction way, number_form form) {
    int64_t n = self->n_states, stride = elmark_chain_dense_stride(self);
    int64_t n_tables = self->kind == ELMARK_TABLES ? self->n_inputs + 1 : 1;
    int64_t n_bounds = form == LOGARITHMS && suits_pruning(self) ? 2 * stride : 0;
    void *view = elmark_allocate_lasting((n_tables * n * stride + n_bounds) *
                                         elmark_real_bytes(self->precision));
    double *band = elmark_allocate_lasting((BAND * stride + n_bounds) * sizeof(double));
    if (!view || !band) {
        elmark_release(band ? band : view);
        return NULL;
    }
    double *bounds = band + BAND * stride;
    for (int64_t i = 0; i < n_bounds; i++)
        bounds[i] = -INFINITY;
    for (int64_t k = 0; k < n_tables; k++) {
        for (int64_t first = 0; first < n; first += BAND) {
            int64_t rows = min64(BAND, n - first);
            read_band(self, k * n * n < self->n_entries ? self->values + k * n * n : NULL, way,
                      first, rows, stride, band);
            put(self, band, rows * stride, form, view, (k * n + first) * stride);
            for (int64_t row = first; n_bounds && row < first + rows; row++)
                bound_row(band + (row - first) * stride, n, row, bounds + row,
                          bounds + stride + row);
        }
    }
    put(self, bounds, n_bounds, PROBABILITIES, view, n * stride);
    elmark_release(band);
    return view;
}

static void *build_logistic(const chain *self) {
    void *view = elmark_allocate_lasting(self->n_entries * elmark_real_bytes(self->precision));
    if (view)
        put(self, self->values, self->n_entries, PROBABILITIES, view, 0);
    return view;
}

const void *elmark_chain_dense(const chain *self, direction way, number_form form) {
    const _Atomic(void *) *slot = &self->dense_views[way][form];
    const void *view = *slot;
    if (view)
        return view;
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    view = publish(slot, self->kind == ELMARK_LOGISTIC ? build_logistic(self)
                                                       : build_dense(self, way, form));
    fpmode_restore(mode);
    return view;
}

typedef struct {
    const chain *chain;
    direction way;
    number_form form;
    int width;
    bool diagonal, for_band, with_jump;
    int64_t n_blocks, n_terms;
    /* The entries that become terms, by the state whose total they are part of. */
    int64_t *starts;
    int *sources;
    double *values;
    int64_t *term_of_source;    /* by a term's source + width */
    double *row;                /* room for one block's coefficients, twice */
    int64_t first_kept, n_kept; /* of a band: the term and the number of the coefficients in the
                                   second half of `row` */
    edges view;
} builder;

/* Counts the entries of each total, or else files them; `starts` moves on as they are filed. */
static void visit_entries(builder *b, bool counting) {
    const chain *self = b->chain;
    for (int i = 0; i < self->n_states; i++) {
        for (int64_t e = row_start(self, i), end = row_start(self, i + 1); e < end; e++) {
            int j = column_of(self, i, e), total = b->way == FORWARD ? j : i;
            double value = self->values[e];
            if (b->with_jump ? !is_above_jump(self, i, j, value) : value == 0)
                continue;
            if (counting) {
                b->starts[total + 2]++;
                continue;
            }
            /* A sum gets the jump's share anyway; a maximum is not changed by it. */
            if (b->with_jump && b->form == PROBABILITIES)
                value -= self->jump_from[i] * self->jump_to[j];
            int64_t slot = b->starts[total + 1]++;
            b->sources[slot] = b->way == FORWARD ? i : j;
            b->values[slot] = value;
        }
    }
}

static void put_terms(builder *b, int64_t first_term, int64_t end_term) {
    int64_t count = (end_term - first_term) * b->width;
    if (b->form == WIDE_NUMBERS) {
        double *exponents = b->row + count;
        for (int64_t k = 0; k < count; k++) {
            int exponent;
            b->row[k] = frexp(b->row[k], &exponent);
            exponents[k] = b->row[k] == 0 ? -INFINITY : (double)exponent;
        }
        put(b->chain, exponents, count, b->form, b->view.exponents, first_term * b->width);
    }
    put(b->chain, b->row, count, b->form, b->view.coefficients, first_term * b->width);
}

/* Whether a block's coefficients are those of the last one that was kept, or else keeps them. As
 * in is_above_jump, normalising rows leaves differences in the last place. */
static bool repeats(builder *b, int64_t first_term) {
    int64_t count = (b->n_terms - first_term) * b->width;
    double *kept = b->row + (b->chain->n_states + b->width) * (int64_t)b->width;
    bool same = count == b->n_kept;
    for (int64_t k = 0; same && k < count; k++)
        same = fabs(b->row[k] - kept[k]) <= 8 * DBL_EPSILON * kept[k];
    if (!same) {
        memcpy(kept, b->row, count * sizeof(double));
        b->n_kept = count;
        b->first_kept = first_term;
    }
    return same;
}

/* Gives each source of each block a term. Counts the terms, and unless `counting` fills them. */
static void form_terms(builder *b, bool counting) {
    int64_t n = b->chain->n_states, width = b->width;
    memset(b->term_of_source, -1, (n + width) * sizeof(int64_t));
    b->n_terms = 0;
    for (int64_t block = 0; block < b->n_blocks; block++) {
        int64_t first_term = b->n_terms;
        for (int64_t lane = 0, state = block * width; lane < width && state < n; lane++, state++) {
            for (int64_t e = b->starts[state]; e < b->starts[state + 1]; e++) {
                int64_t source = b->sources[e] - (b->diagonal ? lane : 0),
                        *term = b->term_of_source + source + width;
                bool is_new = *term < first_term;
                if (is_new)
                    *term = b->n_terms++;
                if (counting)
                    continue;
                double *coefficients = b->row + (*term - first_term) * width;
                if (is_new)
                    memset(coefficients, 0, width * sizeof(double));
                coefficients[lane] = b->values[e];
                b->view.sources[*term] = (int)source;
            }
        }
        if (!counting) {
            if (!b->for_band || !repeats(b, first_term))
                put_terms(b, first_term, b->n_terms);
            if (b->for_band)
                b->view.repeats_from[block] = first_term - b->first_kept;
            b->view.block_starts[block] = first_term;
            b->view.block_starts[block + 1] = b->n_terms;
        }
    }
}

static void put_jump(builder *b, const double *jump, void *out) {
    memset(b->row, 0, b->n_blocks * b->width * sizeof(double));
    memcpy(b->row, jump, b->chain->n_states * sizeof(double));
    put(b->chain, b->row, b->n_blocks * b->width, b->form, out, 0);
}

static void lay_out_builder(arena *memory, void *owner) {
    builder *b = owner;
    size_t n = b->chain->n_states, entries = b->with_jump ? b->chain->n_cells : b->chain->n_entries;
    b->starts = arena_take(memory, n + 2, sizeof(int64_t));
    b->sources = arena_take(memory, entries, sizeof(int));
    b->values = arena_take(memory, entries, sizeof(double));
    b->term_of_source = arena_take(memory, n + b->width, sizeof(int64_t));
    b->row = arena_take(memory, 2 * (n + b->width) * b->width, sizeof(double));
}

static void lay_out_edges(arena *memory, void *owner) {
    builder *b = owner;
    size_t bytes = b->width * elmark_real_bytes(b->chain->precision);
    arena_take(memory, 1, sizeof(edges));
    b->view.block_starts = arena_take(memory, b->n_blocks + 1, sizeof(int64_t));
    b->view.repeats_from = arena_take(memory, b->for_band ? b->n_blocks : 0, sizeof(int64_t));
    b->view.sources = arena_take(memory, b->n_terms, sizeof(int));
    b->view.coefficients = arena_take(memory, b->n_terms, bytes);
    if (b->form == WIDE_NUMBERS)
        b->view.exponents = arena_take(memory, b->n_terms, bytes);
    if (b->with_jump) {
        b->view.collect = arena_take(memory, b->n_blocks, bytes);
        b->view.spread = arena_take(memory, b->n_blocks, bytes);
    }
}

static edges *build_edges(const chain *self, direction way, number_form form,
                          edge_blocking blocking) {
    bool diagonal = blocking == BY_DIAGONALS || blocking == BY_LONG_DIAGONALS;
    int width = (diagonal ? self->vector_width : 1) * (blocking >= BY_SOURCES ? BAND_ROWS : 1);
    builder b = {self,
                 way,
                 form,
                 width,
                 diagonal,
                 .for_band = blocking >= BY_SOURCES && form != WIDE_NUMBERS,
                 .with_jump = self->jump_from && form != WIDE_NUMBERS,
                 .n_blocks = ceil_div(self->n_states, width)};
    void *working_memory = arena_allocate_lasting(lay_out_builder, &b);
    if (!working_memory)
        return NULL;
    memset(b.starts, 0, (self->n_states + (size_t)2) * sizeof(int64_t));
    visit_entries(&b, true);
    for (int i = 0; i <= self->n_states; i++)
        b.starts[i + 1] += b.starts[i];
    visit_entries(&b, false);
    form_terms(&b, true);
    edges *view = arena_allocate_lasting(lay_out_edges, &b);
    if (view) {
        form_terms(&b, false);
        if (b.with_jump) {
            put_jump(&b, self->jump_from, way == FORWARD ? b.view.collect : b.view.spread);
            put_jump(&b, self->jump_to, way == FORWARD ? b.view.spread : b.view.collect);
        }
        *view = b.view;
    }
    elmark_release(working_memory);
    return view;
}

const edges *elmark_chain_edges(const chain *self, direction way, number_form form,
                                edge_blocking blocking) {
    const _Atomic(void *) *slot = &self->edge_views[way][form][blocking];
    const edges *view = *slot;
    if (view)
        return view;
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    view = publish(slot, build_edges(self, way, form, blocking));
    fpmode_restore(mode);
    return view;
}
