#include "hmm/emissions/exponential.h"

#include "runtime/memory.h"
#include "runtime/status.h"

/* A state whose products are larger than this is sharp: their sum would be off by over 1e-11. */
#define LARGEST_PRODUCT 1e5
/* Stands for log(0), so that a term of zero can cancel it. */
#define LOG_OF_ZERO (-DBL_MAX / 4)

enum { BLOCK_ROWS = 4 };

typedef struct {
    int emitter, column;
    double parameters[MOST_PARAMETERS];
} sharp_state;

typedef struct {
    univariate common;
    const exponential_family *family;
    term_writer *write_terms;
    ptrdiff_t n_terms; /* S x D */
    real *natural;     /* E x S x D; zero where sharp */
    int64_t n_sharp;
    sharp_state *sharp;
} exponential;

static void lay_out(arena *memory, void *owner) {
    exponential *self = owner;
    size_t n = self->common.base.n_emitters;
    arena_take(memory, 1, sizeof *self);
    self->natural = arena_take(memory, n * self->n_terms, sizeof(real));
    self->sharp = arena_take(memory, n * self->common.base.n_features, sizeof(sharp_state));
}

static void set_state(exponential *self, const elmark_emissions *given, int emitter, int column) {
    sharp_state state = {emitter, column};
    double eta[MOST_SUMS];
    univariate_parameters(self->common.form, given, emitter, column, state.parameters);
    bool is_sharp = !(self->family->natural(state.parameters, eta) <= LARGEST_PRODUCT);
    for (int i = 0; i < self->common.form->n_sums; i++)
        is_sharp |= !(eta[i] == -INFINITY || fabs(eta[i]) < -LOG_OF_ZERO / 4);
    if (is_sharp)
        self->sharp[self->n_sharp++] = state;
    real *natural = self->natural + emitter * self->n_terms + column;
    for (ptrdiff_t i = 0; i < self->common.form->n_sums; i++)
        natural[i * given->n_features] = is_sharp ? 0 : fmax(eta[i], LOG_OF_ZERO);
}

int exponential_create(const exponential_family *family, term_writer *write_terms,
                       const elmark_emissions *given, emissions **out) {
    exponential draft = {.family = family,
                         .write_terms = write_terms,
                         .n_terms = (ptrdiff_t)family->form.n_sums * given->n_features};
    TRY(univariate_init(&draft.common, &family->form, given));
    REQUIRE(draft.n_terms <= ELMARK_MAX_FEATURES, "there are too many features");
    draft.common.base.operations = (given->n_emitters + 16) * draft.n_terms;
    draft.common.base.scratch_bytes_per_step += panel_stride(draft.n_terms) * sizeof(real);
    exponential *self = arena_allocate_lasting(lay_out, &draft);
    if (!self)
        return elmark_report(ELMARK_NO_MEMORY);
    *self = draft;
    for (int e = 0; e < given->n_emitters; e++)
        for (int k = 0; k < given->n_features; k++)
            set_state(self, given, e, k);
    *out = &self->common.base;
    return ELMARK_OK;
}

static panel terms_of(const exponential *self, const univariate_frames *frames, int steps) {
    panel terms = {frames->rest, panel_stride(self->n_terms)};
    self->write_terms(frames, steps, terms);
    return terms;
}

INLINE void multiply(int rows, const exponential *self, ptrdiff_t first, panel terms, int steps,
                     panel out) {
    left_operand natural = {self->natural + first * self->n_terms, self->n_terms, 1};
    for (int s = 0; s < steps; s++) {
        vec tile[BLOCK_ROWS * TILE_VECTORS];
        tile_clear(SUM_PRODUCT, rows, TILE_VECTORS, tile);
        tile_accumulate(SUM_PRODUCT, rows, TILE_VECTORS, natural.row_stride, natural,
                        (right_operand){panel_row(terms, s, 0), PANEL_LANES}, tile);
        UNROLL for (int i = 0; i < rows * TILE_VECTORS; i++) tile[i] =
            v_select(v_less(tile[i], v_set(LOG_OF_ZERO / 2)), v_set(-INFINITY), tile[i]);
        tile_store(rows, TILE_VECTORS, tile, panel_row(out, s, first), PANEL_LANES);
    }
}

static void add_sharp(const exponential *self, const sharp_state *state,
                      const univariate_frames *frames, int steps, panel out) {
    for (int s = 0; s < steps; s++) {
        const real *values = panel_row(frames->values, s, state->column);
        const real *seen = panel_row(frames->seen, s, state->column);
        for (int lane = 0; lane < PANEL_LANES; lane++)
            if (seen[lane])
                panel_row(out, s, state->emitter)[lane] +=
                    self->family->log_density(state->parameters, values[lane]);
    }
}

bool exponential_log_likelihoods(const emissions *base, const frame_block *block, panel out,
                                 void *scratch) {
    const exponential *self = (const exponential *)base;
    univariate_frames frames = univariate_read(&self->common, block, scratch);
    if (!frames.valid)
        return false;
    int steps = block->steps, e = 0;
    panel terms = terms_of(self, &frames, steps);
    for (; e + BLOCK_ROWS <= base->n_emitters; e += BLOCK_ROWS)
        multiply(BLOCK_ROWS, self, e, terms, steps, out);
    for (; e + 2 <= base->n_emitters; e += 2)
        multiply(2, self, e, terms, steps, out);
    if (e < base->n_emitters)
        multiply(1, self, e, terms, steps, out);
    for (int64_t i = 0; i < self->n_sharp; i++)
        add_sharp(self, self->sharp + i, &frames, steps, out);
    return true;
}

void exponential_accumulate(const emissions *base, const frame_block *block, panel weights,
                            double *statistics, void *scratch) {
    const exponential *self = (const exponential *)base;
    univariate_frames frames = univariate_read(&self->common, block, scratch);
    dot_products products = {weights, terms_of(self, &frames, block->steps), base->n_emitters,
                             (int)self->n_terms, block->steps};
    panel_dots(&products,
               univariate_weigh(&self->common, &frames, weights, block->steps, statistics));
}
