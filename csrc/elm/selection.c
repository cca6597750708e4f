#include "elm/selection.h"

#include "elm/split.h"
#include "runtime/dispatch.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/status.h"

ELMARK_DISPATCH(selection_kernels, elmark_selection_kernels)

enum { MAX_TASKS = 64, SCORING_WORK = 8 };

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
