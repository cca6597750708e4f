/* The losses of given outputs, in one pass that also checks their range. */
#include <string.h>

#include "elm/selection.h"
#include "elm/split.h"
#include "elm/values.h"
#include "linalg/matrix.h"
#include "runtime/dispatch.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/status.h"

ELMARK_DISPATCH(selection_kernels, elmark_selection_kernels)

enum { MAX_TASKS = 16, BLOCK_VALUES = 2048, VALUE_WORK = 16 };

typedef struct {
    const selection_kernels *kernels;
    elmark_loss loss;
    const elmark_matrix *t, *y;
    int64_t groups;
    split rows;
    double *tallies; /* tasks x 2 x groups */
} comparison;

static int compare_rows(void *context, int64_t task) {
    const comparison *job = context;
    int64_t outputs = job->t->columns, block = ceil_div(BLOCK_VALUES, outputs);
    int64_t end = split_start(job->rows, task + 1);
    /* A tally of its own, as those of the tasks share cache lines. */
    double *tally = elmark_allocate(2 * (job->groups + block * outputs) * sizeof(double));
    if (!tally)
        return ELMARK_NO_MEMORY;
    memset(tally, 0, 2 * job->groups * sizeof(double));
    double *t_buffer = tally + 2 * job->groups, *y_buffer = t_buffer + block * outputs;
    int status = ELMARK_OK;
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    for (int64_t first = split_start(job->rows, task); first < end && status == ELMARK_OK;
         first += block) {
        int64_t rows = min64(block, end - first);
        const double *t = elmark_matrix_rows(job->t, first, rows, NULL, ELMARK_FLOAT64, t_buffer);
        const double *y = elmark_matrix_rows(job->y, first, rows, NULL, ELMARK_FLOAT64, y_buffer);
        bool in_range = job->kernels->tally(job->loss, t, y, rows, outputs, job->groups, tally);
        status = in_range ? elmark_poll() : ELMARK_INVALID;
    }
    fpmode_restore(mode);
    memcpy(job->tallies + task * 2 * job->groups, tally, 2 * job->groups * sizeof(double));
    elmark_release(tally);
    return status;
}

int elmark_elm_tally(elmark_loss loss, const elmark_matrix *t, const elmark_matrix *y, int by_class,
                     double *tally) {
    TRY(elmark_matrix_check(t, "T"));
    TRY(elmark_matrix_check(y, "Y"));
    REQUIRE(t->rows == y->rows && t->columns == y->columns && t->columns >= 1 &&
                t->columns <= INT32_MAX,
            "T and Y must have the same shape, with at least one column");
    REQUIRE((unsigned)loss <= ELMARK_WRONG_LABELS, "unknown loss");
    REQUIRE(!by_class || loss == ELMARK_WRONG_CLASS, "only wrong classes are tallied by class");
    REQUIRE(tally, "the tally is NULL");
    comparison job = {.kernels = elmark_selection_kernels(ELMARK_FLOAT64),
                      .loss = loss,
                      .t = t,
                      .y = y,
                      .groups = by_class ? t->columns : 1,
                      .rows = split_work(t->rows, 1, t->columns * VALUE_WORK, MAX_TASKS)};
    int64_t size = 2 * job.groups;
    job.tallies = elmark_allocate(job.rows.tasks * size * sizeof(double));
    int status =
        job.tallies ? elmark_parallel_for(job.rows.tasks, compare_rows, &job) : ELMARK_NO_MEMORY;
    if (status == ELMARK_OK)
        sum_shares(job.tallies, job.rows.tasks, size, tally);
    elmark_release(job.tallies);
    if (status == ELMARK_INVALID) {
        TRY(elmark_check_values(t, "T", ELMARK_FLOAT64, NULL, NULL));
        TRY(elmark_check_values(y, "Y", ELMARK_FLOAT64, NULL, NULL));
    }
    return elmark_report(status);
}
