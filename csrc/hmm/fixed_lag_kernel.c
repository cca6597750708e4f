#include "hmm/fixed_lag.h"

#include "linalg/matrix.h"
#include "runtime/sizes.h"
#include "simd/simd.h"

INLINE vec option_at(const real *scores, const real *steps, int i) {
    return steps ? v_load(scores + i) + v_load(steps + i) : v_load(scores + i);
}

/* The lowest state with the highest score, plus its step unless that is NULL. */
INLINE int best_state(const real *scores, const real *steps, int n) {
    vec top = option_at(scores, steps, 0);
    for (int i = WIDTH; i < n; i += WIDTH)
        top = v_max(top, option_at(scores, steps, i));
    top = v_across_max(top);
    uint64_t found = 0;
    int first = 0;
    /* A branch for each vector would be hard to predict. */
    for (int i = 0; i < n && !found;) {
        first = i;
        for (; i < n && i < first + 64; i += WIDTH)
            found |= (uint64_t)v_bits(v_equal(option_at(scores, steps, i), top)) << (i - first);
    }
    return found ? first + __builtin_ctzll(found) : 0;
}

INLINE int best_source(const recent_frames *self, lattice_row row, int next, int64_t stride) {
    const chain *model = self->model;
    const edges *list = self->into.edges;
    const real *scores = row.scores;
    int n = model->n_states, best = 0;
    if (!list && model->kind != ELMARK_LOGISTIC) {
        int64_t table = model->kind == ELMARK_TABLES
                            ? (int64_t)((const double *)row.inputs->data)[row.input_row]
                            : 0;
        return best_state(scores, (const real *)self->into.matrix + (table * n + next) * stride, n);
    }
    if (!list || list->collect) {
        elmark_lattice_options(model, self->into, row, next, self->options);
        return elmark_lattice_next_best(self->options, n, NO_STATE);
    }
    real top = -INFINITY;
    for (int64_t term = list->block_starts[next]; term < list->block_starts[next + 1]; term++) {
        real option = scores[list->sources[term]] + ((const real *)list->coefficients)[term];
        best = option > top ? list->sources[term] : best;
        top = option > top ? option : top;
    }
    return best;
}

INLINE real *scores_in_slot(const recent_frames *self, int64_t slot) {
    return (real *)(self->scores + slot * self->row_bytes);
}

INLINE void store_row(const recent_frames *self, int64_t slot, lattice_row first, int64_t k) {
    int n = self->model->n_states, i = 0;
    const real *from = (const real *)first.scores + k * n;
    real *to = scores_in_slot(self, slot);
    for (; i + WIDTH < n; i += WIDTH)
        v_store(to + i, v_load(from + i));
    vmask is_state = v_less(v_iota(), v_set((real)(n - i)));
    v_store(to + i, v_select(is_state, v_load(from + i), v_set(-INFINITY)));
    for (int64_t c = 0; c < first.inputs->columns; c++)
        ((double *)self->inputs.data)[slot * self->inputs.columns + c] =
            elmark_matrix_at(first.inputs, first.input_row + k, c);
}

static int64_t *advance(const recent_frames *given, lattice_row first, int64_t count,
                        int64_t frames_before, int64_t *decided) {
    const recent_frames copy = *given, *self = &copy; /* that no store can alias */
    int64_t lag = self->lag, newest = frames_before % (lag + 1);
    int64_t stride = elmark_chain_dense_stride(self->model);
    for (int64_t k = 0; k < count; k++) {
        store_row(self, newest, first, k);
        int state = best_state(scores_in_slot(self, newest), NULL, self->model->n_states);
        self->path[newest] = state;
        /* Back until the path meets the previous one, which is mostly at once. */
        for (int64_t later = newest, left = min64(lag, frames_before + k); left > 0; left--) {
            int64_t slot = later ? later - 1 : lag;
            lattice_row row = {scores_in_slot(self, slot), &given->inputs, later};
            if ((state = best_source(self, row, state, stride)) == self->path[slot])
                break;
            self->path[later = slot] = state;
        }
        newest = newest < lag ? newest + 1 : 0;
        if (frames_before + k >= lag)
            *decided++ = emitter_in_slot(self, newest);
    }
    return decided;
}

const fixed_lag_kernel VARIANT(elmark_fixed_lag_kernel) = {advance};
