/* Measures the burn-in that a chunk needs, by coupling: each pair of messages runs over the same
 * frames, one from a flat message and one from an uneven one, until the two agree. */
#ifndef ELMARK_RECURSION_BURN_IN_H
#define ELMARK_RECURSION_BURN_IN_H

#include "hmm/recursion/boundaries.h"
#include "hmm/recursion/forward.h"
#include "hmm/recursion/layout.h"
#include "hmm/recursion/passes.h"
#if !ACROSS_CHUNKS
#include "hmm/recursion/team.h"
#endif
#include "hmm/recursion/workspace.h"
#include "hmm/recursion/workspace_memory.h"
#include "runtime/fpmode.h"
#include "runtime/status.h"

enum { MIN_PROBE_STEPS = 24 };
/* Across chunks the messages are the lanes of one workspace; across states, a team of two. */
enum { PROBES = ACROSS_CHUNKS ? 1 : 2, PROBE_MESSAGES = PROBES * LANES };

static void read_relative_logs(const workspace *w, int lane, double *logs) {
    read_logs(w, (any_message){w->message, w->scale.extended ? w->message_exponents : NULL}, lane,
              0, logs, NULL);
    double highest = -DBL_MAX;
    for (ptrdiff_t i = 0; i < w->n; i++)
        highest = logs[i] > highest ? logs[i] : highest;
    for (ptrdiff_t i = 0; i < w->n; i++)
        logs[i] -= highest;
}

/* Reads messages k and k + 1: the first into w->weights. */
static const double *read_pair(const workspace *w, int k) {
    read_relative_logs(w, k % LANES, w->weights);
    double *other =
        ACROSS_CHUNKS ? (double *)w->underflowed /* idle, and large enough */ : w[1].weights;
    read_relative_logs(w + PROBES - 1, (k + 1) % LANES, other);
    return other;
}

static bool pair_agrees(const workspace *w, int lane) {
    return messages_agree(w->weights, read_pair(w, lane), w->chain->n_states, PRECISION, 1);
}

/* Whether the pair is still about as far apart as it started. */
static bool pair_is_stuck(const workspace *w, int lane) {
    const double *other = read_pair(w, lane);
    for (ptrdiff_t i = 0; i < w->n; i++)
        if (fabs(w->weights[i] - other[i]) > 1)
            return true;
    return false;
}

static int advance_probes(workspace *w, tile t) {
#if ACROSS_CHUNKS
    return forward_tile(w, &t);
#else
    tile other = tile_at(w + 1, t.first, 0);
    other.length = t.length;
    return sweep_together(&(team){{{w, t}, {w + 1, other}}, 2, t.length});
#endif
}

static int run_until_pairs_agree(workspace *w, int64_t *steps) {
    for (int lane = 0; lane < LANES; lane += 2) {
        for (ptrdiff_t i = 0; i < w->n; i++)
            w->weights[i] = -(double)((i + lane / 2) * 5 % 8);
        write_logs(w, (any_message){w->message, NULL}, lane, w->weights, NULL);
    }
    int agreed = 0;
    for (int64_t done = 0; done < w->steps;) {
        tile t = tile_at(w, done, 0);
        t.length = (int)min64(t.length, 4 + done / 4);
        TRY(advance_probes(w, t));
        done += t.length;
        while (agreed < PROBE_MESSAGES && pair_agrees(w, agreed))
            agreed += 2;
        if (agreed == PROBE_MESSAGES) {
            *steps = done;
            break;
        }
        if (done >= max64(w->steps / 5, MIN_PROBE_STEPS) && pair_is_stuck(w, agreed))
            break;
    }
    return ELMARK_OK;
}

static int measure_burn_in(const job *work, int64_t budget, int64_t *steps) {
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    workspace probes[PROBES] = {0};
    recursion_request request = {.threads = ACROSS_CHUNKS ? elmark_get_num_threads() : 1};
    int status = ELMARK_OK;
    for (int k = 0; k < PROBES && status == ELMARK_OK; k++)
        status = workspace_init(probes + k, work, &request, budget);
    for (int k = 0; k < PROBE_MESSAGES && status == ELMARK_OK; k++)
        place_lane(probes + k / LANES, k % LANES,
                   (work->frames.rows - budget) * (k | 1) / PROBE_MESSAGES);
    *steps = -1;
    if (status == ELMARK_OK)
        status = run_until_pairs_agree(probes, steps);
    for (int k = PROBES - 1; k >= 0; k--)
        workspace_free(probes + k);
    fpmode_restore(mode);
    return status;
}

#endif
