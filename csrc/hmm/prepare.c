/* Makes a model ready for callers that must not allocate. */
#include "hmm/durations/segments.h"
#include "hmm/recursion/lattice.h"
#include "hmm/schedule/schedule.h"
#include "runtime/memory.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

static bool build_views(const chain *model) {
    bool built = true;
    for (direction way = FORWARD; way <= BACKWARD; way++) {
        built &= !suits_strips(model) || elmark_chain_strips(model, way);
        for (number_form form = PROBABILITIES; form <= EXTENDED_RANGE; form++) {
            if (form == EXTENDED_RANGE ? model->kind == ELMARK_FIXED : model->use_edges)
                for (edge_blocking blocking = SINGLY;
                     blocking < (model->is_band ? N_BLOCKINGS : BY_SOURCES); blocking++)
                    built &= elmark_chain_edges(model, way, form, blocking) != NULL;
            else if (form != EXTENDED_RANGE)
                built &= elmark_chain_dense(model, way, form) != NULL;
        }
    }
    return built;
}

static int64_t largest_recursion(job *work) {
    const recursion_kernels *layouts[] = {work->hmm->across_chunks, work->hmm->across_states};
    int64_t bytes = 0;
    for (work->backward = BACKTRACE_BEST; work->backward >= SMOOTH; work->backward--) {
        work->maximise = work->backward == BACKTRACE_BEST;
        for (int k = 0; k < 4; k++) {
            recursion_request request = {.backward = true,
                                         .statistics = k / 2 ? work->statistics : NULL};
            bytes = max64(
                bytes, (int64_t)layouts[k % 2]->recursion_bytes(work, &request, work->frames.rows));
            if (suits_teams(work))
                bytes = max64(bytes, MAX_TEAM * (int64_t)layouts[1]->recursion_bytes(
                                                    work, &request, work->frames.rows));
            size_t half =
                layouts[1]->recursion_bytes(work, &request, ceil_div(work->frames.rows, 2));
            size_t meeting =
                (work->n_statistics + 3 * (size_t)work->hmm->chain.n_states) * sizeof(double) +
                6 * CACHE_LINE;
            bytes =
                max64(bytes, (int64_t)(2 * half + layouts[1]->recursion_bytes(work, &request, 1) +
                                       meeting));
        }
    }
    return bytes;
}

int64_t elmark_hmm_prepare(const elmark_hmm *hmm, int64_t max_frames) {
    REQUIRE(hmm && max_frames >= 1 && max_frames <= INT64_C(1) << 40,
            "prepare needs a model, and from 1 to 2^40 frames");
    const chain *model = &hmm->chain;
    if (!build_views(model))
        return elmark_report(ELMARK_NO_MEMORY);

    /* A job that wants everything at once; only the presence of its outputs matters. */
    double any;
    job work = {hmm,
                {.rows = max_frames},
                .filtered = &any,
                .gradient = hmm->emissions->kernels->gradient ? &any : NULL,
                .path = &(int64_t){0},
                .log_filtered = &any,
                .log_c = &any,
                .statistics = &any,
                .n_statistics = chain_statistics(model) + hmm->emissions->n_statistics,
                .count_transitions = true};
    int64_t bytes = largest_recursion(&work);
    work.backward = SMOOTH;
    bytes += (int64_t)(elmark_plan_bytes(&work) + elmark_schedule_bytes(&work));
    bytes += elmark_segment_bytes(&work);
    /* Around the job: its statistics, the reversed batch or a stream's scores; and two messages to
     * find an error. */
    int64_t n = model->n_states,
            scores = min64(max_frames * n, STREAM_BLOCK_BYTES / sizeof(double) + n);
    int64_t values = max64(max64(work.n_statistics, scores), 2 * max_frames + 1) + 2 * n;
    values += is_graph(model) ? max_frames + 1 + 2 * CACHE_LINE : 0; /* the offsets of a batch */
    return bytes + values * (int64_t)sizeof(double) + 7 * CACHE_LINE;
}
