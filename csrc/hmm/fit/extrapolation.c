/* The extrapolation of EM with momentum. It measures no distance, so units do not matter. */
#include "runtime/fpmode.h"
#include "runtime/status.h"

/* A value keeps at least this share of its distance from a bound. */
static const double LEAST_SHARE = 1.0 / 3;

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
        for (int64_t end = at + rows->size; at < end; at++) {
            double next = moves[model] ? now[at] + (now[at] - before[at]) : now[at];
            double least = LEAST_SHARE * now[at];
            double most = 1 - LEAST_SHARE * (1 - now[at]);
            next = constraint == ELMARK_PROBABILITY && next > most ? most : next;
            ahead[at] = constraint != ELMARK_REAL && next < least ? least : next;
        }
        if (constraint == ELMARK_SIMPLEX && moves[model])
            normalise(rows, ahead + model * rows->size);
    }
    fpmode_restore(mode);
}
