#include "elm/selection.h"

#include "elm/kernels/panel.h"
#include "runtime/pool.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

/* Leverages near 1 need double precision, whatever the layer's. */
#if ELMARK_BITS == 32
const selection_kernels VARIANT(elmark_selection_kernels) = {0};
#else

enum { POLL_NEURONS = 64 * ROWS };

/* Solves for `count` neurons from `first` on, in a panel of neurons x samples. */
INLINE void substitute_tile(int count, const double *factor, int64_t neurons, int64_t first,
                            double *panel) {
    const double *rows = factor + first * neurons;
    vec tile[ROWS * VECTORS];
    tile_clear(SUM_PRODUCT, count, VECTORS, tile);
    tile_accumulate(SUM_PRODUCT, count, VECTORS, first, (left_operand){rows, neurons, 1},
                    (right_operand){panel, PANEL}, tile);
    double known[ROWS * PANEL], *q = panel + first * PANEL;
    tile_store(count, VECTORS, tile, known, PANEL);
    for (int r = 0; r < count; r++) {
        const double *row = rows + r * neurons + first;
        double inverse = 1 / row[r];
        UNROLL for (int i = 0; i < PANEL; i += WIDTH) {
            vec rest = v_load(q + r * PANEL + i) - v_load(known + r * PANEL + i);
            for (int k = 0; k < r; k++)
                rest = v_fma(v_set(-row[k]), v_load(q + k * PANEL + i), rest);
            v_store(q + r * PANEL + i, rest * inverse);
        }
    }
}

static int substitute(const double *factor, int64_t neurons, const double *h, int64_t rows,
                      double *q, void *workspace) {
    int64_t n_panels = ceil_div(rows, PANEL);
    double (*panels)[neurons][PANEL] = workspace;
    for (int64_t p = 0; p < n_panels; p++) {
        const double *from[PANEL];
        for (int i = 0; i < PANEL; i++)
            from[i] = h + min64(p * PANEL + i, rows - 1) * neurons;
        for (int64_t j = 0; j < neurons; j++)
            UNROLL for (int i = 0; i < PANEL; i += WIDTH)
                v_store(panels[p][j] + i, v_gather(from + i, j));
    }
    int64_t j = 0;
    for (; j + ROWS <= neurons; j += ROWS) {
        if (j % POLL_NEURONS == 0)
            TRY(elmark_poll());
        for (int64_t p = 0; p < n_panels; p++)
            substitute_tile(ROWS, factor, neurons, j, panels[p][0]);
    }
    for (; j < neurons; j++)
        for (int64_t p = 0; p < n_panels; p++)
            substitute_tile(1, factor, neurons, j, panels[p][0]);
    for (int64_t row = 0; row < rows; row++)
        for (j = 0; j < neurons; j++)
            q[row * neurons + j] = panels[row / PANEL][j][row % PANEL];
    return ELMARK_OK;
}

/* A vector of samples, and what the neurons so far leave of their targets. */
typedef struct {
    vec *targets, *residuals;
    vec true_class;
} lanes;

INLINE void keep_first_maximum(vec value, int64_t column, vec *best, vec *best_column) {
    *best_column = v_select(v_less(*best, value), v_set((double)column), *best_column);
    *best = v_max(*best, value);
}

/* Takes in one more neuron, and returns the loss. Leaving a sample out multiplies its residual by
 * `inflation`. */
INLINE vec add_neuron(elmark_loss loss, const elmark_scoring *scoring, const lanes *samples,
                      int64_t neuron, vec q, vec inflation) {
    vec total = v_zero(), best = v_set(-INFINITY), best_column = v_zero();
    vec zero = v_zero(), half = v_set(0.5), one = v_set(1);
    for (int64_t c = 0; c < scoring->outputs; c++) {
        vec z = v_set(scoring->z[c * scoring->neurons + neuron]), target = samples->targets[c];
        samples->residuals[c] = v_fma(-q, z, samples->residuals[c]);
        vec miss = samples->residuals[c] * inflation;
        if (loss == ELMARK_SQUARED_ERROR)
            total = v_fma(miss, miss, total);
        else if (loss == ELMARK_WRONG_CLASS)
            keep_first_maximum(target - miss, c, &best, &best_column);
        else
            total += v_abs(v_select(v_less(half, target - miss), one, zero) -
                           v_select(v_less(half, target), one, zero));
    }
    if (loss == ELMARK_WRONG_CLASS)
        return v_select(v_equal(best_column, samples->true_class), zero, one);
    return total;
}

INLINE void score_lanes(elmark_loss loss, const elmark_scoring *scoring, int64_t first, int count,
                        lanes *samples, vec *errors) {
    const double *q_rows[WIDTH], *t_rows[WIDTH];
    for (int i = 0; i < WIDTH; i++) {
        q_rows[i] = scoring->q + (first + min64(i, count - 1)) * scoring->neurons;
        t_rows[i] = scoring->t + (first + min64(i, count - 1)) * scoring->outputs;
    }
    vec best = v_set(-INFINITY);
    samples->true_class = v_zero();
    for (int64_t c = 0; c < scoring->outputs; c++) {
        samples->targets[c] = samples->residuals[c] = v_gather(t_rows, c);
        keep_first_maximum(samples->targets[c], c, &best, &samples->true_class);
    }
    vec loss_weight = v_load_first(scoring->loss_weights + first, count, 0);
    vec training_weight = v_load_first(scoring->training_weights + first, count, 0);
    vec leverage = v_zero();
    for (int64_t j = 0; j < scoring->neurons; j++) {
        vec q = v_gather(q_rows, j);
        leverage = v_fma(q * training_weight, q, leverage);
        vec inflation = 1 / v_max(1 - leverage, v_set(DBL_EPSILON));
        errors[j] =
            v_fma(add_neuron(loss, scoring, samples, j, q, inflation), loss_weight, errors[j]);
    }
}

static int score(const elmark_scoring *scoring, int64_t first, int64_t end, double *errors,
                 void *workspace) {
    vec *lane_errors = workspace;
    lanes samples = {.targets = lane_errors + scoring->neurons};
    samples.residuals = samples.targets + scoring->outputs;
    memset(lane_errors, 0, scoring->neurons * sizeof(vec));
    for (; first < end; first += WIDTH) {
        int count = (int)min64(WIDTH, end - first);
        if (scoring->loss == ELMARK_SQUARED_ERROR)
            score_lanes(ELMARK_SQUARED_ERROR, scoring, first, count, &samples, lane_errors);
        else if (scoring->loss == ELMARK_WRONG_CLASS)
            score_lanes(ELMARK_WRONG_CLASS, scoring, first, count, &samples, lane_errors);
        else
            score_lanes(ELMARK_WRONG_LABELS, scoring, first, count, &samples, lane_errors);
        TRY(elmark_poll());
    }
    for (int64_t j = 0; j < scoring->neurons; j++)
        errors[j] = v_sum(lane_errors[j]);
    return ELMARK_OK;
}

const selection_kernels VARIANT(elmark_selection_kernels) = {WIDTH, substitute, score};
#endif
