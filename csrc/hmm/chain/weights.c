#include "hmm/chain/weights.h"

#include <math.h>

#include "runtime/pool.h"
#include "runtime/status.h"

/* The sum of any number of such weights is finite. */
static const double MAX_WEIGHT = 1e280;
#define NOT_A_WEIGHT "is %g, but a log weight must be -inf or a number below 1e280"

/* Never zero for an allowed step, so that the values show the graph's structure. Raising one to
 * DBL_MIN errs no more than flushing it would. */
static double weight_of(double logarithm) {
    return logarithm == -INFINITY ? 0
           : logarithm < -700     ? fmax(exp(logarithm), DBL_MIN)
                                  : exp(logarithm);
}

static double whole_shift(double highest) { return highest == -INFINITY ? 0 : ceil(highest); }

static int64_t given_row_start(const elmark_chain *given, int64_t row) {
    return given->row_starts ? given->row_starts[row] : row * given->n_states;
}

static int find_highest(const elmark_chain *given, double *highest) {
    double top = -INFINITY;
    for (int i = 0; i < given->n_states; i++) {
        int64_t first = given_row_start(given, i), end = given_row_start(given, i + 1);
        for (int64_t e = first; e < end; e++) {
            double weight = given->transmat[e];
            REQUIRE(weight < MAX_WEIGHT, "the transition from %d to %d " NOT_A_WEIGHT, i,
                    given->row_starts ? given->columns[e] : (int)(e - first), weight);
            top = weight > top ? weight : top;
        }
        TRY(elmark_report(elmark_poll_after(end - first)));
    }
    *highest = top;
    return ELMARK_OK;
}

int elmark_scale_transitions(const elmark_chain *given, double *values, double *shift) {
    double highest = 0, largest_sum = 1;
    TRY(find_highest(given, &highest));
    double base = whole_shift(highest);
    for (int i = 0; i < given->n_states; i++) {
        int64_t first = given_row_start(given, i), end = given_row_start(given, i + 1);
        double sum = 0;
        for (int64_t e = first; e < end; e++)
            sum += values[e] = weight_of(given->transmat[e] - base);
        largest_sum = fmax(largest_sum, sum);
        TRY(elmark_report(elmark_poll_after(16 * (end - first))));
    }
    /* Rows that sum to 1 but for rounding need no more. */
    *shift = base + ceil(log(largest_sum) - 1e-6);
    double factor = exp(base - *shift);
    for (int64_t e = 0, end = given_row_start(given, given->n_states); e < end; e++) {
        double value = values[e] * factor;
        values[e] = value < DBL_MIN && value > 0 ? DBL_MIN : value;
    }
    return ELMARK_OK;
}

static int store_vector(const double *given, int n, const char *name, double *logs, double *values,
                        double *shift) {
    double highest = -INFINITY;
    for (int i = 0; i < n; i++) {
        REQUIRE(given[i] < MAX_WEIGHT, "%s[%d] " NOT_A_WEIGHT, name, i, given[i]);
        highest = fmax(highest, given[i]);
    }
    *shift = whole_shift(highest);
    for (int i = 0; i < n; i++)
        values[i] = weight_of(logs[i] = given[i] - *shift);
    return ELMARK_OK;
}

int elmark_store_log_weights(chain *self, const elmark_chain *given) {
    int n = self->n_states;
    for (int64_t i = 0; i < n; i++) {
        for (int64_t e = row_start(self, i), end = row_start(self, i + 1); e < end; e++)
            self->log_values[e] =
                given->transmat[self->given_dense ? i * n + column_of(self, i, e) : e] -
                self->step_shift;
    }
    TRY(store_vector(given->startprob, n, "start", self->log_start, self->start,
                     &self->start_shift));
    return given->end
               ? store_vector(given->end, n, "end", self->log_end, self->end, &self->end_shift)
               : ELMARK_OK;
}
