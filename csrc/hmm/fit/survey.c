/* What a fit needs to know of its data as a whole. */
#include <math.h>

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

/* Sorts the gaps between the sampled values of some columns. Those of size 0, and those next to a
 * missing value, become infinite. Returns the number of rows. */
static int64_t sort_gaps(const elmark_matrix *frames, int64_t first, columns *gaps) {
    int64_t step = max64(ceil_div(frames->rows, SCALE_SAMPLE), 1), n = ceil_div(frames->rows, step);
    for (int64_t t = 0; t < n; t++) {
        for (int k = 0; k < SORTED_TOGETHER; k++) {
            double x =
                first + k < frames->columns ? elmark_matrix_at(frames, t * step, first + k) : 0;
            gaps[t][k] = isfinite(x) ? x : INFINITY;
        }
    }
    sort(gaps, n--);
    for (int64_t t = 0; t < n; t++) {
        for (int k = 0; k < SORTED_TOGETHER; k++) {
            double gap = gaps[t + 1][k] - gaps[t][k];
            gaps[t][k] = gap > 0 ? gap : INFINITY;
        }
    }
    sort(gaps, n);
    return n;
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
    columns gaps[SCALE_SAMPLE];
    int64_t n_rows = 0;
    for (int64_t column = 0; column < self->frames->columns; column++) {
        int64_t k = column % SORTED_TOGETHER;
        if (k == 0)
            n_rows = sort_gaps(self->frames, column, gaps);
        int64_t n = n_rows;
        while (n > 0 && gaps[n - 1][k] == INFINITY)
            n--;
        /* The span of as many gaps, if each were their lower quartile. Values that crowd towards a
         * point, as tiny probabilities do, must not shrink it to 0. */
        if (n > 0)
            self->scales[column] = fmax(gaps[n / 4][k] * (double)n, 1e-9 * gaps[n - 1][k]);
        else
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
