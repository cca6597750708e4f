/* Transitions that depend on inputs. Step s of a tile leads from its frame to the next, so the next
 * frame's input governs it. Where a sequence ends nothing depends on the step, and any will do.
 * Where a stretch of a stream ends the input is yet to come: the step is then the identity, and
 * the stream makes up for it. */
#include "hmm/inputs.h"

static int64_t first_input(const walker *w, int64_t frame) {
    return frame + (w->job->way == FORWARD);
}

static bool lacks_last_input(const walker *w) {
    return w->job->seams.next_prediction && w->job->inputs.rows == w->job->frames.rows;
}

/* The slow way, for runs with a value that names no table. That is allowed where it is not read. */
static bool sift_symbols(const walker *w, int lane, int64_t first, int count, int *symbols) {
    int n_tables = w->chain->n_inputs;
    for (int s = 0; s < count; s++) {
        if (w->starts[s + 1] >> lane & 1)
            symbols[s] = 0;
        else if ((unsigned)elmark_matrix_indices(&w->job->inputs, first + s, 1, n_tables,
                                                 symbols + s) >= (unsigned)n_tables)
            return false;
    }
    return true;
}

static bool load_symbols(walker *w, const tile *t) {
    const elmark_matrix *inputs = &w->job->inputs;
    int n_tables = w->chain->n_inputs;
    for (int lane = 0; lane < LANES; lane++) {
        int *symbols = w->symbols + lane * w->tile_length;
        int64_t first = first_input(w, w->origin[lane] + t->first);
        int count = (int)min64(t->length, inputs->rows - first);
        symbols[t->length - 1] = lacks_last_input(w) ? n_tables : 0;
        int highest = elmark_matrix_indices(inputs, first, count, n_tables, symbols);
        if ((highest < 0 || highest == n_tables) && !sift_symbols(w, lane, first, count, symbols))
            return false;
    }
    return true;
}

/* Whether a step of the block leads to a frame of the same sequence. */
static bool continues(const walker *w, const tile *t, int panel_lane, int step) {
    return !(w->starts[run_start(w, t, panel_lane) + step + 1] >> panel_lane % LANES & 1);
}

/* Row 0 is 1, for the intercepts. */
static panel covariate_panel(const walker *w) {
    return (panel){w->covariates, (1 + w->chain->n_inputs) * PANEL_LANES};
}

static bool load_covariates(walker *w, const tile *t) {
    const elmark_matrix *inputs = &w->job->inputs;
    ptrdiff_t columns = inputs->columns, steps = w->block.steps;
    panel out = covariate_panel(w);
    lane_runs runs = {.stride = columns, .columns = columns};
    for (int lane = 0; lane < PANEL_LANES; lane++) {
        real *run = runs.lanes[lane] = w->input_buffer + lane * steps * columns;
        int64_t first = first_input(w, w->block.first[lane]),
                count = min64(steps, inputs->rows - first);
        const real *rows =
            elmark_matrix_rows(inputs, first, count, w->chain->input_origin, PRECISION, run);
        memmove(run, rows, count * columns * sizeof(real));
        for (int s = 0; s < steps; s++)
            if (s >= count || !continues(w, t, lane, s))
                memset(run + s * columns, 0, columns * sizeof(real));
    }
    panel_gather((panel){panel_row(out, 0, 1), out.stride}, &runs, (int)steps);
    vec limit = v_set((real)largest_covariate(PRECISION)), invalid = v_zero();
    for (ptrdiff_t s = 0; s < steps; s++) {
        fill(panel_row(out, s, 0), PANEL_LANES, 1);
        for (ptrdiff_t at = 0; at < columns * PANEL_LANES; at += WIDTH)
            invalid = v_select(v_less(limit, v_abs(v_load(panel_row(out, s, 1) + at))), v_set(NAN),
                               invalid + 0 * v_load(panel_row(out, s, 1) + at));
    }
    return v_sum(invalid) == 0;
}

