/* The M-step of durations. A censored segment counts with the probability of lasting so long. */
#include "hmm/durations/hazards.h"
#include "hmm/durations/law.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/status.h"

/* Poisson and negative binomial laws take Newton's method, for one coordinate at a time. These are
 * log(mean - 1) and log(shape), which but for censoring are orthogonal. */

enum { MOST_ROUNDS = 30, MOST_HALVINGS = 12 };
static const double DIFFERENCE = 1e-4, LONGEST_STEP = 2, SHORTEST_STEP = 1e-9;
/* Inside the valid range by more than a difference. Beyond them no data could tell. */
static const double LOWEST[] = {1e-6, 1.01 * SMALLEST_SHAPE}, HIGHEST[] = {1e9, 1e6};

typedef struct {
    elmark_durations kind;
    int max_duration;
    histogram seen;
    duration_table table;
    int status;
} objective;

/* Of mean - 1 and the shape. */
static double log_likelihood(objective *self, const double *point) {
    double parameters[] = {1 + point[0], point[1]}, sum = 0;
    duration_law law = elmark_duration_law(self->kind, self->max_duration, parameters);
    if (self->status == ELMARK_OK)
        self->status = elmark_tabulate(&law, self->seen.oldest, &self->table);
    for (int64_t age = 1; age <= self->seen.oldest && self->status == ELMARK_OK; age++) {
        double ended = self->seen.ended[age - 1], censored = self->seen.censored[age - 1];
        sum += ended > 0 ? ended * self->table.log_ends[-age] : 0;
        sum += censored > 0 ? censored * extended_log(at_age(self->table.lasts, age)) : 0;
    }
    return sum;
}

static double log_likelihood_at(objective *self, const double *point, int axis, double value) {
    double moved[] = {point[0], point[1]};
    moved[axis] = value;
    return log_likelihood(self, moved);
}

/* Takes a step that raises `height`, and returns its length, or 0. */
static double climb(objective *self, double *point, int axis, double *height) {
    double above = log_likelihood_at(self, point, axis, point[axis] * exp(DIFFERENCE)),
           below = log_likelihood_at(self, point, axis, point[axis] * exp(-DIFFERENCE));
    double slope = (above - below) / 2, curvature = 2 * *height - above - below;
    double step = fabs(slope) * DIFFERENCE < curvature * LONGEST_STEP
                      ? slope * DIFFERENCE / curvature
                      : copysign(LONGEST_STEP, slope);
    for (int k = 0; k < MOST_HALVINGS && fabs(step) > SHORTEST_STEP && slope != 0; k++, step /= 2) {
        double value = fmin(fmax(point[axis] * exp(step), LOWEST[axis]), HIGHEST[axis]);
        if (value == point[axis])
            break;
        double reached = log_likelihood_at(self, point, axis, value);
        if (reached > *height) {
            point[axis] = value;
            *height = reached;
            return fabs(step);
        }
    }
    return 0;
}

static void estimate_law(objective *self, int width, const double *previous, double *out) {
    double point[] = {previous[0] - 1, width == 2 ? previous[1] : 1};
    double height = log_likelihood(self, point);
    for (int round = 0; round < MOST_ROUNDS && point[0] > 0; round++) {
        double moved = 0;
        for (int axis = 0; axis < width; axis++)
            moved += climb(self, point, axis, &height);
        if (moved < DIFFERENCE)
            break;
    }
    out[0] = 1 + point[0];
    if (width == 2)
        out[1] = point[1];
}

int elmark_estimate_durations(elmark_durations kind, int max_duration, int64_t n_states,
                              const double *previous, const double *counts, int64_t n_durations,
                              double *out) {
    TRY(elmark_check_durations(kind, max_duration, n_states, previous));
    REQUIRE(counts && n_durations >= 0 && out, "the counts lack the durations");
    int width = (int)duration_width(kind, max_duration);
    objective problem = {kind, max_duration};
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    for (int64_t i = 0; i < n_states && problem.status == ELMARK_OK; i++) {
        histogram seen = {counts + 2 * i * n_durations, counts + (2 * i + 1) * n_durations,
                          n_durations};
        while (seen.oldest && !(seen.ended[seen.oldest - 1] + seen.censored[seen.oldest - 1] > 0))
            seen.oldest--;
        problem.seen = seen;
        if (!seen.oldest)
            memcpy(out + i * width, previous + i * width, width * sizeof(double));
        else if (kind == ELMARK_DURATION_TABLE)
            problem.status =
                elmark_estimate_hazards(&seen, width, previous + i * width, out + i * width);
        else
            estimate_law(&problem, width, previous + i * width, out + i * width);
    }
    fpmode_restore(mode);
    elmark_release(problem.table.memory);
    return elmark_report(problem.status);
}
