/* What a tile's steps prefetch. A tile reads its frames and writes its outputs in one burst, while
 * the steps between load nothing from memory. */
#ifndef ELMARK_RECURSION_PREFETCH_H
#define ELMARK_RECURSION_PREFETCH_H

#include "hmm/recursion/layout.h"
#include "hmm/recursion/streams.h"
#include "hmm/recursion/workspace.h"

/* Row f is at `data + f * stride`, and the tile starts at step `first`. Each step takes `turns`. */
static void place_streams(const workspace *w, const tile *t, int64_t first, uintptr_t data,
                          ptrdiff_t stride, int turns, streams *out) {
    out->at = out->end = out->row_bytes = out->pairs = out->lane = 0;
    if (ELMARK_SMALL || is_padded(w->job) || stride == 0)
        return;
    out->row_bytes = stride < 0 ? -stride : stride;
    int64_t pairs = ceil_div(t->length * out->row_bytes, PAIR_BYTES);
    out->run_bytes = pairs * PAIR_BYTES;
    out->pairs = (int)ceil_div(LANES * pairs, t->length * turns);
    first += stride < 0 ? t->length - 1 : 0;
    for (int lane = 0; lane < LANES; lane++)
        out->starts[lane] = data + (uintptr_t)((w->origin[lane] + first) * stride);
}

static void stream_next_frames(const workspace *w, const tile *t, streams *out) {
    int64_t next = t->first + t->length;
    place_streams(w, t, next, (uintptr_t)w->job->frames.data, next < w->steps ? w->frame_stride : 0,
                  turns_of(&w->ahead), out);
}

/* The tile's own part of an output, which may be NULL. */
static void stream_output(const workspace *w, const tile *t, void *output, ptrdiff_t row_bytes,
                          int turns, streams *out) {
    ptrdiff_t stride = !output ? 0 : w->job->way == FORWARD ? row_bytes : -row_bytes;
    place_streams(w, t, t->first, (uintptr_t)output + (uintptr_t)(row_of(w, 0) * row_bytes), stride,
                  turns, out);
}

/* The lattice of fewer states stays in cache. */
enum { FETCHED_FROM_STATES = 32 };

/* Where step s of the tile is in a lattice that is worth fetching; otherwise -1. The step may lie
 * in the tile before or after. */
static ptrdiff_t far_step(const workspace *w, const tile *t, int s) {
    ptrdiff_t at = t->filtered - w->filtered + s * w->stride;
    return w->n >= FETCHED_FROM_STATES && w->chain->kind == ELMARK_FIXED && !w->chain->use_edges &&
                   w->backward == SMOOTH && at >= 0 && at < w->window * w->stride
               ? at
               : -1;
}

static void prefetch_lattice(const workspace *w, const tile *t, int s) {
    ptrdiff_t first = far_step(w, t, s);
    for (ptrdiff_t at = first; first >= 0 && at < first + w->size;
         at += CACHE_LINE / sizeof(real)) {
        __builtin_prefetch(w->filtered + at, 0, 2);
        __builtin_prefetch(w->predicted + at, 0, 2);
    }
}

#endif
