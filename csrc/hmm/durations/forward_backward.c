/* Sums over the segmentations of a group's sequences. The range is extended in any case, so single
 * precision would gain little, and has no kernel. */
#include "hmm/durations/groups.h"
#include "simd/simd.h"

#if ELMARK_BITS == 64
#include "hmm/durations/backward.h"
#include "runtime/fpmode.h"

enum { FIRST_WINDOW = 256 };

static void lay_out(arena *memory, void *owner) {
    recursion *r = owner;
    size_t n = r->n, longest = r->own->longest, n_values = r->block.capacity * n + 2 * WIDTH;
    r->windows = arena_take(memory, n, sizeof(window));
    r->cells = arena_take(memory, r->cell_stride ? longest * n : n, sizeof(cell));
    r->occupancy = arena_take(memory, n, sizeof(extended));
    r->ends = arena_take(memory, n, sizeof(double));
    if (r->work->backward == SMOOTH)
        r->begins = arena_take(memory, n * (longest + WIDTH), sizeof(double));
    r->block.values = arena_take(memory, n_values, sizeof(double));
    r->exponents = arena_take(memory, n_values, sizeof(double));
    r->highest = arena_take(memory, r->block.capacity, sizeof(double));
}

static int run_sequences(recursion *r) {
    group *own = r->own;
    int64_t kept = r->work->backward ? own->longest : min64(own->longest, FIRST_WINDOW);
    for (int64_t j = 0; j < r->n; j++)
        TRY(move_window(r->windows + j, 0, 0, kept + WIDTH));
    for (int64_t k = own->first_sequence; k < own->end_sequence; k++) {
        r->begin = r->work->offsets[k];
        if (!(r->length = length_of(r->work, k)))
            continue;
        forward_result result;
        TRY(forward(r, &result));
        note_sequence(own, k, result.log_prob, result.last_frame);
        if (r->work->backward && result.log_prob > -INFINITY)
            TRY(r->work->backward == SMOOTH ? smooth(r) : draw_path(r));
        /* The rest of an impossible sequence must be valid all the same. */
        while (result.log_prob == -INFINITY && r->block.end < r->begin + r->length)
            TRY(load_likelihoods(r, max64(r->block.end, r->begin)));
    }
    return ELMARK_OK;
}

static int forward_backward(group *own) {
    const segment_chain *segments = own->work->hmm->segments;
    recursion r = {own,
                   own->work,
                   segments->states,
                   segments->n_states,
                   .cell_stride = own->work->backward ? segments->n_states : 0,
                   .block = {own->work, elmark_evidence_capacity(own)},
                   .reach = USUAL_REACH};
    void *memory = arena_allocate(lay_out, &r);
    if (!memory)
        return ELMARK_NO_MEMORY;
    memset(r.windows, 0, r.n * sizeof(window));
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    int status = run_sequences(&r);
    fpmode_restore(mode);
    for (int64_t j = 0; j < r.n; j++) {
        elmark_release(r.windows[j].mantissas);
        elmark_release(r.windows[j].table.memory);
    }
    elmark_release(memory);
    return status;
}
#endif

const segment_kernels VARIANT(elmark_segment_kernels) = {BY_PRECISION(forward_backward, NULL)};
