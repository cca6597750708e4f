/* The expected counts of transitions, for each kind. Ratios are zero where a step does not count.
 */
#ifndef ELMARK_RECURSION_TRANSITION_COUNTS_H
#define ELMARK_RECURSION_TRANSITION_COUNTS_H

#include <string.h>

#include "hmm/recursion/layout.h"
#include "hmm/recursion/logistic.h"
#include "hmm/recursion/tiles.h"
#include "hmm/recursion/workspace.h"

static void count_sparse(const workspace *w, panel filtered, panel ratios, double *counts) {
    const chain *model = w->chain;
    for (ptrdiff_t i = 0; i < w->n; i++) {
        for (int64_t e = model->row_starts[i]; e < model->row_starts[i + 1]; e++) {
            vec sums[TILE_VECTORS] = {0};
            for (int s = 0; s < w->block.steps; s++)
                EACH_HALF(at)
            sums[at / WIDTH] =
                v_fma(v_load(panel_row(filtered, s, i) + at),
                      v_load(panel_row(ratios, s, model->columns[e]) + at), sums[at / WIDTH]);
            counts[e] += v_sum(sums[0] + sums[1]) * model->values[e];
        }
    }
}

static void count_dense(const workspace *w, panel filtered, panel ratios, int steps,
                        ptrdiff_t table, double *counts) {
    int n = w->chain->n_states;
    ptrdiff_t first = table * n * n;
    panel_dots(&(dot_products){filtered, ratios, n, n, steps, .factors = w->chain->values + first},
               counts + first);
}

/* For few tables of few states, masking the other tables' frames costs less than regrouping. */
enum { MASKED_CELLS = 100 };

static void count_masked(const workspace *w, const tile *t, panel filtered, panel ratios,
                         double *counts) {
    int steps = w->block.steps;
    panel masked = {w->count_panels, panel_stride(2 * w->n)};
    for (int lane = 0; lane < PANEL_LANES; lane++) {
        const int *symbols = w->symbols + lane % LANES * w->tile_length + run_start(w, t, lane);
        for (int s = 0; s < steps; s++)
            panel_row(masked, s, w->n)[lane] = (real)symbols[s];
    }
    for (int k = 0; k < w->chain->n_inputs; k++) {
        for (int s = 0; s < steps; s++) {
            EACH_HALF(at) {
                vmask is_used = v_equal(v_load(panel_row(masked, s, w->n) + at), v_set((real)k));
                for (ptrdiff_t i = 0, n = w->n; i < n; i++)
                    v_store(panel_row(masked, s, i) + at,
                            v_select(is_used, v_load(panel_row(ratios, s, i) + at), v_zero()));
            }
        }
        count_dense(w, filtered, masked, steps, k, counts);
    }
}

/* Regroups the block's frames by their input, so that each table's counts are a product again. */
static void count_tables(workspace *w, const tile *t, panel filtered, panel ratios,
                         double *counts) {
    int steps = w->block.steps, n_frames = steps * PANEL_LANES, n_used = 0;
    ptrdiff_t n = w->n;
    /* A frame is its filtered values and then its ratios; after the last comes one of zeros. */
    lane_runs runs[2] = {{.stride = 2 * n, .columns = n}, {.stride = 2 * n, .columns = n}};
    int *latest = w->frame_lists, *earlier = latest + w->chain->n_inputs,
        *used = earlier + n_frames;
    for (int lane = 0; lane < PANEL_LANES; lane++) {
        runs[1].lanes[lane] = (runs[0].lanes[lane] = w->by_frame + lane * steps * 2 * n) + n;
        const int *symbols = w->symbols + lane % LANES * w->tile_length + run_start(w, t, lane);
        for (int s = 0; s < steps; s++) {
            used[n_used] = symbols[s];
            n_used += latest[symbols[s]] < 0;
            earlier[lane * steps + s] = latest[symbols[s]];
            latest[symbols[s]] = lane * steps + s;
        }
    }
    panel_scatter(&runs[0], filtered, steps);
    panel_scatter(&runs[1], ratios, steps);
    memset(w->by_frame + n_frames * 2 * n, 0, 2 * n * sizeof(real));

    panel grouped = {w->count_panels, panel_stride(2 * n)};
    for (int k = 0; k < n_used; k++) {
        int filled = 0;
        for (int *frame = latest + used[k]; *frame >= 0; filled++) {
            const real *frames[PANEL_LANES];
            for (int lane = 0; lane < PANEL_LANES; lane++) {
                frames[lane] = w->by_frame + (*frame < 0 ? n_frames : *frame) * 2 * n;
                *frame = *frame < 0 ? -1 : earlier[*frame];
            }
            interleave(panel_row(grouped, filled, 0), frames, 0, 2 * n);
        }
        count_dense(w, grouped, (panel){panel_row(grouped, 0, n), grouped.stride}, filled, used[k],
                    counts);
    }
}

