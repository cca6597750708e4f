/* The backward pass for one path: Viterbi's backtrace, or forward filtering, backward sampling
 * (Chib 1996). The forward pass keeps no back pointers: the predecessor is recomputed here, for
 * the one state on the path. */
#ifndef ELMARK_RECURSION_BACKTRACE_H
#define ELMARK_RECURSION_BACKTRACE_H

#include <string.h>

#include "hmm/recursion/boundaries.h"
#include "hmm/recursion/few_states.h"
#include "hmm/recursion/lattice.h"
#include "hmm/recursion/layout.h"
#include "hmm/recursion/padding.h"
#include "hmm/recursion/predecessors.h"
#include "hmm/recursion/smooth.h"
#include "hmm/recursion/tables.h"
#include "hmm/recursion/tiles.h"
#include "hmm/recursion/varying.h"
#include "hmm/recursion/workspace.h"
#include "runtime/random.h"

/* A number in [0, 1) that depends on the frame alone, not on who asks. */
static double uniform_of(const workspace *w, int lane, int64_t step) {
    return uniform_at(w->job->seed, w->job->boundaries.frames_before + w->origin[lane] + step);
}

/* The first position whose running sum passes `target`; never one of weight zero. */
static ptrdiff_t draw(const double *weights, ptrdiff_t count, double target) {
    ptrdiff_t drawn = 0;
    for (ptrdiff_t k = 0; k < count && target >= 0; target -= weights[k++])
        drawn = weights[k] > 0 ? k : drawn;
    return drawn;
}

static void sample_predecessors(workspace *w, const tile *t, int s, real *states) {
    for (int lane = 0; lane < LANES; lane++) {
        predecessors from = predecessors_of(w, t, s, lane, (int)states[lane]);
        if (from.count)
            states[lane] = (real)source_at(
                from, draw(w->weights, from.count, from.total * uniform_of(w, lane, t->first + s)));
    }
}

static int last_state(workspace *w, const tile *t, int s, int lane) {
    const real *filtered = t->filtered + s * w->stride;
    real total = lane_total(w, filtered, lane);
    if (w->backward == BACKTRACE_SAMPLE) {
        read_lane(w, filtered, lane, w->weights);
        return (int)draw(w->weights, w->n, total * uniform_of(w, lane, t->first + s));
    }
    ptrdiff_t state = w->n - 1;
    for (ptrdiff_t i = state - 1; i >= 0; i--) /* without a branch, which could not be predicted */
        state += (i - state) & -(ptrdiff_t)!(filtered[i * LANES + lane] < total);
    return (int)state;
}

/* A running maximum, and the first place at which it was seen. */
typedef struct {
    vec value, index;
} running_best;

INLINE void consider(running_best *best, vec value, vec index) {
    best->index = v_select(v_less(best->value, value), index, best->index);
    best->value = v_max(best->value, value);
}

/* For each lane, the lowest state with the highest filtered[state] + weights[lane][state]. */
INLINE void best_sources(ptrdiff_t rows, const real *filtered, const real *const *weights,
                         real *states) {
    running_best best[VECTORS];
    vec index = ACROSS_CHUNKS ? v_zero() : v_iota();
    EACH_VECTOR(v) best[v] = (running_best){v_set(-INFINITY), v_zero()};
    ptrdiff_t r = 0;
    for (; ACROSS_CHUNKS && r + WIDTH <= rows; r += WIDTH, index += (real)WIDTH) {
        EACH_VECTOR(v) {
            vec square[WIDTH];
            UNROLL for (int i = 0; i < WIDTH; i++) square[i] = v_load(weights[v * WIDTH + i] + r);
            v_transpose(square);
            UNROLL for (int i = 0; i < WIDTH; i++)
                consider(&best[v], row_load(filtered, r + i, v) + square[i], index + (real)i);
        }
    }
    for (; r < rows; r++, index += (real)(ACROSS_CHUNKS ? 1 : WIDTH))
        EACH_VECTOR(v)
    consider(&best[v],
             row_load(filtered, r, v) + (ACROSS_CHUNKS ? v_gather(weights + v * WIDTH, r)
                                                       : v_load(weights[0] + r * WIDTH)),
             index);
    if (ACROSS_CHUNKS) {
        EACH_VECTOR(v) row_store(states, 0, v, best[v].index);
    } else {
        vmask is_best = v_equal(best[0].value, v_across_max(best[0].value));
        states[0] = -v_across_max(v_select(is_best, -best[0].index, v_set(-INFINITY)))[0];
    }
}

