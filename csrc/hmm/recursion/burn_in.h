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
/* Across chunks the messages are the lanes of one workspace; across states, a team. How soon a
 * chain forgets varies from place to place, and a backward pass makes a repair dear, so it gets two
 * pairs. */
enum { MAX_PROBES = ACROSS_CHUNKS ? 1 : MAX_TEAM };

static int count_probes(const job *work) {
    return ACROSS_CHUNKS || work->backward ? MAX_PROBES : 2;
}

static void read_relative_logs(const workspace *w, int lane, double *logs) {
    for (ptrdiff_t i = 0; i < w->n; i++)
        logs[i] = w->message[i * LANES + lane];
    if (w->ring == SUM_PRODUCT)
        elmark_logarithms(logs, w->n, logs);
    double highest = -DBL_MAX;
    for (ptrdiff_t i = 0; i < w->n; i++) {
        logs[i] += w->scale.extended ? w->message_exponents[i * LANES + lane] * LN2 : 0;
        highest = logs[i] > highest ? logs[i] : highest;
    }
    for (ptrdiff_t i = 0; i < w->n; i++)
        logs[i] -= highest;
}

/* The largest difference between the logarithms of messages k and k + 1; 0 if they agree. */
static double gap_of_pair(const workspace *w, int k) {
    w += k / LANES;
    read_relative_logs(w, k % LANES, w->weights);
    double *other =
        ACROSS_CHUNKS ? (double *)w->underflowed /* idle, and large enough */ : w[1].weights;
    read_relative_logs(w + !ACROSS_CHUNKS, (k + 1) % LANES, other);
    if (messages_agree(w->weights, other, w->chain->n_states, PRECISION, 1))
        return 0;
    double gap = 0;
    for (ptrdiff_t i = 0; i < w->n; i++)
        gap = fabs(w->weights[i] - other[i]) > gap ? fabs(w->weights[i] - other[i]) : gap;
    return gap;
}

/* Sums forget geometrically, so half of the digits tell when all of them will agree. Best paths
 * merge at once, and have to be waited for. */
static double steps_to_agree(const workspace *w, int64_t done, double gap) {
    double digits = BY_PRECISION(11, 5);
    if (gap == 0)
        return (double)done;
    return w->ring == SUM_PRODUCT && log10(gap) < -digits / 2
               ? (double)done * fmax(digits / -log10(gap), 1)
               : INFINITY;
}

static int advance_probes(workspace *w, tile t) {
#if ACROSS_CHUNKS
    return forward_tile(w, &t);
#else
    team tiles = {.count = count_probes(w->job), .longest = t.length};
    for (int k = 0; k < tiles.count; k++) {
        tiles.members[k] = (member){w + k, tile_at(w + k, t.first, 0)};
        tiles.members[k].t.length = t.length;
    }
    return sweep_together(&tiles);
#endif
}

static int run_until_pairs_agree(workspace *w, int64_t *steps) {
    int agreed = 0, messages = count_probes(w->job) * LANES;
    for (int k = 0; k < messages; k += 2) {
        for (ptrdiff_t i = 0; i < w->n; i++)
            w->weights[i] = -(double)((i + k / 2) * 5 % 8);
        write_logs(w, (any_message){w[k / LANES].message, NULL}, k % LANES, w->weights, NULL);
    }
    double longest = 0;
    for (int64_t done = 0; done < w->steps;) {
        tile t = tile_at(w, done, 0);
        t.length = (int)min64(t.length, 4 + done / 4);
        TRY(advance_probes(w, t));
        done += t.length;
        double gap = 0, estimate;
        for (; agreed < messages; agreed += 2) {
            if (isinf(estimate = steps_to_agree(w, done, gap = gap_of_pair(w, agreed))))
                break;
            longest = fmax(longest, estimate);
        }
        if (agreed == messages) {
            *steps = (int64_t)longest;
            break;
        }
        /* Still about as far apart as they started. */
        if (done >= max64(w->steps / 5, MIN_PROBE_STEPS) && gap > 1)
            break;
    }
    return ELMARK_OK;
}

static int measure_burn_in(const job *work, int64_t budget, int64_t *steps) {
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    workspace probes[MAX_PROBES] = {0};
    recursion_request request = {.threads = ACROSS_CHUNKS ? elmark_get_num_threads() : 1};
    int status = ELMARK_OK, count = count_probes(work), messages = count * LANES;
    for (int k = 0; k < count && status == ELMARK_OK; k++)
        status = workspace_init(probes + k, work, &request, budget);
    for (int k = 0; k < messages && status == ELMARK_OK; k++)
        place_lane(probes + k / LANES, k % LANES,
                   (work->frames.rows - budget) * (k | 1) / messages);
    *steps = -1;
    if (status == ELMARK_OK)
        status = run_until_pairs_agree(probes, steps);
    for (int k = count - 1; k >= 0; k--)
        workspace_free(probes + k);
    fpmode_restore(mode);
    return status;
}

#endif
