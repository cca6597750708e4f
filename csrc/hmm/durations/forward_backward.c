/* Sums over the segmentations of a group's sequences. The range is extended in any case, so single
 * precision would gain little, and has no kernel. */
#include "hmm/durations/groups.h"
#include "simd/simd.h"

#if ELMARK_BITS == 64
#include "hmm/durations/backward.h"
#include "runtime/fpmode.h"

enum { FIRST_WINDOW = 256 };

static size_t count_lanes(const recursion *r) {
    return r->own->statistics ? r->arrivals->n_rows * ARRIVAL_LANES : 0;
}

static void lay_out(arena *memory, void *owner) {
    recursion *r = owner;
    size_t n = r->n, n_values = r->likelihoods.capacity * n + 2 * WIDTH;
    r->windows = arena_take(memory, n, sizeof(window));
    r->cells = arena_take(memory, n + r->room * r->cell_stride, sizeof(cell));
    r->occupancy = arena_take(memory, n, sizeof(extended));
    r->ends = arena_take(memory, n, sizeof(double));
    r->partial_ends = arena_take(memory, n, sizeof(vec));
    r->arrival_counts = arena_take(memory, count_lanes(r), sizeof(double));
    r->likelihoods.values = arena_take(memory, n_values, sizeof(double));
    r->exponents = arena_take(memory, n_values, sizeof(double));
    r->shifts = arena_take(memory, r->likelihoods.capacity, sizeof(double));
}

static int forward_backward(group *own) {
    const segment_chain *segments = own->work->hmm->segments;
    backward_pass backward = own->work->backward;
    recursion r = {own,
                   own->work,
                   segments->states,
                   &segments->arrivals,
                   segments->n_states,
                   .room = min64(own->longest, backward ? own->block_frames : FIRST_WINDOW),
                   .cell_stride = backward ? segments->n_states : 0,
                   .likelihoods = {own->work, elmark_evidence_capacity(own)}};
    void *memory = arena_allocate(lay_out, &r);
    if (!memory)
        return ELMARK_NO_MEMORY;
    for (int64_t j = 0; j < r.n; j++)
        r.windows[j] = (window){.goes_back = backward != NO_BACKWARD_PASS};
    memset(r.partial_ends, 0, r.n * sizeof(vec));
    memset(r.arrival_counts, 0, count_lanes(&r) * sizeof(double));
    segment_passes passes = {forward, forward_message, backward == SMOOTH ? smooth : draw_path};
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    int status = elmark_run_blocks(own, &passes, &r);
    fpmode_restore(mode);
    if (own->statistics)
        export_arrival_counts(&r);
    for (int64_t j = 0; j < r.n; j++)
        release_window(r.windows + j);
    elmark_release(memory);
    return status;
}
#endif

const segment_kernels VARIANT(elmark_segment_kernels) = {BY_PRECISION(forward_backward, NULL),
                                                         BY_PRECISION(best_arrivals, NULL)};
