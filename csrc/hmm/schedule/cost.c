#include "hmm/schedule/cost.h"

#include "linalg/matrix.h"
#include "runtime/sizes.h"

static bool has_rare_transitions(const chain *model) {
    return model->has_zeros || model->smallest <= 1e-20;
}

/* Where transitions are next to impossible, some state's maximum is too low to rule sources out. */
static bool is_pruned(const job *work) {
    const chain *model = &work->hmm->chain;
    return work->maximise && suits_pruning(model) && !has_rare_transitions(model);
}

enum { TEAMS_PAY_FROM_STATES = 64 }; /* below, the matrix fits the first cache */

/* Rare transitions lead to extended range, and each member needs its own statistics. */
bool elmark_teams_keep_step(const job *work) {
    return suits_teams(work) && work->hmm->chain.n_states >= TEAMS_PAY_FROM_STATES &&
           !has_rare_transitions(&work->hmm->chain) &&
           (!work->statistics ||
            MAX_TEAM * work->n_statistics * sizeof(double) <= MAX_STATISTICS_BYTES);
}

double elmark_frame_cycles(const job *work) {
    const elmark_hmm *hmm = work->hmm;
    double n = hmm->chain.n_states;
    double cells =
        is_pruned(work) ? pruned_from_states(&hmm->chain) * n : (double)hmm->chain.n_cells;
    double operations = cells + (double)hmm->emissions->operations + 24 * n;
    return operations / (2 * hmm->across_chunks->vector_width) + 4;
}

double elmark_job_cycles(const job *work) {
    double passes = 1 + 0.5 * has_backward_pass(work) + work->count_emissions;
    return (double)work->frames.rows * elmark_frame_cycles(work) * passes;
}

/* The cycles that it takes to load the matrix, by the cache that holds it. */
static double matrix_load_cycles(const chain *model) {
    double bytes = (double)model->n_cells * (double)elmark_real_bytes(model->precision);
    return bytes / 64 * (bytes <= FIRST_CACHE_BYTES ? 0.5 : bytes <= LAST_CACHE_BYTES ? 1.5 : 4);
}

double elmark_team_frame_cycles(const job *work, int64_t recursions) {
    if (!elmark_teams_keep_step(work))
        return elmark_lone_frame_cycles(work);
    const chain *model = &work->hmm->chain;
    double members = (double)recursions / (double)ceil_div(recursions, MAX_TEAM),
           vectors = (double)ceil_div(model->n_states, model->vector_width),
           products = (double)model->n_cells / (2 * model->vector_width);
    /* Multiplying and loading overlap, in part. Each vector of a message is also transposed. */
    double step = hypot(model->n_states * vectors / 2, (matrix_load_cycles(model) + 100) / members);
    return elmark_frame_cycles(work) - products + step + 6 * vectors + 20;
}

double elmark_lone_frame_cycles(const job *work) {
    if (elmark_teams_keep_step(work))
        return elmark_team_frame_cycles(work, 1);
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

    return (elmark_frame_cycles(work) * lanes_of(work) + 20) /
           elmark_team_frame_cycles(work, MAX_TEAM);
}