/* Logits less their highest, for the steps from one state. */
static void relative_logits(const walker *w, const real *coefficients, const real *covariates,
                            real *logits) {
    ptrdiff_t terms = 1 + w->chain->n_inputs;
    vec highest[TILE_VECTORS];
    EACH_HALF(at) highest[at / WIDTH] = v_set(-INFINITY);
    for (ptrdiff_t j = 0; j < w->n; j++) {
        vec logit[TILE_VECTORS] = {0};
        tile_accumulate(SUM_PRODUCT, 1, TILE_VECTORS, terms,
                        (left_operand){coefficients + j * terms, 0, 1},
                        (right_operand){covariates, PANEL_LANES}, logit);
        tile_store(1, TILE_VECTORS, logit, logits + j * PANEL_LANES, 0);
        EACH_HALF(at) highest[at / WIDTH] = v_max(highest[at / WIDTH], logit[at / WIDTH]);
    }
    for (real *logit = logits; logit < logits + w->n * PANEL_LANES; logit += PANEL_LANES)
        EACH_HALF(at) v_store(logit + at, v_load(logit + at) - highest[at / WIDTH]);
}

/* A panel of N x N rows, the matrix of each frame. */
static panel matrix_panel(const walker *w, number_form form) {
    return (panel){w->matrix_panels[form], w->n * w->n * PANEL_LANES};
}

/* One step's matrices: the probabilities, and the logarithms if `with_logs`. */
static void softmax_step(const walker *w, const real *coefficients, int s, bool with_logs) {
    ptrdiff_t n = w->n, row = n * PANEL_LANES;
    real *probabilities = panel_row(matrix_panel(w, PROBABILITIES), s, 0),
         *logs = panel_row(matrix_panel(w, LOGARITHMS), s, 0);
    for (ptrdiff_t i = 0; i < n; i++)
        relative_logits(w, coefficients + i * n * (1 + w->chain->n_inputs),
                        panel_row(covariate_panel(w), s, 0), probabilities + i * row);
    if (with_logs)
        memcpy(logs, probabilities, n * row * sizeof(real));
    panel_exp(probabilities, n * n);
    for (ptrdiff_t first = 0; first < n * row; first += row) {
        EACH_HALF(at) {
            vec total = v_zero();
            for (ptrdiff_t k = first + at; k < first + row; k += PANEL_LANES)
                total += v_load(probabilities + k);
            vec factor = 1 / total, log_total = with_logs ? v_log_normal(total) : v_zero();
            for (ptrdiff_t k = first + at; w->ring == SUM_PRODUCT && k < first + row;
                 k += PANEL_LANES)
                v_store(probabilities + k, v_load(probabilities + k) * factor);
            for (ptrdiff_t k = first + at; with_logs && k < first + row; k += PANEL_LANES)
                v_store(logs + k, v_load(logs + k) - log_total);
        }
    }
}

/* Turns a panel of matrices into N messages per step. */
static void publish_matrices(walker *w, const tile *t, number_form form) {
    real *matrices = w->matrices[form], zero = form == LOGARITHMS ? -INFINITY : 0;
    ptrdiff_t step = w->n * w->size;
    for (ptrdiff_t i = 0; !ACROSS_PIECES && i < w->n; i++) {
        for (int s = 0; s < t->length; s++)
            row_store(matrices + s * step + i * w->size, w->rows - 1, 0, v_set(zero));
        lane_runs runs = runs_in(w, t, matrices + i * w->size, step, w->n);
        panel rows = matrix_panel(w, form);
        panel_scatter(&runs, (panel){panel_row(rows, 0, i * w->n), rows.stride}, w->block.steps);
    }
    for (int lane = 0; lacks_last_input(w) && lane < LANES; lane++)
        for (ptrdiff_t k = 0;
             w->origin[lane] + t->first + t->length == w->job->frames.rows && k < w->n * w->n; k++)
            matrices[(t->length - 1) * step + k / w->n * w->size + k % w->n * LANES + lane] =
                k / w->n == k % w->n ? form != LOGARITHMS : zero;
}

