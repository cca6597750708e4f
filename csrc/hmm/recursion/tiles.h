/* A tile's frames: where sequences and chunks change, and the conversions between messages, panels
 * and the caller's arrays. Across chunks, a tile of messages is a panel as it stands. */
#ifndef ELMARK_RECURSION_TILES_H
#define ELMARK_RECURSION_TILES_H

#include <string.h>

#include "hmm/recursion/layout.h"
#include "hmm/recursion/workspace.h"

static void mark(workspace *w, uint32_t *masks, const tile *t, int lane, int64_t frame) {
    int64_t s = frame - w->origin[lane] - t->first;
    if (s >= 0 && s <= t->length) {
        masks[s] |= UINT32_C(1) << lane;
        w->marks[s] |= UINT32_C(1) << lane;
        w->lowest_mark = (int)min64(w->lowest_mark, s);
        w->highest_mark = (int)max64(w->highest_mark, s);
    }
}

static void mark_lane(workspace *w, const tile *t, int lane) {
    const int64_t *offsets = w->job->offsets;
    int64_t first = w->origin[lane] + t->first, k = w->cursor[lane];
    while (k > 0 && offsets[k] > first)
        k--;
    for (; k <= w->job->n_sequences && offsets[k] <= first + t->length; k++) {
        mark(w, w->starts, t, lane, offsets[k]);
        w->any_starts |= offsets[k] >= first;
    }
    w->cursor[lane] = max64(k - 1, 0);
    mark(w, w->boundaries, t, lane, w->chunks[lane]->begin);
    mark(w, w->boundaries, t, lane, w->chunks[lane]->end);
}

/* Across states, the tile's frames are dealt to the lanes of a panel in equal runs, of which the
 * last ones overlap. This is the step of the tile at which a lane's run starts. */
static int run_start(const workspace *w, const tile *t, int lane) {
    return ACROSS_CHUNKS ? 0
                         : (int)min64((int64_t)lane * w->block.steps, t->length - w->block.steps);
}

static void enter_tile(workspace *w, const tile *t) {
    memset(w->starts, 0, (t->length + 1) * sizeof(uint32_t));
    memset(w->marks, 0, (t->length + 1) * sizeof(uint32_t));
    memset(w->boundaries, 0, (t->length + 1) * sizeof(uint32_t));
    w->any_starts = false;
    w->lowest_mark = t->length, w->highest_mark = 0;
    for (int lane = 0; lane < LANES; lane++)
        mark_lane(w, t, lane);

    int steps = w->block.steps = (int)ceil_div(t->length, PANEL_LANES / LANES);
    w->tile_first = t->first;
    w->block.matrix = &w->job->frames;
    w->block.failure = &w->failure;
    for (int lane = 0; lane < PANEL_LANES; lane++) {
        const chunk *p = w->chunks[lane % LANES];
        int64_t first = w->block.first[lane] =
            w->origin[lane % LANES] + t->first + run_start(w, t, lane);
        int64_t repeated = ACROSS_CHUNKS ? 0 : lane * steps - run_start(w, t, lane);
        w->owned_from[lane] = (int)clamp64(max64(p->begin - first, repeated), 0, steps);
        w->owned_to[lane] = (int)clamp64(p->end - first, w->owned_from[lane], steps);
    }
}

/* The first step after s that has a mark, or else the tile's end. */
INLINE int next_mark(const workspace *w, const tile *t, int s) {
    if (s >= w->highest_mark)
        return t->length;
    for (s = (int)max64(s + 1, w->lowest_mark); !w->marks[s];)
        s++;
    return s;
}

/* The last step up to s that has a mark, or else the tile's first. */
INLINE int previous_mark(const workspace *w, int s) {
    if (s < w->lowest_mark)
        return 0;
    for (s = (int)min64(s, w->highest_mark); !w->marks[s];)
        s--;
    return s;
}

static bool owns_any(const workspace *w) {
    for (int lane = 0; lane < PANEL_LANES; lane++)
        if (w->owned_from[lane] < w->owned_to[lane])
            return true;
    return false;
}

static lane_runs runs_in(const workspace *w, const tile *t, real *steps, ptrdiff_t stride,
                         ptrdiff_t columns) {
    lane_runs runs = {.stride = stride, .columns = columns};
    for (int lane = 0; lane < PANEL_LANES; lane++)
        runs.lanes[lane] = steps + run_start(w, t, lane) * stride;
    return runs;
}

