/* The likelihoods of a tile's frames, each frame's relative to its highest. */
#ifndef ELMARK_RECURSION_LIKELIHOODS_H
#define ELMARK_RECURSION_LIKELIHOODS_H

#include <string.h>

#include "hmm/recursion/given_rows.h"
#include "hmm/recursion/layout.h"
#include "hmm/recursion/padding.h"
#include "hmm/recursion/tiles.h"
#include "hmm/recursion/workspace.h"

/* Adding -inf, and not storing it, leaves a NaN to be found. */
static void forbid_other_emitters(const workspace *w, panel logs) {
    const int *label_of = emits_by_state(w) ? w->chain->emitter_of_state : NULL;
    for (int s = 0; s < w->block.steps; s++) {
        real labels[PANEL_LANES];
        for (int lane = 0; lane < PANEL_LANES; lane++)
            labels[lane] = (real)w->job->labels[row_of(w, w->block.first[lane] + s)];
        EACH_HALF(at) {
            vec label = v_load(labels + at),
                penalty = v_select(v_less(label, v_zero()), v_zero(), v_set(-INFINITY));
            for (int i = 0; i < w->emissions->n_emitters; i++) {
                real *value = panel_row(logs, s, i) + at;
                vec own = v_set((real)(label_of ? label_of[i] : i));
                v_store(value, v_load(value) + v_select(v_equal(label, own), v_zero(), penalty));
            }
        }
    }
}

static bool emitter_likelihoods(workspace *w, number_form form, panel out) {
    const family_kernels *family = w->emissions->kernels;
    panel shifts = {w->shift_panel, PANEL_LANES};
    if (form == PROBABILITIES && family->likelihoods && !w->job->labels) {
        fill(w->shift_panel, (ptrdiff_t)w->block.steps * PANEL_LANES, 0);
        return family->likelihoods(w->emissions, &w->block, out, shifts, w->scratch);
    }
    elmark_matrix gathered;
    frame_block block = is_padded(w->job) ? gather_block(w, &gathered) : w->block;
    if (!family->log_likelihoods(w->emissions, &block, out, w->scratch))
        return false;
    if (w->job->labels)
        forbid_other_emitters(w, out);
    return panel_relative(out, w->emissions->n_emitters, w->block.steps, shifts,
                          form == PROBABILITIES);
}

/* A graph's end weights count as likelihoods of each sequence's last frame. */
static void apply_end_weights(workspace *w, const tile *t, number_form form) {
    for (int s = 0; s < t->length; s++) {
        EACH_LANE_IN(w->starts[s + (w->job->way == FORWARD)], lane) {
            real *value = w->likelihoods + s * w->stride + lane;
            for (ptrdiff_t i = 0; i < w->n; i++, value += LANES)
                *value = (real)(form == LOGARITHMS ? *value + w->chain->log_end[i]
                                                   : *value * w->chain->end[i]);
        }
    }
}

static bool load_through_panels(workspace *w, const tile *t, number_form form) {
    const int *emitter_of_state = emits_by_state(w) ? NULL : w->chain->emitter_of_state;
    panel states = panel_for(w, w->likelihoods, 0),
          emitters = emitter_of_state ? emitter_panel(w, states) : states;
    if (!emitter_likelihoods(w, form, emitters))
        return false;
    for (int s = 0; emitter_of_state && s < w->block.steps; s++)
        for (ptrdiff_t i = 0; i < w->n; i++)
            memcpy(panel_row(states, s, i), panel_row(emitters, s, emitter_of_state[i]),
                   PANEL_ROW_BYTES);
    for (int s = 0; defers_totals(w) && s < w->block.steps; s++) {
        const real *totals = w->log_row_totals + s * w->n * PANEL_LANES;
        for (real *value = panel_row(states, s, 0), *end = value + w->n * PANEL_LANES; value < end;
             value += WIDTH, totals += WIDTH)
            v_store(value, v_load(value) - v_load(totals));
    }
    if (!ACROSS_CHUNKS) {
        for (int s = 0; s < t->length; s++)
            row_store(w->likelihoods + s * w->stride, w->rows - 1, 0,
                      v_set(form == LOGARITHMS ? -INFINITY : 0));
        lane_runs messages = runs_in(w, t, w->likelihoods, w->stride, w->n),
                  shifts = runs_in(w, t, w->shifts, 1, 1);
        panel_scatter(&messages, states, w->block.steps);
        panel_scatter(&shifts, (panel){w->shift_panel, PANEL_LANES}, w->block.steps);
    }
    return true;
}

/* Fills w->likelihoods and w->shifts. Returns false if a frame fails validation. */
static bool load_likelihoods(workspace *w, const tile *t, number_form form) {
    if (!(reads_given_rows(w) ? load_given_rows(w, t, form) : load_through_panels(w, t, form)))
        return false;
    if (w->chain->end)
        apply_end_weights(w, t, form);
    return true;
}

#endif
