/* Measures the burn-in that a chunk needs, by coupling: each pair of lanes runs over the same
 * frames, one from a flat message and one from an uneven one, until the two agree. */
#ifndef ELMARK_RECURSION_BURN_IN_H
#define ELMARK_RECURSION_BURN_IN_H

#include "hmm/recursion/boundaries.h"
#include "hmm/recursion/forward.h"
#include "hmm/recursion/layout.h"
#include "hmm/recursion/passes.h"
#include "hmm/recursion/workspace.h"
#include "hmm/recursion/workspace_memory.h"
#include "runtime/fpmode.h"
#include "runtime/status.h"

enum { MIN_PROBE_STEPS = 24 };

static void read_relative_logs(const workspace *w, int lane, double *logs) {
    read_logs(w, (any_message){w->message, w->scale.extended ? w->message_exponents : NULL}, lane,
              0, logs, NULL);
    double highest = -DBL_MAX;
    for (ptrdiff_t i = 0; i < w->n; i++)
        highest = logs[i] > highest ? logs[i] : highest;
    for (ptrdiff_t i = 0; i < w->n; i++)
        logs[i] -= highest;
}

static const double *read_pair(const workspace *w, int lane) {
    double *other = (double *)w->underflowed; /* idle, and large enough */
    read_relative_logs(w, lane, w->weights);
    read_relative_logs(w, lane + 1, other);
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
        TRY(forward_tile(w, &t));
        done += t.length;
        while (agreed < LANES && pair_agrees(w, agreed))
            agreed += 2;
        if (agreed == LANES) {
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
    workspace w;
    int status =
        workspace_init(&w, work, &(recursion_request){.threads = elmark_get_num_threads()}, budget);
    for (int lane = 0; lane < LANES; lane++)
        place_lane(&w, lane, (work->frames.rows - budget) * (lane | 1) / LANES);
    *steps = -1;
    if (status == ELMARK_OK)
        status = run_until_pairs_agree(&w, steps);
    workspace_free(&w);
    fpmode_restore(mode);
    return status;
}

#endif
