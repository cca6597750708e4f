/* What is made of a smoothed tile: posteriors, the path of their maxima, and statistics. */
#ifndef ELMARK_RECURSION_POSTERIORS_H
#define ELMARK_RECURSION_POSTERIORS_H

#include "hmm/recursion/lattice_counts.h"
#include "hmm/recursion/padding.h"
#include "hmm/recursion/tiles.h"
#include "hmm/recursion/transition_counts.h"
#include "hmm/recursion/workspace.h"

static void clear_unowned(const workspace *w, panel p, ptrdiff_t rows) {
    real from[PANEL_LANES], to[PANEL_LANES];
    int all_from = 0, all_to = w->block.steps;
    for (int lane = 0; lane < PANEL_LANES; lane++) {
        from[lane] = (real)w->owned_from[lane];
        to[lane] = (real)w->owned_to[lane];
        all_from = (int)max64(all_from, w->owned_from[lane]);
        all_to = (int)min64(all_to, w->owned_to[lane]);
    }
    for (int s = 0; s < w->block.steps; s++) {
        if (s >= all_from && s < all_to)
            continue;
        EACH_HALF(at) {
            vec step = v_set((real)s);
            vbits owned = (vbits)(step >= v_load(from + at)) & (vbits)(step < v_load(to + at));
            for (ptrdiff_t i = 0; i < rows; i++) {
                real *value = panel_row(p, s, i) + at;
                v_store(value, (vec)((vbits)v_load(value) & owned));
            }
        }
    }
}

/* Multiplies each frame by the weight of its sequence. */
static void weigh_frames(const workspace *w, panel p) {
    panel weights = {w->shift_panel, PANEL_LANES}; /* idle in the backward pass */
    for (int lane = 0; lane < PANEL_LANES; lane++) {
        for (int s = 0; s < w->block.steps;) {
            segment part = segment_at(w->job, w->block.first[lane] + s, w->block.steps - s);
            for (int end = s + part.count; s < end; s++)
                panel_row(weights, s, 0)[lane] = (real)w->job->weights[part.sequence];
        }
    }
    for (int s = 0; s < w->block.steps; s++) {
        for (real *row = panel_row(p, s, 0), *end = row + w->n * PANEL_LANES; row < end;
             row += PANEL_LANES)
            EACH_HALF(at)
        v_store(row + at, v_load(row + at) * v_load(panel_row(weights, s, 0) + at));
    }
}

static bool owns_all(const workspace *w) {
    for (int lane = 0; lane < PANEL_LANES; lane++)
        if (w->owned_to[lane] - w->owned_from[lane] < w->block.steps)
            return false;
    return true;
}

static void write_maxima(const workspace *w, panel posteriors) {
    for (int s = 0; s < w->block.steps; s++) {
        real best[PANEL_LANES];
        EACH_HALF(at) {
            vec highest = v_load(panel_row(posteriors, s, 0) + at), index = v_zero();
            for (int i = 1; i < w->chain->n_emitters; i++) {
                vec value = v_load(panel_row(posteriors, s, i) + at);
                index = v_select(v_less(highest, value), v_set((real)i), index);
                highest = v_max(highest, value);
            }
            v_store(best + at, index);
        }
        for (int lane = 0; lane < PANEL_LANES; lane++)
            if (s >= w->owned_from[lane] && s < w->owned_to[lane])
                w->job->path[row_of(w, w->block.first[lane] + s)] = (int64_t)best[lane];
    }
}

/* Across states, a message of many states is a row of the posteriors as it stands. */
static bool writes_messages(const workspace *w) {
    return !ELMARK_SMALL && !ACROSS_CHUNKS && w->job->posteriors && w->n >= 3 * WIDTH &&
           !w->chain->emitter_of_state && !w->job->weights && !is_padded(w->job);
}

static void write_messages(const workspace *w, const tile *t) {
    int s, end;
    for (owned_steps(w, t, 0, &s, &end); s < end; s++)
        write_values(w, w->results + s * w->stride, w->n, w->job->posteriors,
                     row_of(w, w->origin[0] + t->first + s) * w->n);
}

static void use_posteriors(workspace *w, const tile *t) {
    const job *work = w->job;
    double *statistics = w->request.statistics;
    bool counts_in_panels = statistics && work->count_transitions && !counts_in_lattice(w);
    if (statistics && work->count_transitions && !counts_in_panels)
        count_in_lattice(w, t, statistics + w->n);
    if (writes_messages(w)) {
        write_messages(w, t);
        if (!work->gradient && !work->path && !counts_in_panels &&
            !(statistics && work->count_emissions))
            return;
    }
    panel of_states = to_panel(w, t, w->results, 0);
    if (statistics && !owns_all(w)) /* outputs skip those frames too */
        clear_unowned(w, of_states, w->n);
    if (work->weights)
        weigh_frames(w, of_states);
    panel posteriors = work->by_state ? of_states : by_emitter(w, of_states);
    panel weights = emits_by_state(w) ? of_states : posteriors;
    if (work->posteriors && !writes_messages(w))
        (is_padded(work) ? scatter_frames : write_frames)(
            w, posteriors, work->by_state ? w->n : w->chain->n_emitters, work->posteriors);
    if (work->gradient)
        write_frames(w,
                     w->emissions->kernels->gradient(w->emissions, &w->block, weights, w->scratch),
                     w->emissions->n_features, work->gradient);
    if (work->path)
        write_maxima(w, posteriors);
    if (counts_in_panels) {
        panel ratios = to_panel(w, t, t->predicted, 1);
        if (!owns_all(w))
            clear_unowned(w, ratios, w->n);
        if (work->weights)
            weigh_frames(w, ratios);
        count_transitions(w, t, to_panel(w, t, t->filtered, 2), ratios, of_states,
                          statistics + w->n);
    }
    if (statistics && work->count_emissions)
        w->emissions->kernels->accumulate(w->emissions, &w->block, weights,
                                          statistics + chain_statistics(w->chain), w->scratch);
}

#endif
