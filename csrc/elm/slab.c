/* HH and TH, a block of samples at a time: pack, project, update. The tasks of each step write
 * different entries, so their number changes no bit.
 *
 * Rounded panels are also encoded as integers, which wait for several blocks and are then
 * multiplied with one another. Every other product is in floating point. */
#include "elm/slab.h"

#include <math.h>

#include "elm/values.h"
#include "linalg/matrix.h"
#include "runtime/fpmode.h"
#include "runtime/pool.h"
#include "runtime/status.h"

enum { MAX_PROJECTION_TASKS = 64 }; /* each panel of a task prefetches the next */
enum { ENOUGH_SLABS = 8 };          /* to occupy the threads with whole rows of the sums */

/* Columns of a matrix in panels. */
typedef struct {
    char *data, *converted;
    column_range *columns;
    const elmark_neuron_kind *kinds;
    int64_t stride;    /* values from one panel to the next */
    split left, right; /* into the runs of tasks, as either operand */
} panel_block;

typedef struct {
    const accumulation *job;
    elmark_sums sums;
    int64_t capacity, code_capacity; /* rows of a block, and of the integer panels */
    packed_inputs inputs;
    panel_block h, t, codes;
    double *gains;       /* square roots of the weights, or NULL */
    int64_t first, rows; /* the block in hand */
    int64_t coded_rows;  /* before it, that wait in `codes` */
    split packing, projection;
} slab;

static split runs_of(int64_t panels, int64_t longest) {
    return (split){panels, 1, ceil_div(panels, longest)};
}

static panel_block take_panels(arena *from, const slab *work, int64_t panels, int64_t rows,
                               int64_t columns) {
    size_t bytes = elmark_real_bytes(work->job->precision);
    int64_t width = work->job->gram->panel_width;
    panel_block block = {.stride = rows * width};
    int64_t run = work->job->gram->left_bytes / (block.stride * bytes);
    block.left = runs_of(panels, run);
    int64_t parts = work->job->slabs.tasks < ENOUGH_SLABS ? 2 : 1; /* each slices the left anew */
    block.right = runs_of(panels, clamp64(panels / parts, run, 16 * run));
    block.data = arena_take(from, panels * block.stride, bytes);
    block.converted = arena_take(from, work->capacity * columns, bytes);
    block.columns = arena_take(from, panels, sizeof(column_range));
    for (int64_t p = 0; block.columns && p * width < columns; p++)
        block.columns[p] = (column_range){p * width, min64(width, columns - p * width)};
    return block;
}

static void lay_out(arena *from, void *owner) {
    slab *work = owner;
    const accumulation *job = work->job;
    int64_t rows = round_up(work->capacity, ROW_UNIT) + (job->winograd ? WINOGRAD_EXTRA_ROWS : 0);
    work->h = take_panels(from, work, job->h_panels, rows, job->elm ? 0 : job->neurons);
    work->t = take_panels(from, work, job->t_panels, rows, job->outputs);
    work->gains = job->weights ? arena_take(from, work->capacity, sizeof(double)) : NULL;
    if (job->elm) {
        work->inputs = elmark_take_packed_inputs(from, job->elm, work->capacity);
        work->h.columns = job->elm->columns;
    }
    if (job->integers) {
        rows = ceil_div(work->code_capacity, job->integers->depth) + 1;
        work->codes = take_panels(from, work, job->h_panels, rows, 0);
        work->codes.columns = job->elm->columns;
        work->codes.kinds = work->h.kinds = job->elm->kinds;
    }
}

static bool pack_columns(const slab *work, const elmark_matrix *matrix, panel_block to, int64_t at,
                         int64_t count) {
    const accumulation *job = work->job;
    size_t bytes = elmark_real_bytes(job->precision);
    const void *rows = elmark_matrix_rows(matrix, work->first + at, count, NULL, job->precision,
                                          to.converted + at * matrix->columns * bytes);
    return job->gram->pack(rows, count, matrix->columns, work->gains ? work->gains + at : NULL,
                           to.data + at * job->gram->panel_width * bytes, to.stride);
}

static int pack_rows(void *context, int64_t task) {
    const slab *work = context;
    const accumulation *job = work->job;
    int64_t at = split_start(work->packing, task),
            count = split_start(work->packing, task + 1) - at;
    for (int64_t row = at; work->gains && row < at + count; row++)
        work->gains[row] = sqrt(job->weights[work->first + row]);
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    bool in_range = job->elm ? job->elm->kernels->pack(job->elm, job->x, work->first + at, count,
                                                       &work->inputs, at)
                             : pack_columns(work, job->x, work->h, at, count);
    in_range &= !job->t || pack_columns(work, job->t, work->t, at, count);
    fpmode_restore(mode);
    return in_range ? elmark_poll() : ELMARK_INVALID;
}

static char *panel_at(const slab *work, panel_block block, int64_t panel) {
    return block.data + panel * block.stride * elmark_real_bytes(work->job->precision);
}

static void project_panel(const slab *work, int64_t p, void *h) {
    const elmark_elm *elm = work->job->elm;
    elm->kernels->project(elm, &work->inputs, work->rows, p, work->gains, h,
                          work->job->gram->panel_width);
    if (work->job->integers && rounding_of(elm->kinds[p]).steps) {
        void *codes = panel_at(work, work->codes, p);
        work->job->integers->encode(elm->kinds[p], h, work->rows, work->coded_rows, codes,
                                    work->codes.stride);
    }
}

