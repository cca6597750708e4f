#include "elm/ranking.h"

#include "simd/simd.h"

enum { VECTORS = 4 };
_Static_assert(RANKING_UNIT % (VECTORS * WIDTH) == 0, "a row must end with a whole step");

#define EACH_VECTOR UNROLL for (int v = 0; v < VECTORS; v++)

static int64_t strongest(const ranking *state, double share) {
    vec best = v_set(-1), first = v_zero();
    for (int64_t i = 0; i < state->neurons; i += WIDTH) {
        vec sum = v_zero();
        for (int64_t c = 0, at = i; c < state->outputs; c++, at += state->stride)
            sum += v_abs(v_fma(v_set(share), v_load(state->gap + at), v_load(state->goal + at)));
        /* NaN counts as 0, so that some waiting neuron always wins. */
        sum = v_select(v_less(v_zero(), sum), sum, v_zero());
        sum = v_select(v_less(v_zero(), v_load(state->waiting + i)), sum, v_set(-1));
        first = v_select(v_less(best, sum), v_set((double)i), first);
        best = v_max(best, sum);
    }
    vec winners =
        v_select(v_equal(best, v_across_max(best)), -(first + v_iota()), v_set(-INFINITY));
    return (int64_t)-v_across_max(winners)[0];
}

static void subtract_pending(const ranking *state, int64_t j, double *column) {
    for (int64_t i = 0; i < state->stride; i += VECTORS * WIDTH) {
        vec sums[VECTORS] = {0};
        const double *row = state->pending;
        for (int64_t k = 0; k < state->n_pending; k++, row += state->stride)
            EACH_VECTOR sums[v] = v_fma(v_set(row[j]), v_load(row + i + v * WIDTH), sums[v]);
        EACH_VECTOR v_store(column + i + v * WIDTH, v_load(column + i + v * WIDTH) - sums[v]);
    }
}

static void take_in(const ranking *state, int64_t j, const double *column) {
    for (int64_t c = 0; c < state->outputs; c++) {
        double *goal = state->goal + c * state->stride, *gap = state->gap + c * state->stride;
        double weight = goal[j] / column[j];
        for (int64_t i = 0; i < state->neurons; i += WIDTH) {
            vec explained = v_load(column + i) * weight;
            v_store(goal + i, v_load(goal + i) - explained);
            v_store(gap + i, v_load(gap + i) + explained);
        }
    }
}

static void scale(double *values, int64_t count, double factor) {
    for (int64_t i = 0; i < count; i += WIDTH)
        v_store(values + i, v_load(values + i) * factor);
}

const ranking_kernels VARIANT(elmark_ranking_kernels) = {strongest, subtract_pending, take_in,
                                                         scale};
