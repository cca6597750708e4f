#include "elm/selection.h"

#include "elm/kernels/panel.h"
#include "elm/values.h"
#include "runtime/pool.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

/* Leverages near 1 need double precision, whatever the layer's. */
#if ELMARK_BITS == 32
const selection_kernels VARIANT(elmark_selection_kernels) = {0};
#else

/* A vector of samples, and what the neurons so far leave of their targets. */
typedef struct {
    vec *targets, *residuals;
    vec true_class;
} lanes;

INLINE void keep_first_maximum(vec value, int64_t column, vec *best, vec *best_column) {
    *best_column = v_select(v_less(*best, value), v_set((double)column), *best_column);
    *best = v_max(*best, value);
}

INLINE vec wrong_label(vec target, vec output) {
    vec zero = v_zero(), half = v_set(0.5), one = v_set(1);
    return v_abs(v_select(v_less(half, output), one, zero) -
                 v_select(v_less(half, target), one, zero));
}

/* Takes in one more neuron, and returns the loss. Leaving a sample out multiplies its residual by
 * `inflation`. */
INLINE vec add_neuron(elmark_loss loss, const elmark_scoring *scoring, const lanes *samples,
                      int64_t neuron, vec q, vec inflation) {
    vec total = v_zero(), best = v_set(-INFINITY), best_column = v_zero();
    for (int64_t c = 0; c < scoring->outputs; c++) {
        vec z = v_set(scoring->z[c * scoring->neurons + neuron]), target = samples->targets[c];
        samples->residuals[c] = v_fma(-q, z, samples->residuals[c]);
        vec miss = samples->residuals[c] * inflation;
        if (loss == ELMARK_SQUARED_ERROR)
            total = v_fma(miss, miss, total);
        else if (loss == ELMARK_WRONG_CLASS)
            keep_first_maximum(target - miss, c, &best, &best_column);
        else
            total += wrong_label(target, target - miss);
    }
    if (loss == ELMARK_WRONG_CLASS)
        return v_select(v_equal(best_column, samples->true_class), v_zero(), v_set(1));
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

/* 1 in each lane that is NaN or too large. */
INLINE vec out_of_range(vec x) {
    vec limit = v_set(largest_value(ELMARK_FLOAT64));
    return v_select(v_less(v_abs(x) - limit, v_set(REAL_MIN)), v_zero(), v_set(1));
}

static void tally_classes(const double *t, const double *y, int64_t rows, int64_t outputs,
                          int64_t groups, double *tally) {
    for (int64_t first = 0; first < rows; first += WIDTH) {
        int count = (int)min64(WIDTH, rows - first);
        const double *t_rows[WIDTH], *y_rows[WIDTH];
        for (int i = 0; i < WIDTH; i++) {
            t_rows[i] = t + (first + min64(i, count - 1)) * outputs;
            y_rows[i] = y + (first + min64(i, count - 1)) * outputs;
        }
        vec best_t = v_set(-INFINITY), best_y = best_t, class_t = v_zero(), class_y = class_t;
        for (int64_t c = 0; c < outputs; c++) {
            keep_first_maximum(v_gather(t_rows, c), c, &best_t, &class_t);
            keep_first_maximum(v_gather(y_rows, c), c, &best_y, &class_y);
        }
        for (int i = 0; i < count; i++) {
            int64_t group = groups > 1 ? (int64_t)class_t[i] : 0;
            tally[group] += class_t[i] != class_y[i];
            tally[groups + group] += 1;
        }
    }
}

INLINE void add_losses(elmark_loss loss, vec target, vec output, vec *total, vec *flaws) {
    *flaws += out_of_range(target) + out_of_range(output);
    if (loss == ELMARK_SQUARED_ERROR)
        *total = v_fma(output - target, output - target, *total);
    else if (loss == ELMARK_WRONG_LABELS)
        *total += wrong_label(target, output);
}

static bool add_to_tally(elmark_loss loss, const double *t, const double *y, int64_t rows,
                         int64_t outputs, int64_t groups, double *tally) {
    vec total = v_zero(), flaws = v_zero();
    int64_t size = rows * outputs, whole = size - size % WIDTH;
    for (int64_t i = 0; i < whole; i += WIDTH)
        add_losses(loss, v_load(t + i), v_load(y + i), &total, &flaws);
    add_losses(loss, v_load_first(t + whole, (int)(size - whole), 0),
               v_load_first(y + whole, (int)(size - whole), 0), &total, &flaws);
    if (loss == ELMARK_WRONG_CLASS) {
        tally_classes(t, y, rows, outputs, groups, tally);
    } else {
        tally[0] += v_sum(total);
        tally[1] += (double)size;
    }
    return v_sum(flaws) == 0;
}

const selection_kernels VARIANT(elmark_selection_kernels) = {WIDTH, score, add_to_tally};
#endif
