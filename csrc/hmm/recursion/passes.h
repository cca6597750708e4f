/* A whole walk: both passes, over windows that fit the lattice. Included once per layout, with
 * ACROSS_PIECES defined as 1 or 0. */
#include "runtime/fpmode.h"
#include "runtime/status.h"

/* Each part builds on those before it. */
#include "hmm/recursion/layout.h"
#include "hmm/recursion/transition.h"
#include "hmm/recursion/few_states.h"
#include "hmm/recursion/workspace.h"
#include "hmm/recursion/workspace_memory.h"
#include "hmm/recursion/tiles.h"
#include "hmm/recursion/likelihoods.h"
#include "hmm/recursion/varying.h"
#include "hmm/recursion/transition_counts.h"
#include "hmm/recursion/boundaries.h"
#include "hmm/recursion/scaled.h"
#include "hmm/recursion/extended_range.h"
#include "hmm/recursion/predecessors.h"
#include "hmm/recursion/forward.h"
#include "hmm/recursion/smooth.h"
#include "hmm/recursion/posteriors.h"
#include "hmm/recursion/backtrace.h"

/* The first window is the short one, since all but the last are computed twice. */
static int64_t window_start(const walker *w, int64_t k) {
    return max64(w->steps - (ceil_div(w->steps, w->window) - k) * w->window, 0);
}

static tile tile_in_window(const walker *w, int64_t k, int64_t offset) {
    tile t = tile_at(w, window_start(w, k) + offset, offset);
    t.length = (int)min64(t.length, window_start(w, k + 1) - t.first);
    return t;
}

static int forward_window(walker *w, int64_t k) {
    int64_t length = window_start(w, k + 1) - window_start(w, k);
    for (int64_t offset = 0; offset < length; offset += w->tile_length) {
        tile t = tile_in_window(w, k, offset);
        TRY(forward_tile(w, &t));
        if (w->backward)
            w->tile_is_wide[offset / w->tile_length] = t.wide;
    }
    return ELMARK_OK;
}

static int backward_window(walker *w, int64_t k) {
    int64_t length = window_start(w, k + 1) - window_start(w, k);
    for (int64_t index = (length - 1) / w->tile_length; index >= 0; index--) {
        tile t = tile_in_window(w, k, index * w->tile_length);
        if (w->tile_is_wide[index])
            make_wide(w, &t);
        TRY(w->failure);
        TRY(elmark_poll());
        enter_tile(w, &t);
        TRY(load_steps(w, &t, BACKWARD));
        if (w->backward == SMOOTH) {
            smooth_tile(w, &t);
            TRY(w->failure);
            if (owns_any(w))
                use_posteriors(w, &t);
        } else {
            TRY(trace_tile(w, &t));
        }
    }
    return w->failure;
}

static int run_forward(walker *w) {
    int64_t last = (w->steps - 1) / w->window;

    for (int64_t k = 0; k <= last; k++) {
        if (k < last) {
            memcpy(w->checkpoints + 2 * k * w->stride, w->message, 2 * w->stride * sizeof(real));
            w->checkpoint_ledgers[k] = w->ledger;
        }
        TRY(forward_window(w, k));
    }
    for (int lane = 0; lane < LANES; lane++)
        w->pieces[lane]->log_prob = w->ledger.log_prob[lane];
    return ELMARK_OK;
}

static int run_backward(walker *w) {
    for (int64_t last = (w->steps - 1) / w->window, k = last; w->backward && k >= 0; k--) {
        if (k < last) {
            memcpy(w->message, w->checkpoints + 2 * k * w->stride, 2 * w->stride * sizeof(real));
            w->ledger = w->checkpoint_ledgers[k];
            TRY(forward_window(w, k));
        }
        TRY(backward_window(w, k));
    }
    return ELMARK_OK;
}

/* A lane runs on real frames for all steps, so it may have to start early to end within them. */
static void place_lane(walker *w, int lane, int64_t frame) {
    w->origin[lane] = min64(frame, w->job->frames.rows - w->steps);
    w->cursor[lane] = sequence_of(w->job, w->origin[lane]);
}

/* Needs walker_free even if it fails. */
static int start_walk(walker *w, const job *work, const walk_request *request) {
    int64_t steps = 0;
    for (int k = 0; k < request->n_pieces; k++)
        steps = max64(steps, span_of(request->pieces[k], request->backward));
    TRY(walker_init(w, work, request, steps));
    for (int lane = 0; lane < LANES; lane++) {
        const piece *p = request->pieces[lane < request->n_pieces ? lane : 0];
        place_lane(w, lane, p->begin - lead_of(p));
    }
    return ELMARK_OK;
}

static int walk(const job *work, const walk_request *request) {
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    walker w;
    int status = start_walk(&w, work, request);
    if (status == ELMARK_OK)
        status = run_forward(&w);
    if (status == ELMARK_OK)
        status = run_backward(&w);
    walker_free(&w);
    fpmode_restore(mode);
    return status;
}
