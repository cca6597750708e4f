/* Runs a band's task: forward with checkpoints, then backward a segment at a time. */
#include "hmm/band/forward_backward.h"
#include "hmm/band/viterbi.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/status.h"

/* A lattice up to this size is kept whole: writing it costs less than computing it again. */
enum { WHOLE_PATH_LATTICE_BYTES = 768 << 10, WHOLE_SUM_LATTICE_BYTES = 4 << 20 };

static int64_t message_vectors(const band_workspace *w) { return w->n_strips * w->parts * ROWS; }

/* Segments are as long as makes the checkpoints and one lattice smallest together. A path's lattice
 * is only as wide as its segment is long. */
static void plan_segments(band_workspace *w) {
    const band_task *task = w->task;
    int64_t frames = round_up(w->n_frames, BLOCK), strips = w->n_strips;
    w->cell_vectors = task->path ? ROWS : task->posteriors ? BAND_STEPS * ROWS : 0;
    double bytes = (double)frames * (double)strips * w->cell_vectors * sizeof(vec);
    w->segment = frames;
    if (bytes > (task->path ? WHOLE_PATH_LATTICE_BYTES : WHOLE_SUM_LATTICE_BYTES)) {
        double best =
            task->path ? cbrt((double)frames * (double)strips * STRIP / 4) : sqrt((double)frames);
        w->segment = min64(round_up((int64_t)best + 1, BLOCK), frames);
        if (task->path && w->segment < frames)
            strips = min64(strips, w->reach * w->segment / STRIP + 2);
    }
    w->lattice_size = w->segment * strips;
}

static void lay_out_columns(arena *memory, const band_workspace *w, column_block *block,
                            int64_t n_columns) {
    size_t slots = min64(n_columns, w->task->graph.n_states) + 1;
    block->column_of_slot = arena_take(memory, slots, sizeof(int));
    block->slot_of_state = arena_take(memory, w->n_strips * STRIP, sizeof(int));
    block->values = arena_take(memory, slots * BLOCK, sizeof(real));
}

static void lay_out(arena *memory, void *owner) {
    band_workspace *w = owner;
    const band_task *task = w->task;
    int64_t n = task->graph.n_states, n_columns = task->scores.columns;
    lay_out_columns(memory, w, &w->scores, n_columns);
    if (task->posteriors)
        lay_out_columns(memory, w, &w->posteriors,
                        task->form == POSTERIORS_BY_STATE ? n : n_columns);
    w->slot_of_column = arena_take(memory, max64(n, n_columns), sizeof(int));
    w->weights = arena_take(memory, BAND_STEPS * message_vectors(w), sizeof(vec));
    w->message = arena_take(memory, message_vectors(w), sizeof(vec));
    w->posterior = arena_take(memory, task->path ? 0 : w->n_strips * ROWS, sizeof(vec));
    if (task->counts)
        w->step_counts = arena_take(memory, w->n_strips * BAND_STEPS * STRIP, sizeof(double));
    w->carry = arena_take(memory, BLOCK * SPILL * w->parts, sizeof(vec));
    w->tile = arena_take(memory, WIDTH * ROWS, sizeof(vec));
    w->checkpoints =
        arena_take(memory, ceil_div(w->n_frames, w->segment) * message_vectors(w), sizeof(vec));
    w->lattice = arena_take(memory, w->lattice_size * w->cell_vectors, sizeof(vec));
}

/* Stores a strip's log weights of one step, or with `step` -1 those of the start. */
static void put_weights(const band_workspace *w, int64_t strip, int step, vec *out) {
    const band *graph = &w->task->graph;
    for (int64_t at = 0, i = strip * STRIP; at < STRIP; at++, i++)
        ((real *)out)[striped(at)] = (real)(i >= graph->n_states ? -INFINITY
                                            : step < 0           ? band_start(graph, i)
                                                                 : band_step(graph, step, i));
    for (int r = 0; w->parts == 2 && r < ROWS; r++) {
        vextended weight = v_exp_extended(out[r]);
        out[r] = weight.exponent, out[ROWS + r] = weight.mantissa;
    }
}

static void prepare(band_workspace *w) {
    const band_task *task = w->task;
    assign_slots(w, &w->scores, false);
    if (task->posteriors)
        assign_slots(w, &w->posteriors, task->form == POSTERIORS_BY_STATE);
    memset(w->tile, 0, WIDTH * ROWS * sizeof(vec));
    int size = w->parts * ROWS;
    for (int64_t strip = 0; strip < w->n_strips; strip++) {
        put_weights(w, strip, -1, w->message + strip * size);
        for (int k = 0; k < BAND_STEPS; k++)
            if (has_weight(task->graph.shape, k) && has_step(task->graph.shape, k, 1))
                put_weights(w, strip, k, w->weights + (strip * BAND_STEPS + k) * size);
    }
}

/* Keeps the highest logarithm or exponent at 0, where a long sequence would use up the digits.
 * Returns what it takes out. */
static real rescale(const band_workspace *w, range strips) {
    int size = w->parts * ROWS;
    vec highest = v_set(-INFINITY);
    for (vec *at = w->message + strips.first * size; at < w->message + strips.end * size;
         at += size)
        highest = v_max(highest, v_max(v_max(at[0], at[1]), v_max(at[2], at[3])));
    highest = v_across_max(highest);
    if (!isfinite(highest[0]))
        return highest[0];
    for (vec *at = w->message + strips.first * size; at < w->message + strips.end * size;
         at += size)
        EACH_ROW(r) at[r] -= highest;
    return highest[0];
}

