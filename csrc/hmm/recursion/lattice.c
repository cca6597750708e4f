#include "hmm/recursion/lattice.h"

#include <math.h>

#include "hmm/chain/inputs.h"
#include "linalg/matrix.h"

static inline double at(const chain *model, const void *reals, int64_t index) {
    return model->precision == ELMARK_FLOAT64 ? ((const double *)reals)[index]
                                              : ((const float *)reals)[index];
}

log_transitions elmark_log_transitions(const chain *model, direction way) {
    if (model->use_edges)
        return (log_transitions){.edges = elmark_chain_edges(model, way, LOGARITHMS, SINGLY)};
    return (log_transitions){.matrix = elmark_chain_dense(model, way, LOGARITHMS)};
}

void elmark_lattice_options(const chain *model, log_transitions into, lattice_row row, int next,
                            double *values) {
    const void *scores = row.scores;
    int n = model->n_states;
    const edges *list = into.edges;
    if (next == END_OF_PATH) {
        for (int i = 0; i < n; i++)
            values[i] = at(model, scores, i);
    } else if (list) {
        for (int i = 0; i < n; i++)
            values[i] = list->collect ? at(model, scores, i) + at(model, list->collect, i) +
                                            at(model, list->spread, next)
                                      : -INFINITY;
        for (int64_t term = list->block_starts[next]; term < list->block_starts[next + 1]; term++)
            values[list->sources[term]] =
                at(model, scores, list->sources[term]) + at(model, list->coefficients, term);
    } else if (model->kind == ELMARK_LOGISTIC) {
        for (int i = 0; i < n; i++) {
            elmark_log_step(model, row.inputs, row.input_row, i, values + n, values + 2 * n);
            values[i] = at(model, scores, i) + values[n + next];
        }
    } else {
        int64_t table = model->kind == ELMARK_TABLES
                            ? (int64_t)elmark_matrix_at(row.inputs, row.input_row, 0)
                            : 0;
        int64_t first = (table * n + next) * elmark_chain_dense_stride(model);
        for (int i = 0; i < n; i++)
            values[i] = at(model, scores, i) + at(model, into.matrix, first + i);
    }
}

int elmark_lattice_next_best(const double *values, int n, int state) {
    double limit = state == NO_STATE ? INFINITY : values[state], highest = -INFINITY;
    int best = NO_STATE;
    for (int i = 0; i < n; i++) {
        bool wins = values[i] > highest && (values[i] < limit || (values[i] == limit && i > state));
        best = wins ? i : best;
        highest = wins ? values[i] : highest;
    }
    return best;
}