/* The products of pairs of covariates, in the order of a lower triangle; zero where no step counts.
 */
static void multiply_covariates(const workspace *w, const tile *t, panel pairs) {
    for (int s = 0; s < w->block.steps; s++) {
        real counts[PANEL_LANES], *pair = panel_row(pairs, s, 0);
        for (int lane = 0; lane < PANEL_LANES; lane++)
            counts[lane] =
                s >= w->owned_from[lane] && s < w->owned_to[lane] && continues(w, t, lane, s);
        for (int k = 0; k <= w->chain->n_inputs; k++)
            for (int l = 0; l <= k; l++, pair += PANEL_LANES)
                EACH_HALF(at)
        v_store(pair + at, v_load(counts + at) * v_load(panel_row(covariate_panel(w), s, k) + at) *
                               v_load(panel_row(covariate_panel(w), s, l) + at));
    }
}

static void count_logistic(workspace *w, const tile *t, panel filtered, panel ratios,
                           panel posteriors, double *counts) {
    int n = w->chain->n_states, steps = w->block.steps, terms = 1 + w->chain->n_inputs,
        n_pairs = (int)covariate_pairs(w->chain);
    ptrdiff_t stride = panel_stride(2 * n + n_pairs);
    panel taken = {w->count_panels, stride}, expected = {panel_row(taken, 0, n), stride},
          pairs = {panel_row(taken, 0, 2 * n), stride};
    multiply_covariates(w, t, pairs);
    for (ptrdiff_t i = 0; i < n; i++) {
        for (int s = 0; s < steps; s++) {
            for (ptrdiff_t j = 0; j < n; j++) {
                EACH_HALF(at) {
                    vec probability =
                        v_load(panel_row(matrix_panel(w, PROBABILITIES), s, i * n + j) + at);
                    v_store(panel_row(taken, s, j) + at,
                            v_load(panel_row(filtered, s, i) + at) *
                                (probability * v_load(panel_row(ratios, s, j) + at)));
                    v_store(panel_row(expected, s, j) + at,
                            v_load(panel_row(posteriors, s, i) + at) * probability);
                }
            }
        }
        panel_dots(&(dot_products){taken, covariate_panel(w), n, terms, .steps = steps},
                   counts + i * n * terms);
        panel_dots(&(dot_products){expected, pairs, n, n_pairs, .steps = steps},
                   counts + w->chain->n_entries + i * n * n_pairs);
    }
}

static void count_transitions(workspace *w, const tile *t, panel filtered, panel ratios,
                              panel posteriors, double *counts) {
    /* Only fixed transitions are counted in reverse, where each step leads the other way. */
    panel from = w->job->way == FORWARD ? filtered : ratios,
          to = w->job->way == FORWARD ? ratios : filtered;
    if (w->chain->kind == ELMARK_LOGISTIC)
        count_logistic(w, t, filtered, ratios, posteriors, counts);
    else if (w->chain->kind == ELMARK_TABLES && w->chain->n_entries <= MASKED_CELLS)
        count_masked(w, t, filtered, ratios, counts);
    else if (w->chain->kind == ELMARK_TABLES)
        count_tables(w, t, filtered, ratios, counts);
    else if (w->chain->columns)
        count_sparse(w, from, to, counts);
    else
        count_dense(w, from, to, w->block.steps, 0, counts);
}

/* Adds to the count of a single transition, at step s of one lane. */
static void count_one(const workspace *w, int s, int lane, int from, int to, double count) {
    const chain *model = w->chain;
    double *counts = w->request.statistics + w->n;
    int64_t entry = w->job->way == FORWARD ? elmark_chain_entry(model, from, to)
                                           : elmark_chain_entry(model, to, from);
    if (model->kind != ELMARK_LOGISTIC) {
        counts[entry + (model->kind == ELMARK_TABLES
                            ? w->symbols[lane * w->tile_length + s] * w->n * w->n
                            : 0)] += count;
        return;
    }
    /* Across states, the first run of the block that holds the step. */
    int steps = w->block.steps, panel_lane = ACROSS_CHUNKS ? lane : s / steps;
    int step = (int)(w->origin[lane] + w->tile_first + s - w->block.first[panel_lane]);
    for (int k = 0; k <= model->n_inputs; k++)
        counts[entry * (1 + model->n_inputs) + k] +=
            count * panel_row(covariate_panel(w), step, k)[panel_lane];
}

#endif