/* The panel that stands for a tile of messages. */
static panel panel_for(const workspace *w, real *messages, int staging) {
    return (panel){ACROSS_CHUNKS ? messages : w->staging[staging], panel_stride(w->n)};
}

static panel to_panel(const workspace *w, const tile *t, real *messages, int staging) {
    panel result = panel_for(w, messages, staging);
    if (!ACROSS_CHUNKS) {
        lane_runs runs = runs_in(w, t, messages, w->stride, w->n);
        panel_gather(result, &runs, w->block.steps);
    }
    return result;
}

static panel emitter_panel(const workspace *w, panel of_states) {
    return w->chain->emitter_of_state ? (panel){w->emitters, panel_stride(w->chain->n_emitters)}
                                      : of_states;
}

/* Whether tied states have emissions of their own, and are tied only in labels and results. */
static bool emits_by_state(const workspace *w) {
    return w->emissions->n_emitters != w->chain->n_emitters;
}

/* Sums the probabilities of states that share an emitter. */
static panel by_emitter(const workspace *w, panel of_states) {
    panel result = emitter_panel(w, of_states);
    for (int s = 0; w->chain->emitter_of_state && s < w->block.steps; s++) {
        fill(panel_row(result, s, 0), (ptrdiff_t)w->chain->n_emitters * PANEL_LANES, 0);
        for (ptrdiff_t i = 0; i < w->n; i++) {
            real *sum = panel_row(result, s, w->chain->emitter_of_state[i]);
            EACH_HALF(at)
            v_store(sum + at, v_load(sum + at) + v_load(panel_row(of_states, s, i) + at));
        }
    }
    return result;
}

/* Whether outputs are floats, though the arithmetic is double. Viterbi's scores are no output. */
INLINE bool rounds_outputs(const workspace *w) {
    return ELMARK_BITS == 64 && w->job->hmm->output_precision == ELMARK_FLOAT32 &&
           w->ring == SUM_PRODUCT;
}

/* Stores values in one of the caller's arrays, from position `at` on. */
INLINE void write_values(const workspace *w, const real *values, ptrdiff_t count, void *out,
                         int64_t at) {
    if (!rounds_outputs(w)) {
        memcpy((real *)out + at, values, count * sizeof(real));
        return;
    }
    for (ptrdiff_t k = 0; k < count; k++)
        ((float *)out)[at + k] = (float)values[k];
}

/* Writes the frames that the chunks own to `out`, which has `columns` values per frame. */
static void write_frames(const workspace *w, panel from, ptrdiff_t columns, void *out) {
    bool reversed = w->job->way == BACKWARD, rounds = rounds_outputs(w), in_place[PANEL_LANES];
    int steps = w->block.steps;
    lane_runs runs = {.stride = reversed ? -columns : columns, .columns = columns};
    for (int lane = 0; lane < PANEL_LANES; lane++) {
        in_place[lane] = w->owned_from[lane] == 0 && w->owned_to[lane] == steps && !rounds;
        runs.lanes[lane] = in_place[lane]
                               ? (real *)out + row_of(w, w->block.first[lane]) * columns
                               : w->spill + (lane * steps + (reversed ? steps - 1 : 0)) * columns;
    }
    panel_scatter(&runs, from, steps);
    for (int lane = 0; lane < PANEL_LANES; lane++) {
        ptrdiff_t count = w->owned_to[lane] - w->owned_from[lane];
        ptrdiff_t lowest = (reversed ? w->owned_to[lane] - 1 : w->owned_from[lane]) * runs.stride;
        if (!in_place[lane] && count > 0)
            write_values(w, runs.lanes[lane] + lowest, count * columns, out,
                         row_of(w, w->block.first[lane]) * columns + lowest);
    }
}

/* The steps [*from, *to) of the tile that a lane of the recursion owns. */
static void owned_steps(const workspace *w, const tile *t, int lane, int *from, int *to) {
    int64_t first = w->origin[lane] + t->first;
    *from = (int)clamp64(w->chunks[lane]->begin - first, 0, t->length);
    *to = (int)clamp64(w->chunks[lane]->end - first, 0, t->length);
}

#endif
