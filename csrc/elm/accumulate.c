/* Adds samples to HH and TH. A small triangle has too few entries to share among threads, so the
 * samples are also cut into slabs with sums of their own; that cut depends on the shapes alone. */
#include <string.h>

#include "elm/slab.h"
#include "elm/transform.h"
#include "elm/values.h"
#include "linalg/matrix.h"
#include "runtime/dispatch.h"
#include "runtime/fpmode.h"
#include "runtime/pool.h"
#include "runtime/status.h"

ELMARK_DISPATCH(gram_kernels, elmark_gram_kernels)

enum { SLAB_SUMS_BYTES = 40 << 20 };
enum { WINOGRAD_NEURONS = 256, WINOGRAD_SAMPLES = 48 }; /* that repay preparing the panels */

static int64_t sums_size(const accumulation *job) {
    return (job->neurons + job->outputs) * job->neurons;
}

static elmark_sums sums_of_slab(const accumulation *job, int64_t index) {
    if (index == 0)
        return job->total;
    double *hh = job->slab_sums + (index - 1) * sums_size(job);
    return (elmark_sums){hh, job->neurons, hh + job->neurons * job->neurons};
}

/* Rows of HH, and then those of TH. */
static double *row_of_sums(const accumulation *job, elmark_sums sums, int64_t i) {
    return i < job->neurons ? sums.hh + i * sums.hh_stride
                            : sums.th + (i - job->neurons) * job->neurons;
}

static int64_t row_length(const accumulation *job, int64_t i) { return min64(i + 1, job->neurons); }

static int add_slab(void *context, int64_t index) {
    const accumulation *job = context;
    int64_t first = split_start(job->slabs, index), end = split_start(job->slabs, index + 1);
    elmark_sums sums = sums_of_slab(job, index);
    for (int64_t i = 0; index > 0 && i < job->neurons + job->outputs; i++)
        memset(row_of_sums(job, sums, i), 0, row_length(job, i) * sizeof(double));
    return elmark_add_slab(job, first, end, sums);
}

static void add_values(double *restrict to, const double *restrict from, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        to[i] += from[i];
}

static int merge_slabs(void *context, int64_t task) {
    const accumulation *job = context;
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    for (int64_t i = split_start(job->merging, task); i < split_start(job->merging, task + 1);
         i++) {
        double *total = row_of_sums(job, job->total, i);
        for (int64_t index = 1; index < job->slabs.tasks; index++)
            add_values(total, row_of_sums(job, sums_of_slab(job, index), i), row_length(job, i));
    }
    fpmode_restore(mode);
    return ELMARK_OK;
}

/* A power of two of them, which usual thread counts divide. */
static split cut_into_slabs(const accumulation *job) {
    int64_t inputs = job->elm ? job->elm->inputs + ACTIVATION_WORK : 0;
    int64_t most = min64(1 + SLAB_SUMS_BYTES / (sums_size(job) * sizeof(double)),
                         job->x->rows / clamp64(4 * job->neurons, 384, 4096));
    split slabs = split_work(job->x->rows, ROW_UNIT, sums_size(job) / 2 + job->neurons * inputs,
                             clamp64(most, 1, MAX_SLABS));
    while (slabs.tasks & (slabs.tasks - 1))
        slabs.tasks--;
    return slabs;
}

static int check_arguments(const accumulation *job, const elmark_sums *sums) {
    REQUIRE(sums && sums->hh && (sums->th || !job->t), "the sums are NULL");
    REQUIRE(sums->hh_stride >= job->neurons, "hh_stride is less than the number of neurons");
    if (job->t) {
        TRY(elmark_matrix_check(job->t, "T"));
        REQUIRE(job->t->rows == job->x->rows, "T has %lld rows for %lld samples",
                (long long)job->t->rows, (long long)job->x->rows);
    }
    for (long long i = 0; job->weights && i < job->x->rows; i++)
        REQUIRE_AT_ROW(job->weights[i] >= 0 && job->weights[i] <= largest_value(job->precision),
                       "weights", i, "weights[{row}] is %g, which is out of range",
                       job->weights[i]);
    return ELMARK_OK;
}

/* Not for a matrix of the caller's: in a Cholesky update each row is far smaller than the last, and
 * the products that rounding then drops would stay in Winograd's column terms. */
static bool suits_winograd(const accumulation *job) {
    return job->elm && !job->is_all_rounded && job->neurons >= WINOGRAD_NEURONS &&
           job->x->rows >= WINOGRAD_SAMPLES && elmark_has_spare_adders();
}

