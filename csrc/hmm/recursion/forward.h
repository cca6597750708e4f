/* The forward pass over one tile, scaled or in extended range, and its outputs. */
#ifndef ELMARK_RECURSION_FORWARD_H
#define ELMARK_RECURSION_FORWARD_H

#include <string.h>

#include "hmm/recursion/boundaries.h"
#include "hmm/recursion/extended_range.h"
#include "hmm/recursion/layout.h"
#include "hmm/recursion/likelihoods.h"
#include "hmm/recursion/scaled.h"
#include "hmm/recursion/tiles.h"
#include "hmm/recursion/varying.h"
#include "hmm/recursion/workspace.h"
#include "hmm/recursion/workspace_memory.h"
#include "runtime/pool.h"
#include "runtime/status.h"

static void normalise_panel(panel p, ptrdiff_t rows, int steps) {
    for (int s = 0; s < steps; s++) {
        vec total[TILE_VECTORS];
        sum_rows(panel_row(p, s, 0), rows, total);
        divide_rows(panel_row(p, s, 0), rows, total);
    }
}

/* c is the ratio of two successive totals, of which the first is 1 where a lane was opened. */
static void write_log_c(workspace *w, const tile *t) {
    for (int lane = 0, from, to; lane < LANES; lane++) {
        owned_steps(w, t, lane, &from, &to);
        int64_t first = w->origin[lane] + t->first;
        const real *log_totals = w->log_totals + lane, *shifts = w->shifts + lane;
        real previous = from > 0 ? log_totals[(from - 1) * LANES] : w->scale.last_log_total[lane];
        for (int s = from; s < to; s++) {
            if (w->marks[s] >> lane & 1 && is_opened(w, t, s, lane))
                previous = 0;
            real log_c = previous - log_totals[s * LANES] - shifts[s * LANES];
            write_values(w, &log_c, 1, w->job->log_c, first + s);
            previous = log_totals[s * LANES];
        }
        w->scale.last_log_total[lane] = log_totals[(t->length - 1) * LANES];
    }
}

static void take_logs(const workspace *w, panel from, panel to) {
    int steps = w->block.steps, batch = from.stride == w->n * PANEL_LANES ? steps : 1;
    for (int s = 0; s < steps; s += batch)
        panel_log(panel_row(from, s, 0), batch * w->n, panel_row(to, s, 0));
}

static void write_log_alpha(workspace *w, const tile *t) {
    panel filtered = to_panel(w, t, t->filtered, 0);
    panel logs = t->extended ? to_panel(w, t, w->results, 1) : panel_for(w, w->results, 1);
    panel log_totals = {ACROSS_CHUNKS ? w->log_totals : w->shift_panel, PANEL_LANES};
    int steps = w->block.steps;
    for (int s = 0; s < steps; s++) {
        vec total[TILE_VECTORS];
        sum_rows(panel_row(filtered, s, 0), w->n, total);
        tile_store(1, TILE_VECTORS, total, panel_row(log_totals, s, 0), 0);
    }
    panel_log(log_totals.data, steps, log_totals.data);
    if (!t->extended)
        take_logs(w, filtered, logs);
    for (int s = 0; s < steps; s++) {
        const real *log_total = panel_row(log_totals, s, 0);
        for (real *row = panel_row(logs, s, 0), *end = row + w->n * PANEL_LANES; row < end;
             row += PANEL_LANES)
            EACH_HALF(at) v_store(row + at, v_load(row + at) - v_load(log_total + at));
    }
    write_frames(w, logs, w->n, w->job->log_filtered);
    if (!ACROSS_CHUNKS) {
        lane_runs runs = runs_in(w, t, w->log_totals, 1, 1);
        panel_scatter(&runs, log_totals, w->block.steps);
    }
    write_log_c(w, t);
}

static void write_forward_outputs(workspace *w, const tile *t) {
    const job *work = w->job;
    if (work->filtered) {
        panel filtered = by_emitter(w, to_panel(w, t, t->filtered, 0));
        normalise_panel(filtered, w->chain->n_emitters, w->block.steps);
        write_frames(w, filtered, w->chain->n_emitters, work->filtered);
    }
    if (work->log_predicted) {
        panel predicted = to_panel(w, t, w->results, 0);
        if (!t->extended)
            take_logs(w, predicted, predicted);
        write_frames(w, predicted, w->n, work->log_predicted);
    }
    if (work->log_filtered && work->maximise)
        write_frames(w, to_panel(w, t, t->filtered, 0), w->n, work->log_filtered);
    else if (work->log_filtered)
        write_log_alpha(w, t);
}

static int sweep_maxima(workspace *w, tile *t) {
    TRY(load_steps(w, t, FORWARD));
    if (!load_likelihoods(w, t, LOGARITHMS))
        return ELMARK_INVALID;
    sweep_max(w, t);
    return ELMARK_OK;
}

static bool is_scaled(const workspace *w) { return !w->scale.extended && !w->job->always_extended; }

/* Starts the tile again, from the scale that it had `before`. */
static int sweep_in_extended_range(workspace *w, tile *t, const scale_state *before) {
    w->scale = *before;
    memset(w->recent_log_scale, 0, sizeof w->recent_log_scale);
    if (!w->scale.extended)
        extend(w->rows, w->message, (any_message){w->message, w->message_exponents});
    w->scale.extended = true;
    if (!make_extended(w, t))
        return ELMARK_NO_MEMORY;
    TRY(load_steps(w, t, FORWARD));
    if (!load_likelihoods(w, t, LOGARITHMS))
        return ELMARK_INVALID;
    sweep_extended(w, t);
    return ELMARK_OK;
}

static int sweep_sums(workspace *w, tile *t) {
    scale_state before = w->scale;
    if (is_scaled(w)) {
        TRY(load_steps(w, t, FORWARD));
        if (!load_likelihoods(w, t, PROBABILITIES))
            return ELMARK_INVALID;
        if (sweep_scaled(w, t))
            return ELMARK_OK;
    }
    return sweep_in_extended_range(w, t, &before);
}

/* `status` is that of the sweep. */
static int leave_forward_tile(workspace *w, const tile *t, int status) {
    TRY(w->failure);
    TRY(status);
    for (int lane = 0; lane < LANES; lane++)
        set_log_scale(w, lane, w->scale.log_scale[lane] + w->recent_log_scale[lane]);
    if (w->backward)
        *extended_flag(w, t) = t->extended;
    if (w->request.n_chunks > 0 && has_forward_outputs(w->job))
        OPTIONAL_PASS(w, write_forward_outputs)(w, t);
    return ELMARK_OK;
}

static int forward_tile(workspace *w, tile *t) {
    TRY(elmark_poll());
    enter_tile(w, t);
    int status = w->ring == MAX_PLUS ? sweep_maxima(w, t) : OPTIONAL_PASS(w, sweep_sums)(w, t);
    return leave_forward_tile(w, t, status);
}

#endif
