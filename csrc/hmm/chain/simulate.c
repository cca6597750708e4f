/* Samples the chain alone, by inverting the distribution function of each step. */
#include "hmm/durations/segments.h"
#include "hmm/chain/inputs.h"
#include "hmm/chain/stationary.h"
#include "hmm/model.h"
#include "linalg/matrix.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/status.h"

static void accumulate(const double *values, int64_t count, double *sums) {
    for (int64_t k = 0; k < count; k++)
        sums[k] = (k ? sums[k - 1] : 0) + values[k];
}

/* The first running sum above its share of the last; never a position of probability zero. */
static int64_t draw(const double *sums, int64_t count, double uniform) {
    double target = uniform * sums[count - 1];
    int64_t low = 0;
    for (; count > 1; count -= count / 2)
        low += sums[low + count / 2 - 1] <= target ? count / 2 : 0;
    return low;
}

/* `sums` has the running sums of each stored row, or is room for elmark_log_step. */
static int64_t next_state(const chain *model, double *sums, int64_t state,
                          const elmark_matrix *inputs, int64_t t, double uniform) {
    int64_t n = model->n_states;
    if (model->kind == ELMARK_LOGISTIC) {
        elmark_log_step(model, inputs, t, (int)state, sums, sums + n);
        for (int64_t j = 0; j < n; j++)
            sums[j] = (j ? sums[j - 1] : 0) + exp(sums[j]);
        return draw(sums, n, uniform);
    }
    int64_t row =
        state + (model->kind == ELMARK_TABLES ? (int64_t)elmark_matrix_at(inputs, t, 0) * n : 0);
    int64_t first = row_start(model, row);
    return column_of(model, row,
                     first + draw(sums + first, row_start(model, row + 1) - first, uniform));
}

static int run(const chain *model, double *sums, int64_t count, int64_t state,
               const elmark_matrix *inputs, const double *uniforms, int64_t *states) {
    double *start_sums = sums + model->n_entries;
    const double *start = model->start;
    if (model->stationary && count > 0 && state < 0) {
        TRY(elmark_check_input(model, inputs, 0));
        start = elmark_stationary_start(model, inputs, 0, start_sums + model->n_states);
    }
    accumulate(start, model->n_states, start_sums);
    int64_t n_rows = (int64_t)model->n_states * (model->kind == ELMARK_FIXED    ? 1
                                                 : model->kind == ELMARK_TABLES ? model->n_inputs
                                                                                : 0);
    for (int64_t i = 0; i < n_rows; i++)
        accumulate(model->values + row_start(model, i),
                   row_start(model, i + 1) - row_start(model, i), sums + row_start(model, i));
    for (int64_t t = 0; t < count; t++) {
        REQUIRE(uniforms[t] >= 0 && uniforms[t] < 1, "uniforms[%lld] is %g, outside [0, 1)",
                (long long)t, uniforms[t]);
        if (t > 0 && model->kind != ELMARK_FIXED)
            TRY(elmark_check_input(model, inputs, t));
        if (t > 0)
            state = next_state(model, sums, state, inputs, t, uniforms[t]);
        else if (state < 0)
            state = draw(start_sums, model->n_states, uniforms[t]);
        states[t] = state;
        if (t % 4096 == 4095)
            TRY(elmark_report(elmark_poll()));
    }
    return ELMARK_OK;
}

int elmark_hmm_sample_states(const elmark_hmm *hmm, int64_t count, int first_state,
                             const elmark_matrix *inputs, const double *uniforms, int64_t *states) {
    REQUIRE(hmm && count >= 0 && (count == 0 || (uniforms && states)),
            "an argument is NULL or negative");
    const chain *model = &hmm->chain;
    REQUIRE(!is_graph(model), "a graph of log weights gives no sample of states");
    REQUIRE(first_state >= -1 && first_state < model->n_states,
            "the first state must be from 0 to %d, not %d", model->n_states - 1, first_state);
    TRY(elmark_check_input_shape(model, inputs, count));
    if (is_semi_markov(hmm->segments))
        return elmark_sample_segments(hmm, count, first_state, uniforms, states);
    double *sums = elmark_allocate(
        (model->n_entries + model->n_states + elmark_step_room(model) + elmark_start_room(model)) *
        sizeof(double));
    if (!sums)
        return elmark_report(ELMARK_NO_MEMORY);
    int status = run(model, sums, count, first_state, inputs, uniforms, states);
    elmark_release(sums);
    return status;
}

int elmark_hmm_sample_sequences(const elmark_hmm *hmm, int64_t count, int64_t n_sequences,
                                const int64_t *offsets, const int64_t *first_states,
                                const elmark_matrix *inputs, const double *uniforms,
                                int64_t *states) {
    TRY(elmark_check_offsets(offsets, n_sequences, count));
    TRY(elmark_check_input_shape(&hmm->chain, inputs, count));
    for (int64_t k = 0; k < n_sequences; k++) {
        int64_t begin = offsets[k], length = offsets[k + 1] - begin;
        if (!length)
            continue;
        elmark_matrix own =
            inputs ? elmark_matrix_slice(inputs, begin, length) : (elmark_matrix){0};
        TRY(elmark_hmm_sample_states(hmm, length, (int)first_states[k], inputs ? &own : NULL,
                                     uniforms + begin, states + begin));
        TRY(elmark_report(elmark_poll()));
    }
    return ELMARK_OK;
}
