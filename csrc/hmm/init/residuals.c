/* How far what is left of a point, once its group's mean is taken, goes with what came before. */
#include <math.h>
#include <string.h>

#include "hmm/init/groups.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/status.h"

typedef struct {
    const float *points;
    const int64_t *labels;
    int64_t count, width, n_groups, n_spans;
    double *sizes, *means, *squares;
    double *totals; /* row i is the sum of the residuals before point i */
} series;

static void lay_out(arena *memory, void *owner) {
    series *self = owner;
    self->sizes = arena_take(memory, self->n_groups, sizeof(double));
    self->means = arena_take(memory, self->n_groups * self->width, sizeof(double));
    self->squares = arena_take(memory, self->n_groups * self->n_spans, sizeof(double));
    self->totals = arena_take(memory, (self->count + 1) * self->width, sizeof(double));
}

static void total_residuals(const series *self) {
    int64_t width = self->width;
    memset(self->sizes, 0, self->n_groups * sizeof(double));
    memset(self->means, 0, self->n_groups * width * sizeof(double));
    memset(self->totals, 0, width * sizeof(double));
    for (int64_t i = 0; i < self->count; i++) {
        self->sizes[self->labels[i]]++;
        for (int64_t j = 0; j < width; j++)
            self->means[self->labels[i] * width + j] += self->points[i * width + j];
    }
    for (int64_t cell = 0; cell < self->n_groups * width; cell++)
        self->means[cell] /= fmax(self->sizes[cell / width], 1);
    for (int64_t i = 0; i < self->count; i++)
        for (int64_t j = 0, at = i * width; j < width; j++, at++)
            self->totals[at + width] =
                self->totals[at] + (self->points[at] - self->means[self->labels[i] * width + j]);
}

static void compare(const series *self, const int *spans, double *errors) {
    int64_t width = self->width, cells = self->n_groups * self->n_spans;
    memset(errors, 0, cells * sizeof(double));
    memset(self->squares, 0, cells * sizeof(double));
    for (int64_t i = 0; i < self->count; i++) {
        const double *now = self->totals + i * width;
        for (int64_t s = 0, cell = self->labels[i] * self->n_spans; s < self->n_spans; s++) {
            const double *then = i > spans[s] ? now - spans[s] * width : self->totals;
            double product = 0;
            for (int64_t j = 0; j < width; j++)
                product += (now[width + j] - now[j]) * (now[j] - then[j]);
            errors[cell + s] += product;
            self->squares[cell + s] += product * product;
        }
    }
    for (int64_t cell = 0; cell < cells; cell++)
        errors[cell] = self->squares[cell] > 0 ? errors[cell] / sqrt(self->squares[cell]) : 0;
}

int elmark_residual_persistence(const float *points, int64_t count, int width,
                                const int64_t *labels, int n_groups, const int *spans, int n_spans,
                                double *errors) {
    REQUIRE(points && labels && spans && errors, "an argument is NULL");
    REQUIRE(count >= 0 && width > 0 && n_groups > 0 && n_spans > 0, "the sizes must be positive");
    for (int s = 0; s < n_spans; s++)
        REQUIRE(spans[s] > 0, "spans[%d] is %d; it must be positive", s, spans[s]);
    TRY(elmark_check_labels(labels, count, 0, n_groups, "labels"));
    series self = {points, labels, count, width, n_groups, .n_spans = n_spans};
    void *memory = arena_allocate(lay_out, &self);
    if (!memory)
        return elmark_report(ELMARK_NO_MEMORY);
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    total_residuals(&self);
    compare(&self, spans, errors);
    fpmode_restore(mode);
    elmark_release(memory);
    return ELMARK_OK;
}
