/* The extrapolation of EM with momentum. It measures no distance, so units do not matter. */
#include "hmm/fit/fit.h"
#include "runtime/fpmode.h"
#include "runtime/status.h"

/* A value keeps at least this share of its distance from a bound. */
static const double LEAST_SHARE = 1.0 / 3;

static double step_ahead(elmark_constraint constraint, bool moves, double before, double now) {
    double next = moves ? now + (now - before) : now;
    double least = LEAST_SHARE * now, most = 1 - LEAST_SHARE * (1 - now);
    next = constraint == ELMARK_PROBABILITY && next > most ? most : next;
    return constraint != ELMARK_REAL && next < least ? least : next;
}

static void normalise(const elmark_row_layout *rows, double *values) {
    for (int64_t row = 0, at = 0, width = rows->size / rows->n_rows; row < rows->n_rows; row++) {
        int64_t end = rows->starts ? rows->starts[row + 1] : at + width;
        double total = 0;
        for (int64_t k = at; k < end; k++)
            total += values[k];
        for (double factor = 1 / total; at < end; at++)
            values[at] *= factor;
    }
}

void elmark_extrapolate(elmark_constraint constraint, const elmark_row_layout *rows,
                        const uint8_t *moves, const double *before, const double *now,
                        double *ahead) {
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    for (int64_t model = 0, at = 0; model < rows->n_models; model++) {
        for (int64_t end = at + rows->size; at < end; at++)
            ahead[at] = step_ahead(constraint, moves[model], before[at], now[at]);
        if (constraint == ELMARK_SIMPLEX && moves[model])
            normalise(rows, ahead + model * rows->size);
    }
    fpmode_restore(mode);
}

int elmark_extrapolate_covariances(int64_t n_models, const elmark_emissions *now,
                                   const uint8_t *moves, const double *before,
                                   const double *weights, const elmark_update *update) {
    bool is_matrix = now->full_covariance;
    int64_t d = now->n_features - now->n_regressors, count = count_emitting(now);
    /* A group is the Gaussians that share a matrix, or one Gaussian with its variances. */
    int64_t n_values = elmark_count_covariances(now) * (is_matrix ? d * d : 1);
    int64_t n_groups = is_matrix ? elmark_count_covariances(now) : count;
    int64_t members = count / n_groups, size = n_values / n_groups;
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    for (int64_t group = 0; group < n_groups; group++) {
        double weight = 0;
        for (int64_t c = group * members; c < (group + 1) * members; c++)
            weight += weights[c];
        bool is_moved = moves[group / (n_groups / n_models)] &&
                        weight > SMALL_SAMPLE + (is_matrix ? now->n_features : 0);
        for (int64_t at = group * size; at < (group + 1) * size; at++)
            update->covariances[at] = step_ahead(is_matrix ? ELMARK_REAL : ELMARK_POSITIVE,
                                                 is_moved, before[at], now->covariances[at]);
    }
    fpmode_restore(mode);
    return elmark_hmm_floor_covariances(now, update);
}
