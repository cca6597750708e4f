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

/* The first window is the short one, since all but the last are computed twice. */
static int64_t window_start(const workspace *w, int64_t k) {
    return max64(w->steps - (ceil_div(w->steps, w->window) - k) * w->window, 0);
}

static tile tile_in_window(const workspace *w, int64_t k, int64_t offset) {
    tile t = tile_at(w, window_start(w, k) + offset, offset);
    t.length = (int)min64(t.length, window_start(w, k + 1) - t.first);
    return t;
}

static int forward_window(workspace *w, int64_t k) {
    int64_t length = window_start(w, k + 1) - window_start(w, k);
    for (int64_t offset = 0; offset < length; offset += w->tile_length) {
        tile t = tile_in_window(w, k, offset);
        TRY(forward_tile(w, &t));
        if (w->backward)
            w->tile_is_extended[offset / w->tile_length] = t.extended;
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

static int backward_window(workspace *w, int64_t k) {
    int64_t length = window_start(w, k + 1) - window_start(w, k);
    for (int64_t index = (length - 1) / w->tile_length; index >= 0; index--) {
        tile t = tile_in_window(w, k, index * w->tile_length);
        if (w->tile_is_extended[index])
            make_extended(w, &t);
        TRY(w->failure);
        TRY(elmark_poll());
        enter_tile(w, &t);
        TRY(load_steps(w, &t, BACKWARD));
        TRY(w->backward == SMOOTH ? OPTIONAL_PASS(w, smooth)(w, &t) : backtrace_tile(w, &t));
    }
    return w->failure;
}

static int run_forward(workspace *w) {
    int64_t last = (w->steps - 1) / w->window;

    for (int64_t k = 0; k <= last; k++) {
        if (k < last) {
            memcpy(w->checkpoints + 2 * k * w->stride, w->message, 2 * w->stride * sizeof(real));
            w->checkpoint_scales[k] = w->scale;
        }
        TRY(forward_window(w, k));
    }
    for (int lane = 0; lane < LANES; lane++)
        w->chunks[lane]->log_prob = w->scale.log_prob[lane];
    return ELMARK_OK;
}

static int run_backward(workspace *w) {
    for (int64_t last = (w->steps - 1) / w->window, k = last; w->backward && k >= 0; k--) {
        if (k < last) {
            memcpy(w->message, w->checkpoints + 2 * k * w->stride, 2 * w->stride * sizeof(real));
            w->scale = w->checkpoint_scales[k];
            TRY(forward_window(w, k));
        }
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
