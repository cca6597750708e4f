/* What a fit needs to know of its data as a whole. */
#include <math.h>
#include <string.h>

#include "elmark_internal.h"
#include "linalg/matrix.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

enum { SCALE_SAMPLE = 256, SORTED_TOGETHER = 2, BLOCK_VALUES = 2048, BLOCKS_PER_POLL = 64 };

typedef double columns[SORTED_TOGETHER];

static void order(double *restrict low, double *restrict high) {
    columns a, b;
    for (int k = 0; k < SORTED_TOGETHER; k++) {
        a[k] = low[k] < high[k] ? low[k] : high[k];
        b[k] = low[k] > high[k] ? low[k] : high[k];
    }
    for (int k = 0; k < SORTED_TOGETHER; k++) {
        low[k] = a[k];
        high[k] = b[k];
    }
}

/* Batcher's merge exchange, which has no branch on the values to mispredict. */
static void sort(columns *rows, int64_t n) {
    int64_t top = 1;
    while (2 * top < n)
        top *= 2;
    for (int64_t p = top; p > 0; p /= 2)
        for (int64_t q = top, r = 0, d = p; d > 0; d = q - p, q /= 2, r = p)
            for (int64_t i = r; i < n - d; i = (((i | p) + 1) & ~p) | r)
                order(rows[i], rows[i + d]);
}

typedef struct {
    const elmark_matrix *frames;
    double lowest, highest;
} range;

static int find_range(void *context, int64_t task) {
    (void)task;
    range *self = context;
    int64_t d = self->frames->columns, step = max64(BLOCK_VALUES / max64(d, 1), 1);
    double *buffer = elmark_allocate(step * d * sizeof(double));
    double lowest = INFINITY, highest = -INFINITY;
    int status = buffer ? ELMARK_OK : ELMARK_NO_MEMORY;
    for (int64_t first = 0; first < self->frames->rows && status == ELMARK_OK; first += step) {
        int64_t count = min64(step, self->frames->rows - first);
        const double *rows =
            elmark_matrix_rows(self->frames, first, count, NULL, ELMARK_FLOAT64, buffer);
        for (int64_t t = 0; t < count; t++) {
            double sum = 0;
            for (int64_t k = 0; k < d; k++)
                sum += rows[t * d + k];
            if (!(sum >= lowest && sum <= highest) && isfinite(sum)) {
                lowest = fmin(lowest, sum);
                highest = fmax(highest, sum);
            }
        }
        if ((first / step + 1) % BLOCKS_PER_POLL == 0)
            status = elmark_poll();
    }
    *self = (range){self->frames, lowest, highest};
    elmark_release(buffer);
    return status;
}

int elmark_row_sum_range(const elmark_matrix *frames, double *lowest, double *highest) {
    TRY(elmark_matrix_check(frames, "X"));
    REQUIRE(lowest && highest, "an output is NULL");
    range sums = {frames, 0, 0};
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    int status = elmark_parallel_for(1, find_range, &sums);
    fpmode_restore(mode);
    *lowest = sums.lowest;
    *highest = sums.highest;
    return elmark_report(status);
}

/* Sorts the sampled values of some columns; those that are not finite come last. Returns the number
 * of rows. */
static int64_t sort_sample(const elmark_matrix *frames, int64_t first, columns *values) {
    int64_t step = max64(ceil_div(frames->rows, SCALE_SAMPLE), 1), n = ceil_div(frames->rows, step);
    for (int k = 0; k < SORTED_TOGETHER; k++) {
        elmark_matrix sample = elmark_matrix_column(frames, min64(first + k, frames->columns - 1));
        sample.rows = n;
        sample.row_stride *= n > 1 ? step : 1;
        double buffer[SCALE_SAMPLE];
        const double *x =
            n ? elmark_matrix_rows(&sample, 0, n, NULL, ELMARK_FLOAT64, buffer) : NULL;
        for (int64_t t = 0; t < n; t++)
            values[t][k] = isfinite(x[t]) ? x[t] : INFINITY;
    }
    sort(values, n);
    return n;
}

/* The value that has `rank` others before it. Both arrays are overwritten. */
static double select_rank(double *values, double *spare, int64_t n, int64_t rank) {
    for (;;) {
        double pivot = values[n / 2];
        int64_t below = 0, above = 0;
        for (int64_t i = 0; i < n; i++) {
            double x = values[below] = spare[above] = values[i];
            below += x < pivot;
            above += x > pivot;
        }
        if (rank >= below && rank < n - above)
            return pivot;
        if (rank >= below) {
            rank -= n - above;
            memcpy(values, spare, above * sizeof(double));
            below = above;
        }
        n = below;
    }
}

/* The span of as many gaps as column k has between distinct values, if each were their lower
 * quartile; 0 if it has none. */
static double spacing_of(columns *sorted, int64_t n_rows, int64_t k) {
    double gaps[SCALE_SAMPLE], spare[SCALE_SAMPLE];
    int64_t n = 0;
    for (int64_t t = 1; t < n_rows && sorted[t][k] < INFINITY; t++) {
        gaps[n] = sorted[t][k] - sorted[t - 1][k];
        n += gaps[n] > 0;
    }
    /* Values that crowd towards a point, as tiny probabilities do, must not shrink it to 0. */
    double widest = 0;
    for (int64_t i = 0; i < n; i++)
        if (gaps[i] > widest && (gaps[i] < ELMARK_FILL_GAP || (i > 0 && i < n - 1)))
            widest = gaps[i];
    return n ? fmax(select_rank(gaps, spare, n, n / 4) * (double)n, 1e-9 * widest) : 0;
}

/* For a column whose sample is constant. */
static int span_of(const elmark_matrix *frames, int64_t column, double *span) {
    elmark_matrix values = elmark_matrix_column(frames, column);
    range all = {&values, 0, 0};
    TRY(find_range(&all, 0));
    *span = all.highest > all.lowest ? all.highest - all.lowest : 1;
    return ELMARK_OK;
}

typedef struct {
    const elmark_matrix *frames;
    double *scales;
} scales_request;

static int find_scales(void *context, int64_t task) {
    (void)task;
    const scales_request *self = context;
    columns sorted[SCALE_SAMPLE];
    int64_t n_rows = 0;
    for (int64_t column = 0; column < self->frames->columns; column++) {
        int64_t k = column % SORTED_TOGETHER;
        if (k == 0)
            n_rows = sort_sample(self->frames, column, sorted);
        if ((self->scales[column] = spacing_of(sorted, n_rows, k)) == 0)
            TRY(span_of(self->frames, column, self->scales + column));
        if (column % 8 == 7)
            TRY(elmark_poll());
    }
    return ELMARK_OK;
}

int elmark_feature_scales(const elmark_matrix *frames, double *scales) {
    TRY(elmark_matrix_check(frames, "X"));
    REQUIRE(scales || !frames->columns, "the scales are NULL");
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    int status = elmark_parallel_for(1, find_scales, &(scales_request){frames, scales});
    fpmode_restore(mode);
    return elmark_report(status);
}
