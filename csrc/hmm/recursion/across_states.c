/* The recursion of one chunk, with its states across the vector lanes. */
#define ACROSS_CHUNKS 0

#include "hmm/recursion/both_ends.h"
#include "hmm/recursion/burn_in.h"
#include "hmm/recursion/passes.h"
#include "hmm/recursion/team.h"

static int write_log_likelihoods(workspace *w, void *out) {
    for (int64_t first = 0; first < w->steps; first += w->tile_length) {
        tile t = tile_at(w, first, 0);
        TRY(elmark_poll());
        enter_tile(w, &t);
        panel states = panel_for(w, NULL, 0),
              logs = emits_by_state(w) ? states : emitter_panel(w, states);
        bool valid =
            w->emissions->kernels->log_likelihoods(w->emissions, &w->block, logs, w->scratch);
        TRY(w->failure);
        if (!valid)
            return ELMARK_INVALID;
        write_frames(w, logs, w->emissions->n_emitters, out);
    }
    return ELMARK_OK;
}

static int log_likelihoods(const job *work, void *out) {
    chunk whole = {.end = work->frames.rows}, *chunks[] = {&whole};
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    workspace w;
    int status = workspace_init(&w, work, &(recursion_request){chunks, .n_chunks = 1}, whole.end);
    if (status == ELMARK_OK)
        status = write_log_likelihoods(&w, out);
    workspace_free(&w);
    fpmode_restore(mode);
    return status;
}

#if ELMARK_SMALL
const optional_passes VARIANT(elmark_optional_passes) = {sweep_sums, write_forward_outputs, smooth,
                                                         sample_predecessors};
#endif

const recursion_kernels VARIANT(elmark_recursion_across_states) = {
    LANES,
    WIDTH,
    run_recursion,
    recursion_bytes,
    .measure_burn_in = ELMARK_SMALL ? NULL : measure_burn_in,
    .run_team = ELMARK_SMALL ? NULL : run_team,
    .run_from_both_ends = ELMARK_SMALL ? NULL : run_from_both_ends,
    .log_likelihoods = log_likelihoods};