/* With few states the lanes' tables are gathered like logistic matrices, for steps in registers. */
INLINE void gather_tables(int few, walker *w, const tile *t) {
    ptrdiff_t cells = few * few, length = w->tile_length;
    const int *symbols = w->symbols;
    const real *packed = w->packed_tables;
    real *matrices = w->matrices[w->ring == MAX_PLUS ? LOGARITHMS : PROBABILITIES];
    for (int s = 0, end = few ? t->length : 0; s < end; s++) {
        const real *tables[PANEL_LANES];
        UNROLL for (int lane = 0; lane < PANEL_LANES; lane++) tables[lane] =
            packed + symbols[lane * length + s] * cells;
        interleave(matrices + s * cells * PANEL_LANES, tables, 0, cells);
    }
}

/* Prepares the tile's steps; a wide tile needs logarithms too. Gives ELMARK_INVALID for a bad
 * input. */
static int load_steps(walker *w, const tile *t) {
    if (w->chain->kind == ELMARK_FIXED)
        return ELMARK_OK;
    bool with_logs = t->wide || w->ring == MAX_PLUS;
    if (w->chain->kind == ELMARK_TABLES) {
        if (t->wide &&
            !(w->log_tables = elmark_chain_dense(w->chain, opposite(w->job->way), LOGARITHMS)))
            return ELMARK_NO_MEMORY;
        if (!load_symbols(w, t))
            return ELMARK_INVALID;
        if (ACROSS_PIECES && !t->wide)
            WITH_FEW(few_states(&w->ahead), gather_tables, w, t);
        return ELMARK_OK;
    }
    if (!load_covariates(w, t))
        return ELMARK_INVALID;
    for (int s = 0; s < w->block.steps; s++)
        softmax_step(w, w->ahead.matrix, s, with_logs);
    if (w->ring == SUM_PRODUCT)
        publish_matrices(w, t, PROBABILITIES);
    if (with_logs)
        publish_matrices(w, t, LOGARITHMS);
    return ELMARK_OK;
}

/* The table of a lane's step, in a view of all tables. */
INLINE const real *table_at(const walker *w, const real *tables, int s, int lane) {
    return tables + w->symbols[lane * w->tile_length + s] * w->n * w->ahead.stride;
}

/* A message of the log probabilities of step s from one state, in a wide tile. */
static const real *log_steps_from(walker *w, int s, ptrdiff_t state) {
    if (w->chain->kind == ELMARK_LOGISTIC)
        return w->matrices[LOGARITHMS] + (s * w->n + state) * w->size;
    const real *rows[PANEL_LANES];
    for (int lane = 0; lane < LANES; lane++)
        rows[lane] = table_at(w, w->log_tables, s, lane) + state * w->ahead.stride;
    if (!ACROSS_PIECES)
        return rows[0];
    interleave(w->by_lane, rows, 0, w->n);
    return w->by_lane;
}

/* One entry of the same; under logistic transitions, in a maximising walk too. */
INLINE real log_step(const walker *w, int s, int lane, ptrdiff_t from, ptrdiff_t to) {
    if (w->chain->kind == ELMARK_LOGISTIC)
        return w->matrices[LOGARITHMS][(s * w->n + from) * w->size + to * LANES + lane];
    return table_at(w, w->log_tables, s, lane)[from * w->ahead.stride + to];
}

/* A state's value in each lane, to be combined with a row of a message. */
INLINE vec of_state(const real *message, ptrdiff_t state, int v) {
    return ACROSS_PIECES ? row_load(message, state, v) : v_set(message[state]);
}