static void forward_block(band_workspace *w, int64_t t, range strips, bool keep) {
    int count = (int)min64(BLOCK, w->n_frames - t),
        n_steps = (int)min64(BLOCK, w->n_frames - 1 - t);
    band_shape shape = w->task->graph.shape;
    for (int at = 0; at < BLOCK * SPILL; at++)
        if (w->task->path)
            w->carry[at] = v_set(-INFINITY);
        else
            ((vextended *)w->carry)[at] = (vextended){v_zero(), v_set(-INFINITY)};
    for (int64_t strip = strips.first; strip < strips.end; strip++) {
        vec *lattice = keep ? lattice_at(w, t, strip) : NULL;
        if (w->task->path)
            maximise(w, strip, count, n_steps, lattice);
        else
            BY_SHAPE(shape, sum_strip, w, strip, count, n_steps, lattice);
    }
    w->log_scale += rescale(w, strips);
}

static void aim_lattice(band_workspace *w, int64_t first, int64_t end) {
    w->frames = (range){first, end};
    w->strips = (range){strips_of_block(w, first).first, ceil_div(w->goal.end, STRIP)};
}

static int poll_after_block(range strips) {
    return elmark_poll_after((strips.end - strips.first) * ROWS * BLOCK);
}

/* The first pass, which also checks every score that a state reads. */
static int forward(band_workspace *w) {
    bool keep = w->cell_vectors && w->segment >= w->n_frames;
    size_t vectors = message_vectors(w);
    aim_lattice(w, 0, w->n_frames);
    for (int64_t t = 0; t < w->n_frames; t += BLOCK) {
        if (t % w->segment == 0)
            memcpy(w->checkpoints + t / w->segment * vectors, w->message, vectors * sizeof(vec));
        if (!read_scores(w, t, (int)min64(BLOCK, w->n_frames - t), (range){0, w->scores.n_slots}))
            return ELMARK_INVALID;
        range strips = strips_of_block(w, t);
        if (w->log_scale > -INFINITY)
            forward_block(w, t, strips, keep);
        TRY(t % (64 * BLOCK) ? poll_after_block(strips) : elmark_poll());
    }
    return ELMARK_OK;
}

static int recompute(band_workspace *w, int64_t first) {
    aim_lattice(w, first, min64(first + w->segment, w->n_frames));
    size_t size = w->parts * ROWS, at = w->strips.first * size;
    memcpy(w->message + at, w->checkpoints + first / w->segment * message_vectors(w) + at,
           (w->strips.end - w->strips.first) * size * sizeof(vec));
    for (int64_t t = first; t < w->frames.end; t += BLOCK) {
        range strips = strips_of_block(w, t);
        reread_scores(w, t, (int)min64(BLOCK, w->n_frames - t), strips);
        forward_block(w, t, strips, true);
        TRY(poll_after_block(strips));
    }
    return elmark_poll();
}

/* `ends` is the goal that the first pass had. */
static int backward(band_workspace *w, range ends) {
    for (int64_t first = (w->n_frames - 1) / w->segment * w->segment; first >= 0;
         first -= w->segment) {
        range end_goal = w->segment < w->n_frames ? w->goal : ends;
        if (w->segment < w->n_frames)
            TRY(recompute(w, first));
        if (w->task->path) {
            BY_SHAPE(w->task->graph.shape, backtrace, w);
            continue;
        }
        for (int64_t t = (w->frames.end - 1) / BLOCK * BLOCK; t >= first; t -= BLOCK) {
            /* The lattice has only the strips that can lead to the segment's end. */
            int64_t lowest = max64(end_goal.first - w->reach * (w->frames.end - t), 0) / STRIP;
            smooth_block(w, t, lowest);
            TRY(elmark_poll_after(BLOCK * max64(w->task->scores.columns, w->task->graph.n_states) /
                                  16));
        }
    }
    return ELMARK_OK;
}

static int backward_with_counts(band_workspace *w, range ends) {
    memset(w->step_counts, 0, w->n_strips * BAND_STEPS * STRIP * sizeof(double));
    count_states(w, END_COUNTS);
    TRY(backward(w, ends));
    count_states(w, START_COUNTS);
    count_steps(w);
    return ELMARK_OK;
}

static int solve(band_workspace *w, double *total) {
    range ends = w->goal;
    prepare(w);
    TRY(forward(w));
    *total = w->log_scale == -INFINITY ? -INFINITY : w->task->path ? finish_best(w) : finish_sum(w);
    if (!(*total < INFINITY))
        return ELMARK_INVALID;
    if (*total == -INFINITY || !w->cell_vectors)
        return ELMARK_OK;
    return w->task->counts ? backward_with_counts(w, ends) : backward(w, ends);
}

static int run(const band_task *task, double *total) {
    const band *graph = &task->graph;
    int64_t n = graph->n_states;
    band_workspace w = {
        task,       ceil_div(n, STRIP), task->scores.rows, .parts = task->path ? 1 : 2,
        .reach = 1, .goal = {n - 1, n}};
    for (int64_t i = 0; i < n; i++) {
        w.reach = band_step(graph, 2, i) > -INFINITY ? 2 : w.reach;
        w.last_start = band_start(graph, i) > -INFINITY ? i : w.last_start;
        w.goal.first = band_end(graph, i) > -INFINITY ? min64(w.goal.first, i) : w.goal.first;
    }
    plan_segments(&w);
    void *memory = arena_allocate(lay_out, &w);
    if (!memory)
        return ELMARK_NO_MEMORY;
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    int status = solve(&w, total);
    fpmode_restore(mode);
    elmark_release(memory);
    return status;
}

const band_kernels VARIANT(elmark_band_kernels) = {run};
