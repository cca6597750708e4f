/* Projection and prediction. Each task takes its rows through the layer, a block of rows and a
 * strip of neurons at a time, so that H never leaves the cache on its way to Y. */
#include <math.h>
#include <string.h>

#include "elm/layer.h"
#include "elm/split.h"
#include "elm/transform.h"
#include "linalg/matrix.h"
#include "runtime/fpmode.h"
#include "runtime/pool.h"
#include "runtime/small.h"
#include "runtime/status.h"

enum { BLOCK_ROWS = ELMARK_SMALL ? ROW_UNIT : 96, STRIP_PANELS = ELMARK_SMALL ? 2 : 14 };
enum { MAX_TASKS = 1024, LEAST_ROWS = 8 };

typedef struct {
    const elmark_elm *elm;
    const elmark_matrix *x;
    const char *beta; /* NULL to write H itself */
    int64_t result_columns;
    char *result;
    split rows;
    bool shares_strips;
} pass;

typedef struct {
    const elmark_elm *elm;
    int64_t capacity, n_strips, strip_stride; /* rows, strips held at once, values in their rows */
    packed_inputs inputs;
    char *strips;
    int64_t rows, first_panel; /* what the strips hold now */
} workspace;

static size_t strip_bytes(const workspace *work) {
    return round_up(work->capacity, work->elm->kernels->tile_rows) * work->strip_stride *
           elmark_real_bytes(work->elm->precision);
}

static void lay_out(arena *from, void *owner) {
    workspace *work = owner;
    work->inputs = elmark_take_packed_inputs(from, work->elm, work->capacity);
    work->strips = arena_take(from, work->n_strips, strip_bytes(work));
}

static column_range strip_columns(const workspace *work, int64_t strip) {
    int64_t panel = work->first_panel + strip * STRIP_PANELS;
    column_range first = work->elm->columns[panel];
    column_range last = work->elm->columns[min64(panel + STRIP_PANELS, work->elm->n_panels) - 1];
    return (column_range){first.first, last.first + last.count - first.first};
}

/* Each panel overwrites the padding of the one before, so the strip's columns are dense. */
static int project_strip(void *context, int64_t strip) {
    const workspace *work = context;
    const elmark_elm *elm = work->elm;
    int64_t first = work->first_panel + strip * STRIP_PANELS;
    char *to = work->strips + strip * strip_bytes(work);
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    for (int64_t p = first; p < min64(first + STRIP_PANELS, elm->n_panels); p++) {
        elm->kernels->project(elm, &work->inputs, work->rows, p, NULL, to, work->strip_stride);
        to += elm->columns[p].count * elmark_real_bytes(elm->precision);
    }
    fpmode_restore(mode);
    return elmark_poll();
}

static void deliver_strip(const pass *job, const workspace *work, int64_t strip, char *result) {
    size_t bytes = elmark_real_bytes(job->elm->precision);
    column_range columns = strip_columns(work, strip);
    const char *h = work->strips + strip * strip_bytes(work);
    if (job->beta)
        job->elm->kernels->add_outputs(h, work->strip_stride, work->rows, columns.count,
                                       job->beta + columns.first * bytes, job->elm->neurons,
                                       job->result_columns, result);
    else
        for (int64_t row = 0; row < work->rows; row++)
            memcpy(result + (row * job->result_columns + columns.first) * bytes,
                   h + row * work->strip_stride * bytes, columns.count * bytes);
}

static int run_block(const pass *job, workspace *work, int64_t first) {
    const elmark_elm *elm = job->elm;
    size_t row_bytes = job->result_columns * elmark_real_bytes(elm->precision);
    char *result = job->result + first * row_bytes;
    if (!elm->kernels->pack(elm, job->x, first, work->rows, &work->inputs, 0))
        return ELMARK_INVALID;
    if (job->beta)
        memset(result, 0, work->rows * row_bytes);
    for (work->first_panel = 0; work->first_panel < elm->n_panels;
         work->first_panel += work->n_strips * STRIP_PANELS) {
        TRY(elmark_parallel_for(work->n_strips, project_strip, work));
        for (int64_t strip = 0; strip < work->n_strips; strip++)
            deliver_strip(job, work, strip, result);
    }
    return ELMARK_OK;
}

static workspace workspace_for(const elmark_elm *elm, int64_t rows, bool shares_strips) {
    return (workspace){.elm = elm,
                       .capacity = min64(BLOCK_ROWS, rows),
                       .n_strips = shares_strips ? ceil_div(elm->n_panels, STRIP_PANELS) : 1,
                       .strip_stride = STRIP_PANELS * elm->kernels->gram->panel_width};
}

size_t elmark_projection_bytes(const elmark_elm *elm, int64_t max_rows) {
    workspace largest = workspace_for(elm, max_rows, true);
    return arena_size(lay_out, &largest);
}

static int run_rows(void *context, int64_t task) {
    const pass *job = context;
    int64_t first = split_start(job->rows, task), end = split_start(job->rows, task + 1);
    workspace work = workspace_for(job->elm, end - first, job->shares_strips);
    void *memory = arena_allocate(lay_out, &work);
    int status = memory ? ELMARK_OK : ELMARK_NO_MEMORY;
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    for (; first < end && status == ELMARK_OK; first += work.rows) {
        work.rows = min64(BLOCK_ROWS, end - first);
        status = run_block(job, &work, first);
    }
    fpmode_restore(mode);
    elmark_release(memory);
    return status;
}

static int run(pass job) {
    const elmark_elm *elm = job.elm;
    int64_t rows = job.x->rows, outputs = job.beta ? job.result_columns : 0;
    REQUIRE(job.result || rows == 0, "the result array is NULL");
    int64_t row_work = elm->neurons * (elm->inputs + ACTIVATION_WORK + outputs);
    job.rows = split_work(rows, BLOCK_ROWS, row_work, MAX_TASKS);
    /* A few blocks cannot occupy every thread. Reading the weights takes as long as LEAST_ROWS. */
    job.shares_strips =
        rows <= 4 * BLOCK_ROWS && max64(rows, LEAST_ROWS) * row_work >= 2 * TASK_WORK;
    int status = elmark_parallel_for(job.rows.tasks, run_rows, &job);
    if (status == ELMARK_INVALID)
        TRY(elmark_check_samples(elm, job.x));
    return elmark_report(status);
}

int elmark_elm_project(const elmark_elm *elm, const elmark_matrix *x, void *h) {
    TRY(elmark_check_inputs(elm, x));
    return run((pass){.elm = elm, .x = x, .result_columns = elm->neurons, .result = h});
}

int elmark_elm_predict(const elmark_elm *elm, const elmark_matrix *x, const void *beta,
                       int64_t outputs, void *y) {
    TRY(elmark_check_inputs(elm, x));
    REQUIRE(beta && outputs >= 1, "beta must have at least one output");
    return run((pass){.elm = elm, .x = x, .beta = beta, .result_columns = outputs, .result = y});
}

void elmark_elm_probabilities(double sharpness, int64_t count, double *scores) {
    double highest = scores[0], total = 0;
    for (int64_t i = 1; i < count; i++)
        highest = fmax(highest, scores[i]);
    for (int64_t i = 0; i < count; i++)
        total += scores[i] = exp(sharpness * (scores[i] - highest));
    for (int64_t i = 0; i < count; i++)
        scores[i] /= total;
}
