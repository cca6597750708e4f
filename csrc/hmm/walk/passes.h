/* A whole walk: both passes, over windows that fit the lattice. Included once per layout, with
 * ACROSS_PIECES defined as 1 or 0. */
#include "runtime/fpmode.h"
#include "runtime/status.h"

/* Each part builds on those before it. */
#include "hmm/walk/layout.h"
#include "hmm/walk/transition.h"
#include "hmm/walk/walker.h"
#include "hmm/walk/tiles.h"
#include "hmm/walk/likelihoods.h"
#include "hmm/walk/varying.h"
#include "hmm/walk/transition_counts.h"
#include "hmm/walk/boundaries.h"
#include "hmm/walk/narrow.h"
#include "hmm/walk/wide.h"
#include "hmm/walk/forward.h"
#include "hmm/walk/smooth.h"
#include "hmm/walk/posteriors.h"
#include "hmm/walk/trace.h"

static int forward_window(walker *w, int64_t first) {
    for (int64_t offset = 0; offset < w->window && first + offset < w->steps;
         offset += w->tile_length) {
        tile t = tile_at(w, first + offset, offset);
        TRY(forward_tile(w, &t));
        if (w->backward)
            w->tile_is_wide[offset / w->tile_length] = t.wide;
    }
    return ELMARK_OK;
}

static int backward_window(walker *w, int64_t first) {
    for (int64_t index = (min64(w->window, w->steps - first) - 1) / w->tile_length; index >= 0;
         index--) {
        tile t = tile_at(w, first + index * w->tile_length, index * w->tile_length);
        if (w->tile_is_wide[index])
            make_wide(w, &t);
        TRY(elmark_poll());
        enter_tile(w, &t);
        TRY(load_steps(w, &t));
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

static int run_passes(walker *w) {
    int64_t last = (w->steps - 1) / w->window;
    size_t checkpoint_bytes = 2 * w->stride * sizeof(real);
    for (int64_t k = 0; k <= last; k++) {
        if (k < last) {
            memcpy(w->checkpoints + 2 * k * w->stride, w->message, checkpoint_bytes);
            w->checkpoint_ledgers[k] = w->ledger;
        }
        TRY(forward_window(w, k * w->window));
    }
    for (int lane = 0; lane < LANES; lane++)
        w->pieces[lane]->log_prob = w->ledger.log_prob[lane];
    for (int64_t k = last; w->backward && k >= 0; k--) {
        if (k < last) {
            memcpy(w->message, w->checkpoints + 2 * k * w->stride, checkpoint_bytes);
            w->ledger = w->checkpoint_ledgers[k];
            TRY(forward_window(w, k * w->window));
        }
        TRY(backward_window(w, k * w->window));
    }
    return ELMARK_OK;
}

/* A lane runs on real frames for all steps, so it may have to start early to end within them. */
static void place_lane(walker *w, int lane, int64_t frame) {
    w->origin[lane] = min64(frame, w->job->frames.rows - w->steps);
    w->cursor[lane] = sequence_of(w->job, w->origin[lane]);
}

static int walk(const job *work, const walk_request *request) {
    int64_t steps = 0;
    for (int k = 0; k < request->n_pieces; k++)
        steps = max64(steps, span_of(request->pieces[k], request->backward));
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    walker w;
    int status = walker_init(&w, work, request, steps);
    for (int lane = 0; lane < LANES; lane++) {
        const piece *p = request->pieces[lane < request->n_pieces ? lane : 0];
        place_lane(&w, lane, p->begin - lead_of(p));
    }
    if (status == ELMARK_OK)
        status = run_passes(&w);
    walker_free(&w);
    fpmode_restore(mode);
    return status;
}
