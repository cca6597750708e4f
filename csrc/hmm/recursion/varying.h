/* Transitions that depend on inputs. Step s of a tile leads from its frame to the next, so the next
 * frame's input governs it. Where a sequence ends nothing depends on the step, and any will do.
 * Where a block of a stream ends the input is yet to come: the step is then the identity, and
 * the stream makes up for it. */
#ifndef ELMARK_RECURSION_VARYING_H
#define ELMARK_RECURSION_VARYING_H

#include "hmm/recursion/few_states.h"
#include "hmm/recursion/layout.h"
#include "hmm/recursion/logistic.h"
#include "hmm/recursion/tables.h"
#include "hmm/recursion/transition.h"
#include "hmm/recursion/workspace.h"

/* Prepares the tile's steps; an extended-range tile needs logarithms too. Gives ELMARK_INVALID for
 * a bad input. */
static int load_steps(workspace *w, const tile *t, direction pass) {
    if (w->chain->kind == ELMARK_FIXED)
        return ELMARK_OK;

    if (w->chain->kind == ELMARK_TABLES) {
        if (t->extended &&
            !(w->log_tables = elmark_chain_dense(w->chain, opposite(w->job->way), LOGARITHMS)))
            return ELMARK_NO_MEMORY;
        return load_symbols(w, t) ? ELMARK_OK : ELMARK_INVALID;
    }
    if (!load_covariates(w, t))
        return ELMARK_INVALID;
    load_logistic_steps(w, t, pass);
    return ELMARK_OK;
}

/* A message of the log probabilities of step s from one state, in an extended-range tile. */
static const real *log_steps_from(workspace *w, int s, ptrdiff_t state) {
    if (w->chain->kind == ELMARK_LOGISTIC)
        return w->matrices[LOGARITHMS] + (s * w->n + state) * w->size;
    const real *rows[PANEL_LANES];
    for (int lane = 0; lane < LANES; lane++)
        rows[lane] = table_at(w, w->log_tables, s, lane) + state * w->ahead.stride;
    if (!ACROSS_CHUNKS)
        return rows[0];
    interleave(w->by_lane, rows, 0, w->n);
    return w->by_lane;
}

/* One entry of the same; under logistic transitions, in a maximising recursion too. */
INLINE real log_step(const workspace *w, int s, int lane, ptrdiff_t from, ptrdiff_t to) {
    if (w->chain->kind == ELMARK_LOGISTIC)
        return w->matrices[LOGARITHMS][(s * w->n + from) * w->size + to * LANES + lane];
    return table_at(w, w->log_tables, s, lane)[from * w->ahead.stride + to];
}

INLINE void multiply_matrices(semiring ring, ptrdiff_t n, const real *matrices, const real *in,
                              real *out) {
    ptrdiff_t rows = rows_for(n);
    EACH_ROW(r, rows) {
        EACH_VECTOR(v) {
            vec total = v_set(semiring_zero(ring));
            EACH_ROW(i, n)
            total = semiring_step(ring, of_state(in, i, v),
                                  row_load(matrices + i * rows * ROW, r, v), total);
            row_store(out, r, v, total);
        }
    }
}

INLINE void multiply_matrices_back(ptrdiff_t n, const real *matrices, const real *in, real *out) {
    ptrdiff_t rows = rows_for(n);
    if (!ACROSS_CHUNKS)
        row_store(out, rows - 1, 0, v_zero());
    EACH_ROW(i, n) {
        EACH_VECTOR(v) {
            vec total = v_zero();
            EACH_ROW(r, rows)
            total = v_fma(row_load(matrices + i * rows * ROW, r, v), row_load(in, r, v), total);
            if (ACROSS_CHUNKS)
                row_store(out, i, v, total);
            else
                out[i] = v_sum(total);
        }
    }
}

INLINE void multiply_by_frame(semiring ring, direction way, ptrdiff_t n, const workspace *w, int s,
                              const real *in, real *out) {
    const real *matrices =
        w->matrices[ring == MAX_PLUS ? LOGARITHMS : PROBABILITIES] + s * n * rows_for(n) * ROW;
    if (way == FORWARD)
        multiply_matrices(ring, n, matrices, in, out);
    else
        multiply_matrices_back(n, matrices, in, out);
}

static __attribute__((noinline)) void multiply_varying(workspace *w, direction way, int s,
                                                       const real *in, real *out) {
    const transition *step = way == FORWARD ? &w->ahead : &w->back;

    if (w->chain->kind == ELMARK_TABLES && w->ring == MAX_PLUS)
        multiply_tables(MAX_PLUS, w->n, w, step, s, in, out);
    else if (w->chain->kind == ELMARK_TABLES)
        multiply_tables(SUM_PRODUCT, w->n, w, step, s, in, out);
    else if (w->ring == MAX_PLUS)
        multiply_by_frame(MAX_PLUS, FORWARD, w->n, w, s, in, out);
    else
        multiply_by_frame(SUM_PRODUCT, way, w->n, w, s, in, out);
}

/* Step s of the tile, in the forward or the backward pass; `step` is that pass's transition. */
INLINE void take_step(semiring ring, int few, direction way, workspace *w, const transition *step,
                      int s, const real *in, real *out) {
    if (ACROSS_CHUNKS && few && step->choices)
        multiply_picked(ring, few, step->choices, picks_at(w, s), in, out);
    else if (ACROSS_CHUNKS && few && step->varies && w->chain->kind == ELMARK_TABLES)
        multiply_tables(ring, few, w, step, s, in, out);
    else if (ACROSS_CHUNKS && few && step->varies)
        multiply_by_frame(ring, way, few, w, s, in, out);
    else if (!few && step->varies)
        multiply_varying(w, way, s, in, out);
    else if (few)
        multiply_few(ring, few, step, in, out);
    else
        multiply(ring, way == FORWARD ? &w->ahead : &w->back, in, out);
}

#endif
