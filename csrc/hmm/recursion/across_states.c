#define ACROSS_PIECES 0
#include "hmm/recursion/passes.h"

#include "hmm/recursion/both_ends.h"

static int write_log_likelihoods(walker *w, real *out) {
    for (int64_t first = 0; first < w->steps; first += w->tile_length) {
        tile t = tile_at(w, first, 0);
        TRY(elmark_poll());
        enter_tile(w, &t);
        panel logs = emitter_panel(w, panel_for(w, NULL, 0));
        bool valid =
            w->emissions->kernels->log_likelihoods(w->emissions, &w->block, logs, w->scratch);
        TRY(w->failure);
        if (!valid)
            return ELMARK_INVALID;
        write_frames(w, logs, w->chain->n_emitters, out);
    }
    return ELMARK_OK;
}

static int log_likelihoods(const job *work, void *out) {
    piece whole = {.end = work->frames.rows}, *pieces[] = {&whole};
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    walker w;
    int status = walker_init(&w, work, &(walk_request){pieces, .n_pieces = 1}, whole.end);
    if (status == ELMARK_OK)
        status = write_log_likelihoods(&w, out);
    walker_free(&w);
    fpmode_restore(mode);
    return status;
}

const walk_kernels VARIANT(elmark_walk_across_states) = {LANES,
                                                         WIDTH,
                                                         walk,
                                                         walk_bytes,
                                                         .walk_from_both_ends = walk_from_both_ends,
                                                         .log_likelihoods = log_likelihoods};
