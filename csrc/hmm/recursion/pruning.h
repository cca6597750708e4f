/* A Viterbi step over many states, by branch and bound: it reads only the sources which can win.
 *
 * A source offers any other state at most its score plus its largest log transition. If that is no
 * more than the lowest of the maxima so far, it can change none. The result is that of the dense
 * product, bit for bit, whichever sources are tried first. */
#ifndef ELMARK_PRUNING_H
#define ELMARK_PRUNING_H

#include "hmm/emissions/panel.h"

typedef struct {
    const real *rows; /* the logarithms by source, with their bounds; see elmark_chain_dense */
    ptrdiff_t n_states, stride;
    int lanes;     /* of a message: 1 or PANEL_LANES */
    real *by_lane; /* room for 3 * lanes * stride values, which start as zeros */
    int *sources;  /* room for lanes * (n_states + PRUNED_GROUP) */

    real reach;         /* how far below the best offer the lowest maximum has lately been */
    int pause, backoff; /* steps that are left to the dense product; the next such pause */
} pruning;

enum { PRUNED_GROUP = 4 }; /* sources that share each load and store of the maxima */

#define multiply_pruned VARIANT(elmark_multiply_pruned)

/* Returns false, having done nothing, if too few sources have been losing of late. */
bool multiply_pruned(pruning *self, const real *in, real *out);

#endif