/* The same where a source's weights fit `tables` pairs of vectors, in which the lanes look up those
 * of their `next` states. */
INLINE void best_by_lookup(int tables, ptrdiff_t rows, const real *by_source, ptrdiff_t stride,
                           const real *filtered, const real *next, real *states) {
    running_best best[VECTORS];
    vbits columns[VECTORS];
    vmask in_first[VECTORS];
    EACH_VECTOR(v) {
        best[v] = (running_best){v_set(-INFINITY), v_zero()};
        columns[v] = v_integers(row_load(next, 0, v));
        in_first[v] = v_less(row_load(next, 0, v), v_set(LOOKUP_SIZE));
    }
    vec index = v_zero();
    EACH_ROW(r, rows) {
        const real *row = by_source + r * stride, *last = row + stride - WIDTH;
        EACH_VECTOR(v) {
            vec weight =
                v_lookup(v_load(row + (tables - 1) * LOOKUP_SIZE), v_load(last), columns[v]);
            if (tables == 2)
                weight = v_select(in_first[v],
                                  v_lookup(v_load(row), v_load(row + WIDTH), columns[v]), weight);
            consider(&best[v], row_load(filtered, r, v) + weight, index);
        }
        index += 1;
    }
    EACH_VECTOR(v) row_store(states, 0, v, best[v].index);
}

/* The log probability of a step, from picked tables, from each frame's matrix or from the one. */
INLINE void weights_of_few(int few, const workspace *w, const real *matrix, const vpicks *picks,
                           int s, int from, int to, vec *weights) {
    if (picks)
        v_pick(w->ahead.choices + (to * few + from) * CHOICES, *picks, weights);
    else
        EACH_VECTOR(v)
    weights[v] = matrix ? v_set(matrix[to * w->ahead.stride + from])
                        : row_load(w->matrices[LOGARITHMS], (s * few + from) * few + to, v);
}

/* The same for a few states, whose weights are chosen in registers sooner than they are looked up.
 */
INLINE void best_of_few(int few, const workspace *w, const real *matrix, const vpicks *picks, int s,
                        const real *filtered, real *states) {
    running_best best[VECTORS] = {0};
    UNROLL for (int i = 0; i < few; i++) {
        vec chosen[TILE_VECTORS], other[TILE_VECTORS];
        weights_of_few(few, w, matrix, picks, s, i, 0, chosen);
        UNROLL for (int j = 1; j < few; j++) {
            weights_of_few(few, w, matrix, picks, s, i, j, other);
            EACH_VECTOR(v)
            chosen[v] =
                v_select(v_equal(row_load(states, 0, v), v_set((real)j)), other[v], chosen[v]);
        }
        EACH_VECTOR(v) {
            if (i == 0)
                best[v] = (running_best){row_load(filtered, i, v) + chosen[v], v_zero()};
            else
                consider(&best[v], row_load(filtered, i, v) + chosen[v], v_set((real)i));
        }
    }
    EACH_VECTOR(v) row_store(states, 0, v, best[v].index);
}

/* Across states each step would wait for the one before. But paths mostly stay in their state, and
 * a branch lets the processor run ahead on that guess. */
INLINE bool stays(ptrdiff_t rows, const real *filtered, const real *weights, real state) {
    vec staying = v_set(filtered[(ptrdiff_t)state] + weights[(ptrdiff_t)state]), index = v_iota();
    vec highest = v_set(-INFINITY);
    for (ptrdiff_t r = 0; r < rows; r++, index += (real)WIDTH) {
        vec value = row_load(filtered, r, 0) + row_load(weights, r, 0);
        highest = v_max(highest, v_select(v_equal(index, v_set(state)), v_set(-INFINITY), value));
    }
    return !v_any(v_equal(v_max(highest, staying), highest));
}

