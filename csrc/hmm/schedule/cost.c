#include "hmm/schedule/cost.h"

#include "linalg/matrix.h"
#include "runtime/sizes.h"

/* Where transitions are next to impossible, some state's maximum is too low to rule sources out. */
static bool is_pruned(const job *work) {
    const chain *model = &work->hmm->chain;
    return work->maximise && suits_pruning(model) && !model->has_zeros && model->smallest > 1e-20;
}

double elmark_frame_cycles(const job *work) {
    const elmark_hmm *hmm = work->hmm;
    double n = hmm->chain.n_states;
    double cells = is_pruned(work) ? PRUNED_FROM_STATES * n : (double)hmm->chain.n_cells;
    double operations = cells + (double)hmm->emissions->operations + 24 * n;
    return operations / (2 * hmm->across_chunks->vector_width) + 4;
}

double elmark_job_cycles(const job *work) {
    double passes = 1 + 0.5 * has_backward_pass(work) + work->count_emissions;
    return (double)work->frames.rows * elmark_frame_cycles(work) * passes;
}

double elmark_lone_frame_cycles(const job *work) {
    const chain *model = &work->hmm->chain;
    double latency = (double)min64(4 * model->n_states, 64) + 20;
    /* Alone, each weight is loaded for one use; beyond the first cache, that sets the pace. */
    bool cached =
        model->n_cells * (int64_t)elmark_real_bytes(model->precision) <= FIRST_CACHE_BYTES;
    double loads = (double)model->n_cells / model->vector_width * (cached ? 0.25 : 1);
    return elmark_frame_cycles(work) + (is_pruned(work) ? 0 : loads) + model->n_states + latency;
}

double elmark_break_even(const job *work) {
    /* The rows that one chunk keeps reading stay in cache, but not those of many. */
    if (is_pruned(work) && work->hmm->chain.n_cells * (int64_t)sizeof(double) > 4 * CACHE_BYTES)
        return 1.25 * lanes_of(work);

    return (elmark_frame_cycles(work) * lanes_of(work) + 20) / elmark_lone_frame_cycles(work);
}
