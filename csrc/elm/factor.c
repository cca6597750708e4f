#include "elm/factor.h"

#include "elm/gram.h"
#include "elm/split.h"
#include "elmark_internal.h"
#include "linalg/matrix.h"
#include "runtime/dispatch.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/status.h"

ELMARK_DISPATCH_DOUBLE(factor_kernels, elmark_factor_kernels)
ELMARK_DISPATCH(gram_kernels, elmark_gram_kernels)

/* Each is a multiple of every variant's panel width. */
enum { LEAST_ROWS = 24, SUBSTITUTION_ROWS = 48, UPDATE_ROWS = 96 };
enum { MAX_TASKS = 64 };

typedef struct {
    const factor_kernels *kernels;
    sweeps which;
    matrix_rows factor;
    const elmark_matrix *h;
    double *q;
    split rows;
} substitution;

static int substitute_rows(void *context, int64_t task) {
    const substitution *job = context;
    int64_t size = job->factor.count, end = split_start(job->rows, task + 1);
    double *panels = elmark_allocate(SUBSTITUTION_ROWS * size * sizeof(double));
    int status = panels ? ELMARK_OK : ELMARK_NO_MEMORY;
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    for (int64_t first = split_start(job->rows, task); first < end && status == ELMARK_OK;
         first += SUBSTITUTION_ROWS) {
        matrix_rows q = {job->q + first * size, min64(SUBSTITUTION_ROWS, end - first), size};
        const double *h = elmark_matrix_rows(job->h, first, q.count, NULL, ELMARK_FLOAT64, q.data);
        status = job->kernels->substitute(job->which, job->factor, h, q, panels);
        status = status == ELMARK_OK ? elmark_poll() : status;
    }
    fpmode_restore(mode);
    elmark_release(panels);
    return status;
}

static int substitute(sweeps which, const double *factor, const elmark_matrix *h, double *q) {
    TRY(elmark_matrix_check(h, "H"));
    if (h->rows == 0 || h->columns == 0)
        return ELMARK_OK;
    REQUIRE(factor && q, "an array is NULL");
    substitution job = {elmark_factor_kernels(ELMARK_FLOAT64),
                        which,
                        {(double *)factor, h->columns, h->columns},
                        h,
                        q,
                        split_work(h->rows,
                                   h->rows > SUBSTITUTION_ROWS ? SUBSTITUTION_ROWS : LEAST_ROWS,
                                   h->columns * h->columns / 2, MAX_TASKS)};
    return elmark_report(elmark_parallel_for(job.rows.tasks, substitute_rows, &job));
}

int elmark_forward_substitute(const double *factor, const elmark_matrix *h, double *q) {
    return substitute(FORWARD, factor, h, q);
}

int elmark_solve_factored(const double *factor, const elmark_matrix *h, double *q) {
    return substitute(FORWARD_AND_BACK, factor, h, q);
}

/* A step of the right-looking factorisation: a block on the diagonal, and the rows below it. */
typedef struct {
    const factor_kernels *kernels;
    const gram_kernels *gram;
    int64_t size;
    double *panels;
    column_range *columns; /* of each panel, in the square that is left */
    matrix_rows corner, below;
} factorisation;

static void lay_out(arena *from, void *owner) {
    factorisation *job = owner;
    int64_t width = job->gram->panel_width,
            columns = min64(BLOCK_COLUMNS, round_up(job->size, width));
    int64_t panels = ceil_div(max64(job->size - BLOCK_COLUMNS, 1), width);
    job->panels = arena_take(from, panels * width * columns, sizeof(double));
    job->columns = arena_take(from, panels, sizeof(column_range));
}

static int substitute_below(void *context, int64_t task) {
    const factorisation *job = context;
    int64_t first = task * SUBSTITUTION_ROWS;
    matrix_rows rows = {job->below.data + first * job->size,
                        min64(SUBSTITUTION_ROWS, job->below.count - first), job->size};
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    int status = job->kernels->substitute(FORWARD, job->corner, rows.data, rows,
                                          job->panels + first * BLOCK_COLUMNS);
    fpmode_restore(mode);
    return status;
}

/* The longest rows come first. */
static int update_rest(void *context, int64_t task) {
    const factorisation *job = context;
    int64_t width = job->gram->panel_width, stride = BLOCK_COLUMNS * width;
    int64_t row = (ceil_div(job->below.count, UPDATE_ROWS) - 1 - task) * UPDATE_ROWS;
    int64_t first = row / width, end = ceil_div(min64(row + UPDATE_ROWS, job->below.count), width);
    gram_product product = {
        .left = {job->panels + first * stride, job->columns + first, NULL, end - first},
        .right = {job->panels, job->columns, NULL, end},
        .samples = BLOCK_COLUMNS,
        .panel_stride = stride,
        .lower_only = true,
        .factor = -1,
        .sums = job->below.data + BLOCK_COLUMNS,
        .sums_stride = job->size};
    return elmark_run_update(job->gram->update, &product,
                             UPDATE_ROWS * BLOCK_COLUMNS * sizeof(double));
}

static int factor_blocks(factorisation *job, double *square, int *is_definite) {
    for (int64_t left = job->size;; square += BLOCK_COLUMNS * (job->size + 1)) {
        job->corner = (matrix_rows){square, min64(BLOCK_COLUMNS, left), job->size};
        fpmode mode = fpmode_enter(FLUSH_DENORMALS);
        *is_definite = job->kernels->factor(job->corner, job->panels);
        fpmode_restore(mode);
        left -= job->corner.count;
        if (!*is_definite || left == 0)
            return ELMARK_OK;
        job->below = (matrix_rows){square + BLOCK_COLUMNS * job->size, left, job->size};
        for (int64_t p = 0, width = job->gram->panel_width; p * width < left; p++)
            job->columns[p] = (column_range){p * width, min64(width, left - p * width)};
        TRY(elmark_parallel_for(ceil_div(left, SUBSTITUTION_ROWS), substitute_below, job));
        TRY(elmark_parallel_for(ceil_div(left, UPDATE_ROWS), update_rest, job));
    }
}

int elmark_factor(double *square, int64_t size, int *is_definite) {
    REQUIRE(square && is_definite, "an array is NULL");
    REQUIRE(size >= 1 && size <= INT32_MAX, "the size is out of range");
    factorisation job = {elmark_factor_kernels(ELMARK_FLOAT64), elmark_gram_kernels(ELMARK_FLOAT64),
                         size};
    void *memory = arena_allocate(lay_out, &job);
    int status = memory ? factor_blocks(&job, square, is_definite) : ELMARK_NO_MEMORY;
    elmark_release(memory);
    return elmark_report(status);
}
