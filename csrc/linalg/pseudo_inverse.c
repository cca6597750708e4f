/* The normal equations of regressions whose inputs may be constant or collinear. */
#include <math.h>

#include "linalg/eigen.h"
#include "runtime/fpmode.h"
#include "runtime/pool.h"
#include "runtime/status.h"

static double unit_of(double square) { return square > 1e-280 ? 1 / sqrt(square) : 0; }

static void rescale(double *matrix, ptrdiff_t n, const double *squares) {
    for (ptrdiff_t i = 0; i < n; i++) {
        double unit = unit_of(squares[i]);
        for (ptrdiff_t j = 0; j <= i; j++)
            matrix[i * n + j] = matrix[j * n + i] = matrix[i * n + j] * unit * unit_of(squares[j]);
    }
}

static double reciprocal_above(double value, double least) { return value > least ? 1 / value : 0; }

int elmark_pseudo_inverse(double *matrix, ptrdiff_t n, const double *squares,
                          elmark_type precision) {
    /* A direction with a smaller share of the sums of squares may be rounding error. */
    double resolution = precision == ELMARK_FLOAT32 ? 1e-5 : 1e-12;
    rescale(matrix, n, squares);
    TRY(elmark_map_eigenvalues(matrix, n, reciprocal_above, resolution));
    rescale(matrix, n, squares);
    return ELMARK_OK;
}

typedef struct {
    int64_t count, n;
    double *matrices;
    const double *squares;
    elmark_type precision;
} request;

static int invert_all(void *context, int64_t task) {
    (void)task;
    const request *self = context;
    int64_t n = self->n;
    for (int64_t k = 0; k < self->count; k++) {
        TRY(elmark_pseudo_inverse(self->matrices + k * n * n, n, self->squares + k * n,
                                  self->precision));
        TRY(elmark_poll());
    }
    return ELMARK_OK;
}

int elmark_pseudo_inverses(int64_t count, int n, double *matrices, const double *squares,
                           elmark_type precision) {
    REQUIRE(count >= 0 && n >= 0, "a size is negative");
    REQUIRE((matrices && squares) || !count || !n, "an argument is NULL");
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    int status =
        elmark_parallel_for(n > 0, invert_all, &(request){count, n, matrices, squares, precision});
    fpmode_restore(mode);
    return elmark_report(status);
}
