/* Viterbi as beat trackers run it: a loop over each state's edges, with a back-pointer for each
 * state and frame. `work` is room for 2 N values, and `pointers` for T x N. */
#include <math.h>
#include <stdint.h>

double edge_viterbi(int64_t n, int64_t frames, int64_t n_columns, const uint32_t *edge_starts,
                    const uint32_t *sources, const double *weights, const uint32_t *columns,
                    const double *scores, double *work, uint32_t *pointers, int64_t *path) {
    double *previous = work, *current = work + n;
    for (int64_t i = 0; i < n; i++)
        previous[i] = scores[columns[i]];
    for (int64_t t = 1; t < frames; t++) {
        for (int64_t i = 0; i < n; i++) {
            double best = -INFINITY;
            uint32_t from = 0;
            for (uint32_t e = edge_starts[i]; e < edge_starts[i + 1]; e++) {
                double weight = previous[sources[e]] + weights[e];
                if (weight > best)
                    best = weight, from = sources[e];
            }
            current[i] = best + scores[t * n_columns + columns[i]];
            pointers[t * n + i] = from;
        }
        double *swapped = previous;
        previous = current, current = swapped;
    }
    int64_t state = 0;
    for (int64_t i = 1; i < n; i++)
        state = previous[i] > previous[state] ? i : state;
    double best = previous[state];
    for (int64_t t = frames - 1; t > 0; t--)
        path[t] = state, state = pointers[t * n + state];
    path[0] = state;
    return best;
}
