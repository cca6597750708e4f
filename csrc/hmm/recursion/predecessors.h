/* The backward kernel P(state before | state, frames so far) of one state, in extended range. */
#ifndef ELMARK_RECURSION_PREDECESSORS_H
#define ELMARK_RECURSION_PREDECESSORS_H

#include "hmm/recursion/boundaries.h"
#include "hmm/recursion/extended_range.h"
#include "hmm/recursion/layout.h"
#include "hmm/recursion/varying.h"
#include "hmm/recursion/workspace.h"

/* The states that lead to `state`, weighted by their share in its prediction at an extended-range
 * step. The weights are in w->weights, up to a factor; there are none if it cannot be reached. */
typedef struct {
    const int *states; /* NULL for all */
    ptrdiff_t count;
    double total;
} predecessors;

INLINE int source_at(predecessors from, ptrdiff_t k) {
    return from.states ? from.states[k] : (int)k;
}

static predecessors predecessors_of(workspace *w, const tile *t, int s, int lane, int state) {
    any_message exact = extended_filtered(w, t, s);
    predecessors found = {NULL, w->n, 0};
    real *mantissas, *exponents;
    if (w->ahead.varies) {
        exponents = (mantissas = w->column) + w->n;
        for (ptrdiff_t i = 0; i < w->n; i++) {
            vextended step = v_exp_extended(v_set(log_step(w, s, lane, i, state)));
            mantissas[i] = step.mantissa[0];
            exponents[i] = step.exponent[0];
        }
    } else {
        const edges *list = elmark_chain_edges(w->chain, w->job->way, EXTENDED_RANGE, SINGLY);
        if (!list) {
            w->failure = ELMARK_NO_MEMORY;
            return (predecessors){0};
        }
        int64_t first = list->block_starts[state];
        found = (predecessors){list->sources + first, list->block_starts[state + 1] - first, 0};
        mantissas = (real *)list->coefficients + first;
        exponents = (real *)list->exponents + first;
    }
    real top = -REAL_MAX;
    for (ptrdiff_t k = 0; k < found.count; k++) {
        real exponent =
            exact.exponents[(ptrdiff_t)source_at(found, k) * LANES + lane] + exponents[k];
        top = exponent > top ? exponent : top;
    }
    for (ptrdiff_t k = 0; k < found.count; k++) {
        ptrdiff_t index = (ptrdiff_t)source_at(found, k) * LANES + lane;
        real scale = v_pow2(v_set(exact.exponents[index] + exponents[k] - top))[0];
        found.total += w->weights[k] = exact.values[index] * mantissas[k] * scale;
    }
    return found.total > 0 ? found : (predecessors){0};
}

#endif
