/* Fits many discrete HMMs to the same symbols, with a task for each vector of them. */
#include "hmm/init/lanes.h"
#include "hmm/init/groups.h"
#include "runtime/dispatch.h"
#include "runtime/fpmode.h"
#include "runtime/pool.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

ELMARK_DISPATCH(lane_kernel, elmark_lane_kernel)

typedef struct {
    const elmark_discrete_search *task;
    const lane_kernel *kernel;
    double *log_probs;
    uint8_t *paths;
} request;

static int fit_vector(void *context, int64_t index) {
    const request *self = context;
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    int first = (int)index * self->kernel->lanes;
    int status = self->kernel->fit(self->task, first, self->log_probs, self->paths);
    fpmode_restore(mode);
    return status;
}

static int check(const elmark_discrete_search *task, const uint8_t *paths) {
    REQUIRE(task->n_states > 0 && task->n_states <= ELMARK_MAX_DISCRETE_STATES,
            "n_states is %d, not from 1 to %d", task->n_states, ELMARK_MAX_DISCRETE_STATES);
    REQUIRE(task->n_symbols > 0 && task->n_symbols <= 1 << 16 && task->n_models > 0,
            "n_symbols must be from 1 to 65536, and n_models positive");
    REQUIRE(task->n_sequences > 0 && task->offsets[0] == 0, "offsets must begin with 0");
    for (int64_t i = 0; i < task->n_sequences; i++)
        REQUIRE(task->offsets[i] < task->offsets[i + 1], "offsets must rise");
    int64_t n_frames = task->offsets[task->n_sequences];
    for (int64_t i = 0; task->from_paths && i < n_frames * task->n_models; i++)
        REQUIRE(paths[i] < task->n_states, "a path has the state %d", paths[i]);
    return elmark_check_labels(task->symbols, n_frames, 0, task->n_symbols, "symbols");
}

int elmark_discrete_paths(const elmark_discrete_search *task, double *log_probs, uint8_t *paths) {
    REQUIRE(task && task->symbols && task->offsets && log_probs && paths, "an argument is NULL");
    TRY(check(task, paths));
    request self = {task, elmark_lane_kernel(ELMARK_FLOAT32), log_probs, paths};
    int64_t n_vectors = ceil_div(task->n_models, self.kernel->lanes);
    return elmark_report(elmark_parallel_for(n_vectors, fit_vector, &self));
}
