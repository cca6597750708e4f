/* Lays a chain's matrix out as lists of terms for the kernels. */
#include "hmm/chain/views.h"

typedef struct {
    const chain *chain;
    direction way;
    number_form form;
    int width;
    bool diagonal, for_band, with_jump, from_logs;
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
            b->values[slot] = b->from_logs ? self->log_values[e] : value;
        }
    }
}

/* frexp of exp(logarithm), with no underflow above half of the lowest number of the precision. */
static double split_exponential(const chain *self, double logarithm, double *exponent) {
    double lowest = self->precision == ELMARK_FLOAT64 ? -DBL_MAX / 2 : -FLT_MAX / 2;
    *exponent = ceil(logarithm * M_LOG2E);
    /* Where the logarithm has no fractional digits left, the remainder is rounding noise. */
    return *exponent < lowest ? 0 : exp(fmax(-1, fmin(fma(-*exponent, M_LN2, logarithm), 0.5)));
}

static void put_terms(builder *b, int64_t first_term, int64_t end_term) {
    int64_t count = (end_term - first_term) * b->width;
    if (b->form == EXTENDED_RANGE) {
        double *exponents = b->row + count;
        for (int64_t k = 0; k < count; k++) {
            if (b->from_logs) {
                b->row[k] = split_exponential(b->chain, b->row[k], exponents + k);
            } else {
                int exponent;
                b->row[k] = frexp(b->row[k], &exponent);
                exponents[k] = exponent;
            }
            exponents[k] = b->row[k] == 0 ? -INFINITY : exponents[k];
        }
        put(b->chain, exponents, count, b->form, b->view.exponents, first_term * b->width);
    }
    put(b->chain, b->row, count, b->from_logs ? PROBABILITIES : b->form, b->view.coefficients,
        first_term * b->width);
}

/* Whether a block's coefficients are those of the last one that was kept, or else keeps them. As
 * in is_above_jump, normalising rows leaves differences in the last place. */
static bool repeats(builder *b, int64_t first_term) {
    int64_t count = (b->n_terms - first_term) * b->width;
    double *kept = b->row + (b->chain->n_states + b->width) * (int64_t)b->width;
    bool same = count == b->n_kept;
    for (int64_t k = 0; same && k < count; k++)
        same = b->row[k] == kept[k] || fabs(b->row[k] - kept[k]) <= 8 * DBL_EPSILON * kept[k];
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
                    fill_doubles(coefficients, width, b->from_logs ? -INFINITY : 0);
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
    if (b->form == EXTENDED_RANGE)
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
                 .for_band = blocking >= BY_SOURCES && form != EXTENDED_RANGE,
                 .with_jump = self->jump_from && form != EXTENDED_RANGE,
                 .from_logs = reads_logs(self, form),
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