static void set_sizes(accumulation *job) {
    job->winograd = suits_winograd(job) ? job->gram->winograd : NULL;
    job->outputs = job->t ? job->t->columns : 0;
    job->t_panels = ceil_div(job->outputs, job->gram->panel_width);
    job->slabs = cut_into_slabs(job);
}

/* Integers can be summed only if all samples weigh the same. */
static void choose_kernels(accumulation *job) {
    if (!job->integers)
        return;
    for (int64_t i = 1; job->weights && i < job->x->rows; i++)
        if (job->weights[i] != job->weights[0]) {
            job->integers = NULL;
            return;
        }
    job->factor = job->weights ? job->weights[0] : 1;
    job->weights = NULL;
    job->is_all_rounded = true;
    for (int64_t p = 0; p < job->h_panels; p++)
        job->is_all_rounded &= rounding_of(job->elm->kinds[p]).steps > 0;
}

static int accumulate(accumulation job, const elmark_sums *sums) {
    TRY(check_arguments(&job, sums));
    if (job.x->rows == 0 || job.neurons == 0)
        return ELMARK_OK;
    job.total = *sums;
    choose_kernels(&job);
    set_sizes(&job);
    job.slab_sums = elmark_allocate((job.slabs.tasks - 1) * sums_size(&job) * sizeof(double));
    int status =
        job.slab_sums ? elmark_parallel_for(job.slabs.tasks, add_slab, &job) : ELMARK_NO_MEMORY;
    job.merging = split_work(job.neurons + job.outputs, 1,
                             job.neurons * job.slabs.tasks * COPY_WORK, MAX_SLABS);
    if (status == ELMARK_OK && job.slabs.tasks > 1)
        status = elmark_parallel_for(job.merging.tasks, merge_slabs, &job);
    elmark_release(job.slab_sums);
    if (status == ELMARK_INVALID) {
        TRY(job.elm ? elmark_check_samples(job.elm, job.x)
                    : elmark_check_values(job.x, "H", job.precision, NULL, NULL));
        if (job.t)
            TRY(elmark_check_values(job.t, "T", job.precision, NULL, NULL));
    }
    return elmark_report(status);
}

static accumulation through_layer(const elmark_elm *elm, const elmark_matrix *x,
                                  const elmark_matrix *t, const double *weights) {
    return (accumulation){.gram = elm->kernels->gram,
                          .integers = elm->integers,
                          .precision = elm->precision,
                          .elm = elm,
                          .x = x,
                          .t = t,
                          .weights = weights,
                          .factor = 1,
                          .neurons = elm->neurons,
                          .h_panels = elm->n_panels};
}

int elmark_elm_accumulate(const elmark_elm *elm, const elmark_matrix *x, const elmark_matrix *t,
                          const double *weights, const elmark_sums *sums) {
    TRY(elmark_check_inputs(elm, x));
    return accumulate(through_layer(elm, x, t, weights), sums);
}

int64_t elmark_elm_workspace_bytes(const elmark_elm *elm, int64_t max_rows,
                                   int64_t trained_outputs) {
    REQUIRE(elm && max_rows >= 1 && trained_outputs >= 0 && trained_outputs <= INT32_MAX,
            "the workspace needs a layer, at least one row, and a number of outputs");
    int64_t projection = (int64_t)elmark_projection_bytes(elm, max_rows);
    if (trained_outputs == 0)
        return projection + CACHE_LINE;
    elmark_matrix x = {.rows = max_rows, .columns = elm->x_columns},
                  t = {.columns = trained_outputs};
    accumulation job = through_layer(elm, &x, &t, &(double){1});
    set_sizes(&job);
    size_t training = (job.slabs.tasks - 1) * sums_size(&job) * sizeof(double) +
                      elmark_slab_bytes(&job, max_rows);
    return max64(projection, (int64_t)training) + 4 * CACHE_LINE;
}

int elmark_gram_update(elmark_type precision, double factor, const elmark_matrix *h,
                       const elmark_matrix *t, const double *weights, const elmark_sums *sums) {
    TRY(elmark_check_precision(precision));
    TRY(elmark_matrix_check(h, "H"));
    const gram_kernels *gram = elmark_gram_kernels(precision);
    return accumulate((accumulation){.gram = gram,
                                     .precision = precision,
                                     .x = h,
                                     .t = t,
                                     .weights = weights,
                                     .factor = factor,
                                     .neurons = h->columns,
                                     .h_panels = ceil_div(h->columns, gram->panel_width)},
                      sums);
}