INLINE void multiply_matrices(semiring ring, ptrdiff_t n, const real *matrices, const real *in,
                              real *out) {
    ptrdiff_t rows = rows_for(n);
    EACH_ROW(r, rows) {
        EACH_VECTOR(v) {
            vec total = v_set(semiring_zero(ring));
            EACH_ROW(i, n)
            total = semiring_step(ring, of_state(in, i, v),
                                  row_load(matrices + i * rows * ROW, r, v), total);
            row_store(out, r, v, total);
        }
    }
}

INLINE void multiply_matrices_back(ptrdiff_t n, const real *matrices, const real *in, real *out) {
    ptrdiff_t rows = rows_for(n);
    if (!ACROSS_PIECES)
        row_store(out, rows - 1, 0, v_zero());
    EACH_ROW(i, n) {
        EACH_VECTOR(v) {
            vec total = v_zero();
            EACH_ROW(r, rows)
            total = v_fma(row_load(matrices + i * rows * ROW, r, v), row_load(in, r, v), total);
            if (ACROSS_PIECES)
                row_store(out, i, v, total);
            else
                out[i] = v_sum(total);
        }
    }
}

/* The lanes have different tables, so each takes its step with its states across a vector. */
INLINE void multiply_tables(semiring ring, walker *w, const real *tables, int s, const real *in,
                            real *out) {
    ptrdiff_t n = w->n, stride = w->ahead.stride, vectors = ceil_div(n, WIDTH);
    const real *matrices[PANEL_LANES], *results[PANEL_LANES];
    UNROLL for (int lane = 0; lane < LANES; lane++) {
        matrices[lane] = table_at(w, tables, s, lane);
        results[lane] = w->by_lane + lane * stride;
    }
    real *to = ACROSS_PIECES ? w->by_lane : out;
    for (ptrdiff_t row = 0, count; row < vectors; row += count) {
        count = block_size(vectors - row, MAX_BLOCK);
#define LANES_OF(size)                                                              \
    for (int lane = 0; lane < LANES; lane++)                                        \
    states_block(ring, size, (right_operand){matrices[lane] + row * WIDTH, stride}, \
                 (left_operand){in + lane, 0, LANES}, n, false, to + lane * stride + row * WIDTH)
        WITH_BLOCK_SIZE(count, MAX_BLOCK, LANES_OF);
    }
    if (ACROSS_PIECES)
        interleave(out, results, 0, n);
}

INLINE void multiply_by_frame(semiring ring, direction way, ptrdiff_t n, const walker *w, int s,
                              const real *in, real *out) {
    const real *matrices =
        w->matrices[ring == MAX_PLUS ? LOGARITHMS : PROBABILITIES] + s * n * rows_for(n) * ROW;
    if (way == FORWARD)
        multiply_matrices(ring, n, matrices, in, out);
    else
        multiply_matrices_back(n, matrices, in, out);
}

static __attribute__((noinline)) void multiply_varying(walker *w, direction way, int s,
                                                       const real *in, real *out) {
    const real *tables = way == FORWARD ? w->ahead.matrix : w->back.matrix;
    if (w->chain->kind == ELMARK_TABLES && w->ring == MAX_PLUS)
        multiply_tables(MAX_PLUS, w, tables, s, in, out);
    else if (w->chain->kind == ELMARK_TABLES)
        multiply_tables(SUM_PRODUCT, w, tables, s, in, out);
    else if (w->ring == MAX_PLUS)
        multiply_by_frame(MAX_PLUS, FORWARD, w->n, w, s, in, out);
    else
        multiply_by_frame(SUM_PRODUCT, way, w->n, w, s, in, out);
}

/* Step s of the tile, in the forward or the backward pass; `step` is that pass's transition. */
INLINE void take_step(semiring ring, int few, direction way, walker *w, const transition *step,
                      int s, const real *in, real *out) {
    if (ACROSS_PIECES && few && step->varies)
        multiply_by_frame(ring, way, few, w, s, in, out);
    else if (!few && step->varies)
        multiply_varying(w, way, s, in, out);
    else
        multiply(ring, few, step, in, out);
}
