/* The sufficient statistics of an emission family, under weights that no recursion has made. */
#include <string.h>

#include "hmm/emissions/panel.h"
#include "hmm/fit/fit.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/status.h"

enum { MOST_STEPS = 16 };

typedef struct {
    const emissions *family;
    int steps;
    panel weights;
    void *scratch;
} workspace;

static void lay_out(arena *memory, void *owner) {
    workspace *self = owner;
    const emissions *family = self->family;
    self->weights.data = arena_take(memory, self->steps * self->weights.stride, sizeof(real));
    self->scratch =
        arena_take(memory, family->scratch_bytes + self->steps * family->scratch_bytes_per_step, 1);
}

/* A lane that would pass the last frame starts earlier, and gives the repeated frames no weight. */
static void load_weights(const workspace *work, const weighted_frames *data, int64_t start,
                         frame_block *block) {
    int64_t n = work->family->n_emitters;
    memset(work->weights.data, 0, work->steps * work->weights.stride * sizeof(real));
    for (int lane = 0; lane < PANEL_LANES; lane++) {
        int64_t own = start + lane * work->steps;
        int64_t first = block->first[lane] = min64(own, data->frames->rows - work->steps);
        for (int64_t t = own; t < first + work->steps; t++) {
            real *weights = panel_row(work->weights, t - first, 0) + lane;
            if (data->labels && data->labels[t] >= 0 && data->labels[t] < n)
                weights[data->labels[t] * PANEL_LANES] = 1;
            for (int64_t i = 0; data->weights && i < n; i++)
                weights[i * PANEL_LANES] = (real)data->weights[t * n + i];
        }
    }
}

static int accumulate(const emissions *family, const weighted_frames *data, double *sums) {
    int64_t n_frames = data->frames->rows;
    workspace work = {family, (int)min64(MOST_STEPS, ceil_div(n_frames, PANEL_LANES)),
                      .weights.stride = panel_stride(family->n_emitters)};
    void *memory = arena_allocate(lay_out, &work);
    int status = memory ? ELMARK_OK : ELMARK_NO_MEMORY;
    frame_block block = {data->frames, .steps = work.steps, .failure = &status};
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    for (int64_t t = 0; t < n_frames && status == ELMARK_OK; t += work.steps * PANEL_LANES) {
        load_weights(&work, data, t, &block);
        family->kernels->accumulate(family, &block, work.weights, sums, work.scratch);
        status = status == ELMARK_OK ? elmark_poll() : status;
    }
    fpmode_restore(mode);
    elmark_release(memory);
    return status;
}

const statistics_kernel VARIANT(elmark_statistics_kernel) = {accumulate};
