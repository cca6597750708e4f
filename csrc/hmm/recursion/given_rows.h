/* Across states, a frame of given log-likelihoods lies as a message does. With many states it is
 * read where it is, and needs no turning into a panel and back. */
#ifndef ELMARK_RECURSION_GIVEN_ROWS_H
#define ELMARK_RECURSION_GIVEN_ROWS_H

#include "hmm/recursion/layout.h"
#include "hmm/recursion/workspace.h"

static bool reads_given_rows(const workspace *w) {
    return !ELMARK_SMALL && !ACROSS_CHUNKS && w->emissions->is_given && w->n >= 3 * WIDTH &&
           !w->chain->emitter_of_state && !w->job->labels && !is_padded(w->job) &&
           !defers_totals(w);
}

/* The last vector of a frame overlaps the one before. */
INLINE ptrdiff_t vector_start(ptrdiff_t row, ptrdiff_t n) { return min64(row * WIDTH, n - WIDTH); }

INLINE real highest_of_frame(const real *logs, ptrdiff_t n) {
    vec highest = v_max(v_load(logs + n - WIDTH), v_set(-REAL_MAX));
    UNROLL_4 for (ptrdiff_t at = 0; at < n - WIDTH; at += WIDTH) highest =
        v_max(highest, v_load(logs + at));
    return v_across_max(highest)[0];
}

/* `count` vectors from `row` on. Returns a sum that is NaN or +inf if any value is. */
INLINE vec shift_vectors(number_form form, int count, const real *logs, ptrdiff_t n, ptrdiff_t row,
                         real shift, real *out) {
    vec x[MAX_LOCKSTEP], poison;
    UNROLL for (int k = 0; k < count; k++) {
        x[k] =
            v_load(logs + (k + 1 < count ? (row + k) * WIDTH : vector_start(row + k, n))) - shift;
        vec term = form == LOGARITHMS ? x[k] * 0x1p-32f : x[k];
        poison = k ? poison + term : term;
    }
    if (form == PROBABILITIES)
        v_exps(count, x);
    UNROLL for (int k = 0; k < count; k++)
        v_store(out + (k + 1 < count ? (row + k) * WIDTH : vector_start(row + k, n)), x[k]);
    return poison;
}

enum { SHIFTED_VECTORS = 7 };

/* As panel_relative does. Each frame's highest is found a step early, to hide its latency. */
INLINE bool shift_frames(number_form form, workspace *w, const real *logs, ptrdiff_t stride,
                         int length) {
    ptrdiff_t n = w->n, rows = w->rows;
    vec poison = v_zero();
    real next = highest_of_frame(logs, n), *out = w->likelihoods;
    for (int s = 0; s < length; s++, logs += stride, out += w->stride) {
        real shift = w->shifts[s] = form == PROBABILITIES || next < SHIFTED_BELOW ? next : 0;
        if (s + 1 < length)
            next = highest_of_frame(logs + stride, n);
        row_store(out, rows - 1, 0, v_set(form == LOGARITHMS ? -INFINITY : 0));
        for (ptrdiff_t row = 0, count; row < rows; row += count) {
            count = block_size(rows - row, SHIFTED_VECTORS);
#define SHIFT(size) poison += shift_vectors(form, size, logs, n, row, shift, out)
            WITH_BLOCK_SIZE(count, SHIFTED_VECTORS, SHIFT);
        }
    }
    return v_sum(poison) < INFINITY;
}

/* Fills w->likelihoods and w->shifts. Returns false if a frame fails validation. */
static bool load_given_rows(workspace *w, const tile *t, number_form form) {
    int64_t first = w->origin[0] + t->first;
    ptrdiff_t stride = w->n;
    const real *logs = elmark_matrix_in_place(&w->job->frames, PRECISION, &stride);
    logs = logs
               ? logs + first * stride
               : elmark_matrix_rows(&w->job->frames, first, t->length, NULL, PRECISION, w->scratch);
    return form == PROBABILITIES ? shift_frames(PROBABILITIES, w, logs, stride, t->length)
                                 : shift_frames(LOGARITHMS, w, logs, stride, t->length);
}

#endif