/* The panels of H, and then those of T. */
static int finish_panels(void *context, int64_t task) {
    const slab *work = context;
    const accumulation *job = work->job;
    int64_t end = split_start(work->projection, task + 1);
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    for (int64_t p = split_start(work->projection, task); p < end; p++) {
        bool is_h = p < job->h_panels;
        void *panel =
            is_h ? panel_at(work, work->h, p) : panel_at(work, work->t, p - job->h_panels);
        if (is_h)
            project_panel(work, p, panel);
        if (job->winograd)
            job->winograd->prepare(panel, work->rows, work->h.stride);
    }
    fpmode_restore(mode);
    return elmark_poll();
}

int elmark_run_update(gram_update *kernel, const gram_product *product, int64_t left_bytes) {
    void *workspace = elmark_allocate(left_bytes);
    if (!workspace)
        return ELMARK_NO_MEMORY;
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    kernel(product, workspace);
    fpmode_restore(mode);
    elmark_release(workspace);
    return elmark_poll();
}

/* One product of panels, whose tasks are a grid that runs from the long rows to the short ones. */
typedef struct {
    const slab *work;
    gram_update *kernel;
    const panel_block *left, *right;
    int64_t samples;
} update;

static panel_run run_of(const slab *work, const panel_block *block, split panels, int64_t task) {
    int64_t first = split_start(panels, task);
    return (panel_run){panel_at(work, *block, first), block->columns + first,
                       block->kinds ? block->kinds + first : NULL,
                       split_start(panels, task + 1) - first};
}

static int64_t tasks_of(const update *step) {
    return step->left->left.tasks * step->right->right.tasks;
}

/* The context is a list of updates, whose tasks follow one another. */
static int update_sums(void *context, int64_t task) {
    const update *step = context;
    for (; task >= tasks_of(step); step++)
        task -= tasks_of(step);
    const slab *work = step->work;
    split left = step->left->left, right = step->right->right;
    bool is_hh = step->left == step->right;
    gram_product product = {.left =
                                run_of(work, step->left, left, left.tasks - 1 - task / right.tasks),
                            .right = run_of(work, step->right, right, task % right.tasks),
                            .samples = step->samples,
                            .panel_stride = step->right->stride,
                            .lower_only = is_hh,
                            .factor = work->job->factor,
                            .sums = is_hh ? work->sums.hh : work->sums.th,
                            .sums_stride = is_hh ? work->sums.hh_stride : work->job->neurons};
    if (is_hh && product.left.columns + product.left.count <= product.right.columns)
        return ELMARK_OK; /* above the diagonal */
    return elmark_run_update(step->kernel, &product, work->job->gram->left_bytes);
}

/* On this thread alone if the pool is busy with other slabs, or the step is too small to share. */
static int run_step(const slab *work, int64_t tasks, elmark_task task, void *context,
                    int64_t step_work) {
    if (work->job->slabs.tasks < MAX_SLABS && step_work >= 2 * TASK_WORK)
        return elmark_parallel_for(tasks, task, context);
    for (int64_t i = 0; i < tasks; i++)
        TRY(task(context, i));
    return ELMARK_OK;
}

static int add_block(slab *work, bool is_last) {
    const accumulation *job = work->job;
    int64_t row_work = (job->x->columns + job->outputs) * COPY_WORK;
    work->packing = split_work(work->rows, ROW_UNIT, row_work, INT64_MAX);
    TRY(run_step(work, work->packing.tasks, pack_rows, work, work->rows * row_work));
    if (job->elm) {
        int64_t panels = job->h_panels + (job->winograd ? job->t_panels : 0);
        int64_t panel_work =
            work->rows * job->gram->panel_width * (job->elm->inputs + ACTIVATION_WORK);
        work->projection =
            split_work(panels, ceil_div(panels, MAX_PROJECTION_TASKS), panel_work, INT64_MAX);
        TRY(run_step(work, work->projection.tasks, finish_panels, work, panels * panel_work));
    }
    gram_update *in_floats = job->winograd ? job->winograd->update : job->gram->update;
    update steps[3];
    int64_t count = 0, tasks = 0;
    work->coded_rows += work->rows;
    if (job->integers && (is_last || work->coded_rows == work->code_capacity)) {
        steps[count++] =
            (update){work, job->integers->update, &work->codes, &work->codes, work->coded_rows};
        work->coded_rows = 0;
    }
    if (!job->is_all_rounded)
        steps[count++] = (update){work, in_floats, &work->h, &work->h, work->rows};
    steps[count++] = (update){work, in_floats, &work->t, &work->h, work->rows};
    for (int64_t i = 0; i < count; i++)
        tasks += tasks_of(steps + i);
    return run_step(work, tasks, update_sums, steps,
                    work->rows * job->neurons * (job->neurons / 2 + job->outputs));
}

static slab slab_for(const accumulation *job, int64_t rows) {
    int64_t block = job->gram->block_rows;
    return (slab){.job = job,
                  .capacity = min64(block, rows),
                  .code_capacity = job->integers ? min64(job->integers->blocks * block, rows) : 0};
}

int elmark_add_slab(const accumulation *job, int64_t first, int64_t end, elmark_sums sums) {
    slab work = slab_for(job, end - first);
    work.sums = sums;
    void *memory = arena_allocate(lay_out, &work);
    int status = memory ? ELMARK_OK : ELMARK_NO_MEMORY;
    for (work.first = first; work.first < end && status == ELMARK_OK; work.first += work.rows) {
        work.rows = min64(work.capacity, end - work.first);
        status = add_block(&work, work.first + work.rows == end);
    }
    elmark_release(memory);
    return status;
}

size_t elmark_slab_bytes(const accumulation *job, int64_t rows) {
    slab largest = slab_for(job, rows);
    return arena_size(lay_out, &largest) + job->gram->left_bytes;
}
