/* The reversed chain gives each frame's backward variable up to a factor. The factor follows from
 * the sum of alpha * beta over the states being c, so no error carries from frame to frame. */
#include "hmm/recursion/layout.h"
#include "hmm/recursion/recursion.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/pool.h"

typedef struct {
    int64_t n_frames, frames_per_task;
    ptrdiff_t n;
    const real *log_alpha, *log_c;
    real *log_beta;
} beta_rows;

/* Scales the frames of a block. `room` has 2 (N + 1) rows a step. */
static void scale_block(const beta_rows *all, const int64_t *first, int steps, real *room) {
    ptrdiff_t n = all->n, stride = n * LANES;
    panel sums = {room, stride}, beta = {room + steps * stride, stride};
    real *highest = room + 2 * steps * stride, *totals = highest + steps * LANES;
    lane_runs alpha_runs = {.stride = n, .columns = n}, beta_runs = alpha_runs;
    for (int lane = 0; lane < LANES; lane++) {
        alpha_runs.lanes[lane] = (real *)all->log_alpha + first[lane] * n;
        beta_runs.lanes[lane] = all->log_beta + first[lane] * n;
    }
    panel_gather(sums, &alpha_runs, steps);
    panel_gather(beta, &beta_runs, steps);
    for (ptrdiff_t at = 0; at < steps * stride; at += WIDTH)
        v_store(room + at, v_load(room + at) + v_load(panel_row(beta, 0, 0) + at));
    panel_subtract_highest(room, steps, n, highest);
    panel_exp(room, steps * n, room);
    for (int s = 0; s < steps; s++)
        EACH_VECTOR(v) row_store(totals, s, v, message_sum(panel_row(sums, s, 0), n, v));
    panel_log(totals, steps, totals);
    for (int s = 0; s < steps; s++) {
        real *step = panel_row(beta, s, 0), log_c[LANES];
        for (int lane = 0; lane < LANES; lane++)
            log_c[lane] = all->log_c[first[lane] + s];
        EACH_VECTOR(v) {
            vec rest = row_load(log_c, 0, v) - row_load(totals, s, v);
            for (ptrdiff_t i = 0; i < n; i++)
                row_store(step, i, v, row_load(step, i, v) - row_load(highest, s, v) + rest);
        }
    }
    panel_scatter(&beta_runs, beta, steps);
}

static int scale_share(void *context, int64_t task) {
    const beta_rows *all = context;
    int64_t frame = task * all->frames_per_task,
            end = min64(frame + all->frames_per_task, all->n_frames);
    int most_steps = (int)ceil_div(128, all->n);
    real *room = elmark_allocate(2 * (all->n + 1) * most_steps * PANEL_ROW_BYTES);
    if (!room)
        return ELMARK_NO_MEMORY;
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    while (frame < end) {
        /* In the last step, spare lanes repeat the last frame. */
        int64_t first[LANES], steps = clamp64((end - frame) / LANES, 1, most_steps);
        for (int lane = 0; lane < LANES; lane++)
            first[lane] = min64(frame + lane * steps, end - 1);
        scale_block(all, first, (int)steps, room);
        frame += LANES * steps;
    }
    fpmode_restore(mode);
    elmark_release(room);
    return elmark_poll();
}

static int scale_log_beta(int64_t n_frames, int n_states, const void *log_alpha, const void *log_c,
                          void *log_beta) {
    beta_rows all = {n_frames, round_up(ceil_div(1 << 15, n_states), LANES),
                     n_states, log_alpha,
                     log_c,    log_beta};
    return elmark_parallel_for(ceil_div(n_frames, all.frames_per_task), scale_share, &all);
}

const log_beta_kernel VARIANT(elmark_log_beta_kernel) = {scale_log_beta};
