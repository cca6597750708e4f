/* Viterbi on a band. The forward pass records no decisions: the backtrace finds each from the
 * lattice, which is recomputed just where the path can be. */
#ifndef ELMARK_BAND_VITERBI_H
#define ELMARK_BAND_VITERBI_H

#include "hmm/band/columns.h"

/* Takes a strip through the `count` frames of a block, and the steps after the first `n_steps`.
 * `lattice` may be NULL. */
INLINE void maximise_strip(band_shape shape, const band_workspace *w, int64_t strip, int count,
                           int n_steps, vec *lattice) {
    vec weights[BAND_STEPS * ROWS];
    UNROLL for (int at = 0; at < BAND_STEPS * ROWS; at++) {
        if (has_step(shape, at / ROWS, at % ROWS) && has_weight(shape, at / ROWS))
            weights[at] = w->weights[strip * BAND_STEPS * ROWS + at];
    }
    const real *blanks = slot_values(&w->scores, w->scores.slot_of_state[0]);
    vec best[ROWS], *message = w->message + strip * ROWS, *carry = w->carry;
    EACH_ROW(r) best[r] = message[r];
    for (int first = 0; first < count; first += WIDTH) {
        load_tile(shape, w, strip, first);
        const vec *scores = w->tile;
        for (int f = first, end = (int)min64(first + WIDTH, count); f < end; f++, scores += ROWS) {
            vec padded[SPILL + ROWS], *sources = padded + SPILL;
            EACH_ROW(r) sources[r] = best[r] += is_blank(shape, r) ? v_set(blanks[f]) : scores[r];
            if (lattice)
                EACH_ROW(r) lattice[f * ROWS + r] = best[r];
            if (f == n_steps)
                break;
            UNROLL for (int k = 0; k < spilled_rows(shape); k++) {
                sources[-1 - k] = v_slide(carry[f * SPILL + k], best[ROWS - 1 - k], WIDTH - 1);
                carry[f * SPILL + k] = best[ROWS - 1 - k];
            }
            EACH_ROW(r) UNROLL for (int k = 0; k < BAND_STEPS; k++) {
                if (!has_step(shape, k, r))
                    continue;
                vec term = sources[r - k];
                if (has_weight(shape, k))
                    term += weights[k * ROWS + r];
                best[r] = k ? v_max(best[r], term) : term;
            }
        }
    }
    EACH_ROW(r) message[r] = best[r];
}

/* Not inlined: beside the other kernels, its loop would lose its registers. */
__attribute__((noinline)) static void maximise(const band_workspace *w, int64_t strip, int count,
                                               int n_steps, vec *lattice) {
    BY_SHAPE(w->task->graph.shape, maximise_strip, w, strip, count, n_steps, lattice);
}

/* Makes the best last state the goal, and returns the weight of its path. */
static double finish_best(band_workspace *w) {
    const band *graph = &w->task->graph;
    double best = -INFINITY;
    int64_t last = w->goal.first;
    for (int64_t i = w->goal.first; i < w->goal.end; i++) {
        double weight = ((const real *)w->message)[striped(i)] + band_end(graph, i);
        if (isnan(weight))
            return NAN;
        if (weight > best) /* a tie goes to the lowest for every shape, as in torchaudio */
            best = weight, last = i;
    }
    w->goal = (range){last, last + 1};
    return best + w->log_scale;
}

/* Follows the path through the lattice, from the goal to the state in its first frame. */
INLINE void backtrace(band_shape shape, band_workspace *w) {
    int64_t state = w->goal.first, t = w->frames.end - 1, *restrict path = w->task->path;
    int64_t row_step = w->task->row_step;
    if (t == w->n_frames - 1)
        path[t-- * row_step] = state;
    for (; t >= w->frames.first; t--) {
        const real *frame = (const real *)lattice_at(w, t, w->strips.first);
        const real *weights = (const real *)w->weights +
                              (uint64_t)state / STRIP * STRIP * BAND_STEPS +
                              striped((uint64_t)state % STRIP);
        real best = -INFINITY;
        int64_t from = state;
        for (int k = 0; k < BAND_STEPS; k++) {
            if (!has_step(shape, k, 1) || k > state || k > w->reach)
                break;
            uint64_t at = (uint64_t)(striped(state - k) - w->strips.first * STRIP);
            real term = frame[at / STRIP * STRIP * BLOCK + at % STRIP];
            if (has_weight(shape, k))
                term += weights[k * STRIP];
            bool wins = shape == BAND_WEIGHTED ? term >= best : term > best;
            from = wins ? state - k : from;
            best = wins ? term : best;
        }
        path[t * row_step] = state = from;
    }
    w->goal = (range){state, state + 1};
}

#endif
