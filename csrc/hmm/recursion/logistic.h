/* Multinomial logistic transitions, with logits linear in covariates: a matrix for each frame of
 * a tile. */
#ifndef ELMARK_RECURSION_LOGISTIC_H
#define ELMARK_RECURSION_LOGISTIC_H

#include <string.h>

#include "hmm/chain/inputs.h"
#include "hmm/chain/softmax.h"
#include "hmm/recursion/layout.h"
#include "hmm/recursion/tiles.h"
#include "hmm/recursion/workspace.h"

/* Whether a step of the block leads to a frame of the same sequence. */
static bool continues(const workspace *w, const tile *t, int panel_lane, int step) {
    return !(w->starts[run_start(w, t, panel_lane) + step + 1] >> panel_lane % LANES & 1);
}

/* Row 0 is 1, for the intercepts. */
static panel covariate_panel(const workspace *w) {
    return (panel){w->covariates, (1 + w->chain->n_inputs) * PANEL_LANES};
}

static bool load_covariates(workspace *w, const tile *t) {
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
        if (rows != run)
            memcpy(run, rows, count * columns * sizeof(real));
        for (int s = w->any_starts ? 0 : (int)count; s < steps; s++)
            if (s >= count || !continues(w, t, lane, s))
                memset(run + s * columns, 0, columns * sizeof(real));
    }
    panel_gather((panel){panel_row(out, 0, 1), out.stride}, &runs, (int)steps);
    vec largest = v_zero(), sum = v_zero();
    for (ptrdiff_t s = 0; s < steps; s++) {
        vec step_sum = v_zero();
        fill(panel_row(out, s, 0), PANEL_LANES, 1);
        for (ptrdiff_t at = 0; at < columns * PANEL_LANES; at += WIDTH) {
            vec size = v_abs(v_load(panel_row(out, s, 1) + at));
            largest = v_max(largest, size);
            step_sum += size;
        }
        sum += step_sum;
    }
    return !isnan(v_sum(sum)) && v_across_max(largest)[0] <= (real)largest_covariate(PRECISION);
}

/* A panel of N x N rows, the matrix of each frame. */
static panel matrix_panel(const workspace *w, number_form form) {
    return (panel){w->matrix_panels[form], w->n * w->n * PANEL_LANES};
}

INLINE void logit_block(int count, const workspace *w, int s, ptrdiff_t cell, real *logits) {
    ptrdiff_t terms = 1 + w->chain->n_inputs;
    vec sums[TILE_ROWS * TILE_VECTORS];
    tile_clear(SUM_PRODUCT, count, TILE_VECTORS, sums);
    tile_accumulate(SUM_PRODUCT, count, TILE_VECTORS, terms,
                    (left_operand){w->ahead.matrix + cell * terms, terms, 1},
                    (right_operand){panel_row(covariate_panel(w), s, 0), PANEL_LANES}, sums);
    tile_store(count, TILE_VECTORS, sums, logits + cell * PANEL_LANES, PANEL_LANES);
}

/* The logits of `count` steps, each less the highest from its state. */
static void relative_logits(const workspace *w, int first, int count, number_form form) {
    enum { CELLS = 4 };
    panel out = matrix_panel(w, form);
    ptrdiff_t cells = w->n * w->n;
    for (int s = first; s < first + count; s++) {
        ptrdiff_t cell = 0;
        for (; cell + CELLS <= cells; cell += CELLS)
            logit_block(CELLS, w, s, cell, panel_row(out, s, 0));
        for (; cell < cells; cell++) /* a square leaves at most one */
            logit_block(1, w, s, cell, panel_row(out, s, 0));
    }
    panel_subtract_highest(panel_row(out, first, 0), count * w->n, w->n, NULL);
}

/* Turns relative logits into whichever of probabilities, logarithms and totals the recursion needs.
 */
static void normalise_logits(const workspace *w, int first, int count, bool with_logs) {
    VARIANT(elmark_softmax)
        .normalise(&(softmax_request){
            .groups = count * w->n,
            .size = w->n,
            .logits = panel_row(matrix_panel(w, with_logs ? LOGARITHMS : PROBABILITIES), first, 0),
            .exponentials = panel_row(matrix_panel(w, PROBABILITIES), first, 0),
            .totals = w->log_row_totals + first * w->n * PANEL_LANES,
            .probabilities = w->ring == SUM_PRODUCT,
            .log_totals = with_logs,
            .logs = with_logs && !defers_totals(w),
        });
}

/* No step follows the last frame of a sequence. */
static void drop_last_totals(const workspace *w, const tile *t) {
    for (int lane = 0; w->any_starts && lane < PANEL_LANES; lane++)
        for (int s = 0; s < w->block.steps; s++)
            for (ptrdiff_t i = 0; !continues(w, t, lane, s) && i < w->n; i++)
                w->log_row_totals[(s * w->n + i) * PANEL_LANES + lane] = 0;
}

/* Turns a panel of matrices into N messages per step. */
static void publish_matrices(workspace *w, const tile *t, number_form form) {
    real *matrices = w->matrices[form], zero = form == LOGARITHMS ? -INFINITY : 0;
    ptrdiff_t step = w->n * w->size;
    for (ptrdiff_t i = 0; !ACROSS_CHUNKS && i < w->n; i++) {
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

/* The forward pass needs every row's total, but a backtrace with deferred totals needs none. */
static void load_logistic_steps(workspace *w, const tile *t, direction pass) {
    bool with_logs = t->extended || w->ring == MAX_PLUS;
    /* A few steps at a time, so that they stay in the first cache between the stages. */
    int batch = (int)ceil_div(64, w->n * w->n);
    for (int s = 0; s < w->block.steps; s += batch) {
        int count = (int)min64(batch, w->block.steps - s);
        relative_logits(w, s, count, with_logs ? LOGARITHMS : PROBABILITIES);
        if (pass == FORWARD || !defers_totals(w))
            normalise_logits(w, s, count, with_logs);
    }
    if (pass == FORWARD && defers_totals(w))
        drop_last_totals(w, t);
    if (w->ring == SUM_PRODUCT)
        publish_matrices(w, t, PROBABILITIES);
    if (with_logs)
        publish_matrices(w, t, LOGARITHMS);
}

#endif
