/* Software prefetch. The lanes follow more streams than the hardware does, and a tile reads or
 * writes them in one burst. So its steps, which load nothing from memory, fetch what comes next. */
#ifndef ELMARK_RECURSION_PREFETCH_H
#define ELMARK_RECURSION_PREFETCH_H

#include "hmm/recursion/layout.h"
#include "hmm/recursion/workspace.h"

/* Each lane's rows for one tile. As integers, since they may lie beyond their array. */
typedef struct {
    uintptr_t lowest[LANES];
    int period;
    ptrdiff_t row_bytes; /* 0 if there is nothing to fetch */
} streams;

/* Row f is at `data + f * stride`, and the tile starts at step `first`. */
static void place_streams(const workspace *w, const tile *t, int64_t first, uintptr_t data,
                          ptrdiff_t stride, streams *out) {
    out->row_bytes = ELMARK_SMALL || is_padded(w->job) ? 0 : stride < 0 ? -stride : stride;
    out->period = (int)min64(t->length, LANES);
    first += stride < 0 ? t->length - 1 : 0;
    for (int lane = 0; lane < LANES; lane++)
        out->lowest[lane] = data + (uintptr_t)((w->origin[lane] + first) * stride);
}

static void stream_next_frames(const workspace *w, const tile *t, streams *out) {
    int64_t next = t->first + t->length;
    place_streams(w, t, next, (uintptr_t)w->job->frames.data, next < w->steps ? w->frame_stride : 0,
                  out);
}

/* The tile's own part of an output, which may be NULL. */
static void stream_output(const workspace *w, const tile *t, void *output, ptrdiff_t row_bytes,
                          streams *out) {
    ptrdiff_t stride = !output ? 0 : w->job->way == FORWARD ? row_bytes : -row_bytes;
    place_streams(w, t, t->first, (uintptr_t)output + (uintptr_t)(row_of(w, 0) * row_bytes), stride,
                  out);
}

/* A lane's turn comes every LANES steps, and it then fetches as many rows. The lanes of a short
 * tile take their turns sooner. */
INLINE void prefetch_step(const streams *from, int s) {
    for (int lane = s % LANES; !ELMARK_SMALL && lane < LANES; lane += from->period) {
        uintptr_t at = from->lowest[lane] + (uintptr_t)(s - s % LANES) * from->row_bytes;
        for (uintptr_t end = at + from->period * from->row_bytes; at < end; at += CACHE_LINE)
            __builtin_prefetch((const void *)at, 0, 2);
    }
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