static void best_along_edges(const workspace *w, const edges *list, const real *filtered,
                             real *states) {
    real jumpers[LANES];
    if (list->collect) {
        const real *weights[LANES];
        for (int lane = 0; lane < LANES; lane++)
            weights[lane] = w->ahead.edges->collect;
        best_sources(w->rows, filtered, weights, jumpers);
    }
    const real *collect = list->collect, *spread = list->spread, *coefficients = list->coefficients;
    for (int lane = 0; lane < LANES; lane++) {
        ptrdiff_t state = (ptrdiff_t)states[lane], best = collect ? (ptrdiff_t)jumpers[lane] : 0;
        real highest =
            collect ? filtered[best * LANES + lane] + collect[best] + spread[state] : -INFINITY;
        for (int64_t term = list->block_starts[state]; term < list->block_starts[state + 1];
             term++) {
            ptrdiff_t source = list->sources[term];
            real value = filtered[source * LANES + lane] + coefficients[term];
            bool wins = value > highest || (value == highest && source < best);
            best = wins ? source : best;
            highest = wins ? value : highest;
        }
        states[lane] = (real)best;
    }
}

/* For each lane, the log probabilities of step s into its next state. */
INLINE void varying_weights(workspace *w, const real *tables, int s, const real *next,
                            const real **weights) {
    ptrdiff_t stride = w->ahead.stride;
    if (w->chain->kind == ELMARK_TABLES) {
        UNROLL for (int lane = 0; lane < LANES; lane++) weights[lane] =
            table_at(w, tables, s, lane) + (ptrdiff_t)next[lane] * stride;
        return;
    }
    for (int lane = 0; lane < LANES; lane++) {
        for (ptrdiff_t i = 0; i < w->size / LANES; i++)
            w->by_lane[lane * stride + i] =
                i < w->n ? log_step(w, s, lane, i, (ptrdiff_t)next[lane]) : 0;
        weights[lane] = w->by_lane + lane * stride;
    }
}

static void enter_backtraces(const workspace *w, const tile *t, int s, real *states) {
    EACH_LANE_IN(w->boundaries[s + 1] & ~w->starts[s + 1], lane) {
        const boundary *at = boundary_after(w, t, s, lane);
        if (at && at->given)
            states[lane] = (real)at->entering[0];
        else if (at)
            at->entering[0] = states[lane];
    }
}

static void leave_backtraces(const workspace *w, const tile *t, int s, const real *states) {
    EACH_LANE_IN(w->boundaries[s] & ~w->starts[s], lane) {
        const boundary *at = boundary_before(w, t, s, lane);
        if (at)
            at->leaving[0] = states[lane];
    }
}

/* The steps from s down to `last`, as in smooth_run. `by_source` is NULL unless it is looked up. */
INLINE void backtrace_run(int few, workspace *w, const tile *t, int s, int last, const real *next,
                          log_transitions from, const real *by_source, streams *output) {
    ptrdiff_t rows = few ? rows_for(few) : w->rows, matrix_stride = w->ahead.stride;
    real held[ROW];
    bool in_registers = ACROSS_CHUNKS && few;
    if (in_registers)
        copy_rows(held, next, 1);
    for (; s >= last; s--) {
        const real *filtered = t->filtered + s * w->stride;
        real *states = w->states + s * LANES;
        prefetch_turn(output);
        if (in_registers) {
            if (w->ahead.choices) {
                vpicks picks = picks_at(w, s);
                best_of_few(few, w, NULL, &picks, s, filtered, held);
            } else if (w->ahead.varies) {
                best_of_few(few, w, NULL, NULL, s, filtered, held);
            } else if (LOOKS_UP && few > 2) {
                best_by_lookup(1, few, by_source, WIDTH, filtered, held, held);
            } else {
                best_of_few(few, w, from.matrix, NULL, s, filtered, held);
            }
            copy_rows(states, held, 1);
        } else if (ACROSS_CHUNKS && LOOKS_UP && by_source) {
            if (rows <= LOOKUP_SIZE)
                best_by_lookup(1, rows, by_source, matrix_stride, filtered, next, states);
            else
                best_by_lookup(2, rows, by_source, matrix_stride, filtered, next, states);
        } else if (from.matrix) {
            const real *weights[LANES];
            if (!few && w->ahead.varies)
                varying_weights(w, from.matrix, s, next, weights);
            else
                UNROLL for (int lane = 0; lane < LANES; lane++) weights[lane] =
                    (const real *)from.matrix + (ptrdiff_t)next[lane] * matrix_stride;
            if (!ACROSS_CHUNKS && stays(rows, filtered, weights[0], *next))
                *states = *next;
            else
                best_sources(rows, filtered, weights, states);
        } else if (from.edges) {
            best_along_edges(w, from.edges, filtered, memcpy(states, next, sizeof w->next_states));
        } else {
            OPTIONAL_PASS(w, sample_predecessors)(w, t, s,
                                                  memcpy(states, next, sizeof w->next_states));
        }
        next = states;
    }
}

