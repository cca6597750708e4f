#include "elm/selection.h"

#include "elm/split.h"
#include "linalg/matrix.h"
#include "runtime/dispatch.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/status.h"

ELMARK_DISPATCH(selection_kernels, elmark_selection_kernels)

enum { MAX_TASKS = 64, SCORING_WORK = 8 };

typedef struct {
    const selection_kernels *kernels;
    const double *factor;
    const elmark_matrix *h;
    double *q;
    split rows;
} substitution;

static int substitute_rows(void *context, int64_t task) {
    const substitution *job = context;
    int64_t neurons = job->h->columns, end = split_start(job->rows, task + 1);
    void *workspace = elmark_allocate(SUBSTITUTION_ROWS * neurons * sizeof(double));
    int status = workspace ? ELMARK_OK : ELMARK_NO_MEMORY;
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    for (int64_t first = split_start(job->rows, task); first < end && status == ELMARK_OK;
         first += SUBSTITUTION_ROWS) {
        int64_t rows = min64(SUBSTITUTION_ROWS, end - first);
        double *q = job->q + first * neurons;
        const double *h = elmark_matrix_rows(job->h, first, rows, NULL, ELMARK_FLOAT64, q);
        status = job->kernels->substitute(job->factor, neurons, h, rows, q, workspace);
    }
    fpmode_restore(mode);
    elmark_release(workspace);
    return status;
}

int elmark_forward_substitute(const double *factor, const elmark_matrix *h, double *q) {
    TRY(elmark_matrix_check(h, "H"));
    if (h->rows == 0 || h->columns == 0)
        return ELMARK_OK;
    REQUIRE(factor && q, "an array is NULL");
    substitution job = {
        elmark_selection_kernels(ELMARK_FLOAT64), factor, h, q,
        split_work(h->rows, SUBSTITUTION_ROWS, h->columns * h->columns / 2, MAX_TASKS)};
    return elmark_report(elmark_parallel_for(job.rows.tasks, substitute_rows, &job));
}

typedef struct {
    const selection_kernels *kernels;
    const elmark_scoring *scoring;
    split samples;
    double *errors; /* tasks x neurons */
} curve;

static int score_samples(void *context, int64_t task) {
    const curve *job = context;
    int64_t neurons = job->scoring->neurons, vectors = neurons + 2 * job->scoring->outputs;
    void *workspace = elmark_allocate(vectors * job->kernels->lanes * sizeof(double));
    if (!workspace)
        return ELMARK_NO_MEMORY;
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    int status = job->kernels->score(job->scoring, split_start(job->samples, task),
                                     split_start(job->samples, task + 1),
                                     job->errors + task * neurons, workspace);
    fpmode_restore(mode);
    elmark_release(workspace);
    return status;
}

int elmark_elm_error_curve(const elmark_scoring *scoring, double *errors) {
    REQUIRE(scoring && errors && scoring->q && scoring->z && scoring->t && scoring->loss_weights &&
                scoring->training_weights,
            "an array is NULL");
    REQUIRE(scoring->loss >= ELMARK_SQUARED_ERROR && scoring->loss <= ELMARK_WRONG_LABELS,
            "unknown loss");
    REQUIRE(scoring->samples >= 0 && scoring->neurons >= 1 && scoring->outputs >= 1,
            "a size is out of range");
    int64_t neurons = scoring->neurons,
            sample_work = neurons * (scoring->outputs + 2) * SCORING_WORK;
    curve job = {.kernels = elmark_selection_kernels(ELMARK_FLOAT64), .scoring = scoring};
    job.samples = split_work(scoring->samples, job.kernels->lanes, sample_work, MAX_TASKS);
    job.errors = elmark_allocate(job.samples.tasks * neurons * sizeof(double));
    int status =
        job.errors ? elmark_parallel_for(job.samples.tasks, score_samples, &job) : ELMARK_NO_MEMORY;
    if (status == ELMARK_OK)
        sum_shares(job.errors, job.samples.tasks, neurons, errors);
    elmark_release(job.errors);
    return elmark_report(status);
}
