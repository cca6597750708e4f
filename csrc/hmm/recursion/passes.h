/* A whole recursion: both passes, over windows that fit the lattice. Earlier windows are
 * recomputed from checkpoints (Grice, Hughey and Speck 1997). */
#ifndef ELMARK_RECURSION_PASSES_H
#define ELMARK_RECURSION_PASSES_H

#include <string.h>

#include "hmm/recursion/backtrace.h"
#include "hmm/recursion/forward.h"
#include "hmm/recursion/layout.h"
#include "hmm/recursion/posteriors.h"
#include "hmm/recursion/smooth.h"
#include "hmm/recursion/tiles.h"
#include "hmm/recursion/varying.h"
#include "hmm/recursion/workspace.h"
#include "hmm/recursion/workspace_memory.h"
#include "runtime/fpmode.h"
#include "runtime/pool.h"
#include "runtime/status.h"

static int64_t n_windows(const workspace *w) { return ceil_div(w->steps, w->window); }

/* The first window is the short one, since all but the last are computed twice. */
static int64_t window_start(const workspace *w, int64_t k) {
    return max64(w->steps - (n_windows(w) - k) * w->window, 0);
}

static tile tile_in_window(const workspace *w, int64_t k, int64_t offset) {
    tile t = tile_at(w, window_start(w, k) + offset, offset);
    t.length = (int)min64(t.length, window_start(w, k + 1) - t.first);
    return t;
}

static int64_t tiles_in_window(const workspace *w, int64_t k) {
    return ceil_div(window_start(w, k + 1) - window_start(w, k), w->tile_length);
}

/* The last window needs no checkpoint. */
static void save_checkpoint(workspace *w, int64_t k) {
    if (k >= n_windows(w) - 1)
        return;
    memcpy(w->checkpoints + 2 * k * w->stride, w->message, 2 * w->stride * sizeof(real));
    w->checkpoint_scales[k] = w->scale;
}

/* Returns whether window k has one, and so is to be computed again. */
static bool restore_checkpoint(workspace *w, int64_t k) {
    if (k >= n_windows(w) - 1)
        return false;
    memcpy(w->message, w->checkpoints + 2 * k * w->stride, 2 * w->stride * sizeof(real));
    w->scale = w->checkpoint_scales[k];
    return true;
}

static int forward_window(workspace *w, int64_t k) {
    for (int64_t index = 0, count = tiles_in_window(w, k); index < count; index++) {
        tile t = tile_in_window(w, k, index * w->tile_length);
        TRY(forward_tile(w, &t));
    }
    return ELMARK_OK;
}

static int smooth(workspace *w, tile *t) {
    smooth_tile(w, t);
    TRY(w->failure);
    if (owns_any(w))
        use_posteriors(w, t);
    return ELMARK_OK;
}

static int enter_backward_tile(workspace *w, tile *t) {
    if (*extended_flag(w, t))
        make_extended(w, t);
    TRY(w->failure);
    TRY(elmark_poll());
    enter_tile(w, t);
    return load_steps(w, t, BACKWARD);
}

static int backward_window(workspace *w, int64_t k) {
    for (int64_t index = tiles_in_window(w, k) - 1; index >= 0; index--) {
        tile t = tile_in_window(w, k, index * w->tile_length);
        TRY(enter_backward_tile(w, &t));
        TRY(w->backward == SMOOTH ? OPTIONAL_PASS(w, smooth)(w, &t) : backtrace_tile(w, &t));
    }
    return w->failure;
}

static int run_forward(workspace *w) {
    for (int64_t k = 0; k < n_windows(w); k++) {
        save_checkpoint(w, k);
        TRY(forward_window(w, k));
    }
    for (int lane = 0; lane < LANES; lane++)
        w->chunks[lane]->log_prob = w->scale.log_prob[lane];
    return ELMARK_OK;
}

static int run_backward(workspace *w) {
    for (int64_t k = n_windows(w) - 1; w->backward && k >= 0; k--) {
        if (restore_checkpoint(w, k))
            TRY(forward_window(w, k));
        TRY(backward_window(w, k));
    }
    return ELMARK_OK;
}

/* A lane runs on real frames for all steps, so it may have to start early to end within them. */
static void place_lane(workspace *w, int lane, int64_t frame) {
    w->origin[lane] = min64(frame, w->job->frames.rows - w->steps);
    w->cursor[lane] = sequence_of(w->job, w->origin[lane]);
}

/* Needs workspace_free even if it fails. */
static int start_recursion(workspace *w, const job *work, const recursion_request *request) {
    int64_t steps = 0;
    for (int k = 0; k < request->n_chunks; k++)
        steps = max64(steps, span_of(request->chunks[k], request->backward));
    TRY(workspace_init(w, work, request, steps));
    for (int lane = 0; lane < LANES; lane++) {
        const chunk *p = request->chunks[lane < request->n_chunks ? lane : 0];
        place_lane(w, lane, p->begin - burn_in_of(p));
    }
    return ELMARK_OK;
}

static int run_recursion(const job *work, const recursion_request *request) {
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    workspace w;
    int status = start_recursion(&w, work, request);
    if (status == ELMARK_OK)
        status = run_forward(&w);
    if (status == ELMARK_OK)
        status = run_backward(&w);
    workspace_free(&w);
    fpmode_restore(mode);
    return status;
}

#endif