INLINE void backtrace_steps(int few, workspace *w, const tile *t, log_transitions from,
                            const real *by_source) {
    streams output;
    stream_output(w, t, w->job->path, sizeof(int64_t), 1, &output);
    real *states = w->next_states;
    for (int s = t->length - 1, last; s >= 0; s = last - 1) {
        enter_backtraces(w, t, s, states);
        uint32_t ending = lanes_ending(w, t, s);
        last = end_of_run(w, s, ending);
        backtrace_run(few, w, t, s, last, states, from, by_source, &output);
        states = w->states + last * LANES;
        EACH_LANE_IN(ending, lane) states[lane] = (real)last_state(w, t, s, lane);
        leave_backtraces(w, t, last, states);
    }
    memcpy(w->next_states, states, sizeof w->next_states);
}

static void write_path(const workspace *w, const tile *t, int lane) {
    const job *work = w->job;
    const int *emitter_of_state = work->by_state ? NULL : w->chain->emitter_of_state;
    int s, end;
    owned_steps(w, t, lane, &s, &end);
    while (s < end) {
        int64_t frame = w->origin[lane] + t->first + s, row = row_of(w, frame),
                onward = work->way == FORWARD ? row_step(work) : -1;
        int count = end - s;
        if (is_padded(work)) {
            segment part = segment_at(work, frame, count);
            row = row_of_segment(work, part);
            count = part.count;
        }
        int64_t *path = work->path + row;
        const real *states = w->states + s * LANES + lane;
        for (int k = 0; k < count && !emitter_of_state; k++)
            path[k * onward] = (int64_t)states[k * LANES];
        for (int k = 0; k < count && emitter_of_state; k++)
            path[k * onward] = emitter_of_state[(int)states[k * LANES]];
        s += count;
    }
}

/* Integers as wide as a real can be moved like one. */
static void write_paths(const workspace *w, const tile *t) {
    if (ELMARK_SMALL || !ACROSS_CHUNKS || sizeof(real) != sizeof(int64_t) || is_padded(w->job) ||
        w->chain->emitter_of_state || rounds_outputs(w)) {
        for (int lane = 0; lane < LANES; lane++)
            write_path(w, t, lane);
        return;
    }
    for (real *states = w->states, *end = states + t->length * LANES; states < end; states += WIDTH)
        v_store(states, (vec)v_integers(v_load(states)));
    write_frames(w, (panel){w->states, PANEL_LANES}, 1, w->job->path);
}

static int backtrace_tile(workspace *w, const tile *t) {
    log_transitions from = {0};
    const real *by_source = NULL;
    if (w->backward == BACKTRACE_BEST) {
        from = elmark_log_transitions(w->chain, w->job->way);
        if (!from.edges && !from.matrix)
            return ELMARK_NO_MEMORY;
    }
    if (ACROSS_CHUNKS && LOOKS_UP && from.matrix && !w->ahead.varies && w->n <= 2 * LOOKUP_SIZE &&
        !(by_source = elmark_chain_dense(w->chain, opposite(w->job->way), LOGARITHMS)))
        return ELMARK_NO_MEMORY;
    bool is_general = !from.matrix || (w->chain->kind == ELMARK_TABLES && !w->ahead.choices);
    WITH_FEW(is_general ? 0 : few_states(&w->ahead), backtrace_steps, w, t, from, by_source);
    write_paths(w, t);
    return w->failure;
}

#endif
