/* Padded batches. The recursion sees their sequences end to end; a tile's frames are gathered from
 * their rows, and its results are scattered to them. The padding is never touched. */
#ifndef ELMARK_RECURSION_PADDING_H
#define ELMARK_RECURSION_PADDING_H

#include <string.h>

#include "hmm/recursion/tiles.h"
#include "hmm/recursion/workspace.h"

/* Consecutive frames of one sequence. */
typedef struct {
    int64_t sequence, first; /* `first` counts from the sequence's start */
    int count;
} segment;

/* The longest segment of at most `most` frames from `frame` on. */
static segment segment_at(const job *work, int64_t frame, int most) {
    int64_t k = sequence_of(work, frame);
    return (segment){k, frame - work->offsets[k], (int)min64(most, work->offsets[k + 1] - frame)};
}

static int64_t row_of_segment(const job *work, segment part) {
    return first_row(work, part.sequence) + part.first * row_step(work);
}

/* The current block, with its frames gathered in w->spill, which `matrix` comes to describe. */
static frame_block gather_block(const workspace *w, elmark_matrix *matrix) {
    frame_block block = w->block;
    ptrdiff_t columns = w->job->frames.columns, stride = 0;
    for (int lane = 0; lane < PANEL_LANES; lane++) {
        block.first[lane] = lane * block.steps;
        for (int s = 0; s < block.steps;) {
            segment part = segment_at(w->job, w->block.first[lane] + s, block.steps - s);
            elmark_matrix frames = elmark_sequence_frames(w->job, part.sequence);
            real *to = w->spill + (block.first[lane] + s) * columns;
            const real *from = elmark_matrix_in_place(&frames, PRECISION, &stride);
            if (!from)
                elmark_matrix_rows(&frames, part.first, part.count, NULL, PRECISION, to);
            for (int k = 0, rows = stride == columns ? part.count : 1; from && k < part.count;
                 k += rows)
                memcpy(to + k * columns, from + (part.first + k) * stride,
                       rows * columns * sizeof(real));
            s += part.count;
        }
    }
    *matrix = (elmark_matrix){w->spill, PRECISION, PANEL_LANES * block.steps, columns};
    block.matrix = matrix;
    return block;
}

/* write_frames for a padded batch. */
static void scatter_frames(const workspace *w, panel from, ptrdiff_t columns, void *out) {
    lane_runs runs = {.stride = columns, .columns = columns};
    for (int lane = 0; lane < PANEL_LANES; lane++)
        runs.lanes[lane] = w->spill + lane * w->block.steps * columns;
    panel_scatter(&runs, from, w->block.steps);
    for (int lane = 0; lane < PANEL_LANES; lane++) {
        for (int s = w->owned_from[lane], end = w->owned_to[lane]; s < end;) {
            segment part = segment_at(w->job, w->block.first[lane] + s, end - s);
            int64_t row = row_of_segment(w->job, part), step = row_step(w->job);
            for (int k = 0, rows = step == 1 ? part.count : 1; k < part.count; k += rows)
                write_values(w, runs.lanes[lane] + (s + k) * columns, rows * columns, out,
                             (row + k * step) * columns);
            s += part.count;
        }
    }
}

#endif
