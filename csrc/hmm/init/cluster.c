/* Finds the clusters of each group from a sample, and then labels all of its points. */
#include "hmm/init/cluster.h"

#include <string.h>

#include "hmm/init/groups.h"
#include "runtime/dispatch.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

ELMARK_DISPATCH(block_kernels, elmark_block_kernels)

enum { LLOYD_STEPS_BEFORE_EM = 3, RADIX_BITS = 9, RADIX = 1 << RADIX_BITS };

typedef struct {
    clustering clusters;
    int64_t *rows, *ends; /* the points in the order of their groups, and where each group ends */
    int64_t *spare_rows, *labels;
} request;

static void lay_out(arena *memory, void *owner) {
    request *all = owner;
    clustering *self = &all->clusters;
    const elmark_clustering *task = self->task;
    size_t size = round_up(min64(task->sample_size, task->n_points), BLOCK_POINTS);
    size_t count = task->n_clusters + task->n_spare, cells = count * self->width;
    all->rows = arena_take(memory, task->n_points, sizeof(int64_t));
    all->spare_rows = arena_take(memory, task->groups ? task->n_points : 0, sizeof(int64_t));
    all->ends = arena_take(memory, max64(task->n_groups, RADIX) + 1, sizeof(int64_t));
    self->rows = arena_take(memory, size, sizeof(int64_t));
    self->blocks = arena_take(memory, size * self->width, sizeof(float));
    self->labels = arena_take(memory, size, sizeof(int));
    self->sizes = arena_take(memory, count, sizeof(double));
    self->means = arena_take(memory, cells, sizeof(float));
    distances *each[] = {&self->nearest, &self->trial, &self->best};
    for (int i = 0; i < 3; i++) {
        each[i]->each = arena_take(memory, size, sizeof(float));
        each[i]->blocks = arena_take(memory, size / BLOCK_POINTS, sizeof(double));
    }
    self->sums = arena_take(memory, cells, sizeof(double));
    self->costs = arena_take(memory, count, sizeof(double));
    self->partners = arena_take(memory, count, sizeof(int));
    if (task->rule == ELMARK_NEAREST)
        return;
    self->variances = arena_take(memory, cells, sizeof(float));
    self->scales = arena_take(memory, cells, sizeof(float));
    self->log_peaks = arena_take(memory, count, sizeof(float));
    self->shares = arena_take(memory, count * BLOCK_POINTS, sizeof(float));
    self->moments = arena_take(memory, (count + 2 * cells) * self->kernels->lanes, sizeof(float));
    self->log_volumes = arena_take(memory, count, sizeof(double));
}

/* A short block repeats its last point. */
static void gather(const clustering *self, const int64_t *rows, int64_t count, float *block) {
    for (int64_t i = 0; i < BLOCK_POINTS; i++) {
        const float *point = point_at(self, rows[min64(i, count - 1)]);
        for (ptrdiff_t j = 0; j < self->width; j++)
            block[j * BLOCK_POINTS + i] = point[j];
    }
}

/* One point from each stretch of rows, at random so that no period is missed. */
static void take_sample(clustering *self, const int64_t *rows, int64_t count) {
    self->size = min64(count, self->task->sample_size);
    self->n_blocks = ceil_div(self->size, BLOCK_POINTS);
    double spacing = (double)count / (double)self->size;
    for (int64_t i = 0; i < self->size; i++) {
        int64_t at = spacing > 1 ? (int64_t)(((double)i + next_uniform(self)) * spacing) : i;
        self->rows[i] = rows[min64(at, count - 1)];
    }
    for (int64_t b = 0, at = 0; b < self->n_blocks; b++, at += BLOCK_POINTS)
        gather(self, self->rows + at, self->size - at, block_at(self, b));
}

static int improve(clustering *self) {
    int n_steps = self->task->n_steps;
    return self->variances ? elmark_fit_gaussians(self, n_steps) : elmark_run_lloyd(self, n_steps);
}

static int find_clusters(clustering *self) {
    const elmark_clustering *task = self->task;
    self->count = task->n_clusters + task->n_spare;
    TRY(elmark_seed_clusters(self));
    if (self->variances) {
        TRY(elmark_run_lloyd(self, LLOYD_STEPS_BEFORE_EM));
        elmark_start_gaussians(self);
    }
    if (task->n_spare) {
        TRY(improve(self));
        TRY(elmark_merge_clusters(self, task->n_clusters));
    }
    return improve(self);
}

static int cluster_group(request *all, int64_t group) {
    clustering *self = &all->clusters;
    const int64_t *rows = all->rows + (group ? all->ends[group - 1] : 0);
    int64_t count = all->rows + all->ends[group] - rows;
    if (count == 0)
        return ELMARK_OK;
    self->n_draws = 0; /* so that the numbering of the groups does not matter */
    take_sample(self, rows, count);
    TRY(find_clusters(self));
    for (int64_t at = 0; at < count; at += BLOCK_POINTS) {
        int labels[BLOCK_POINTS];
        gather(self, rows + at, count - at, self->blocks);
        if (self->variances)
            elmark_choose_gaussians(self, self->blocks, self->task->rule == ELMARK_DRAWN, labels);
        else
            elmark_nearest_clusters(self, self->blocks, labels);
        for (int64_t i = at; i < min64(at + BLOCK_POINTS, count); i++)
            all->labels[rows[i]] = group * self->count + known_or(self, rows[i], labels[i - at]);
        TRY(count_work(self, (int64_t)BLOCK_POINTS * self->count));
    }
    return ELMARK_OK;
}

/* Sorts `from` by its keys, keeping the order of equal ones, and notes where each key ends. */
static void sort_rows(const int64_t *from, int64_t count, const int64_t *keys, int shift,
                      int64_t mask, int64_t n_keys, int64_t *ends, int64_t *to) {
    memset(ends, 0, (n_keys + 1) * sizeof(int64_t));
    for (int64_t i = 0; i < count; i++)
        ends[(keys[i] >> shift & mask) + 1]++;
    for (int64_t key = 1; key < n_keys; key++)
        ends[key] += ends[key - 1];
    for (int64_t i = 0; i < count; i++)
        to[ends[keys[from[i]] >> shift & mask]++] = from[i];
}

/* Within a group points go by their length, so that their given order does not matter. */
static void sort_by_group(request *all) {
    const elmark_clustering *task = all->clusters.task;
    int64_t count = all->ends[0] = task->n_points, *keys = all->labels;
    for (int64_t i = 0; i < count; i++)
        all->rows[i] = i;
    if (!task->groups)
        return;
    for (int64_t i = 0; i < count; i++) {
        const float *point = point_at(&all->clusters, i);
        float square = 0;
        for (int j = 0; j < task->width; j++)
            square += point[j] * point[j];
        uint32_t bits;
        memcpy(&bits, &square, sizeof bits);
        keys[i] = bits >> 4;
    }
    int64_t *from = all->rows, *to = all->spare_rows;
    for (int digit = 0; digit < 3; digit++) {
        sort_rows(from, count, keys, digit * RADIX_BITS, RADIX - 1, RADIX, all->ends, to);
        int64_t *sorted = to;
        to = from;
        from = sorted;
    }
    sort_rows(from, count, task->groups, 0, -1, task->n_groups, all->ends, all->rows);
}

static int run(void *context, int64_t task) {
    (void)task;
    request *all = context;
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    int status = ELMARK_OK;
    sort_by_group(all);
    for (int group = 0; status == ELMARK_OK && group < all->clusters.task->n_groups; group++)
        status = cluster_group(all, group);
    fpmode_restore(mode);
    return status;
}

static int check(const elmark_clustering *task, const int64_t *labels) {
    REQUIRE(task && task->points && labels, "task, points and labels must not be NULL");
    REQUIRE(task->n_points > 0 && task->width > 0 && task->sample_size > 0 && task->n_groups > 0,
            "n_points, width, sample_size and n_groups must be positive");
    REQUIRE(task->n_clusters > 0 && task->n_clusters <= ELMARK_MAX_STATES,
            "n_clusters is %d, not from 1 to %d", task->n_clusters, ELMARK_MAX_STATES);
    REQUIRE(task->n_spare >= 0 && task->n_spare <= ELMARK_MAX_SPARE_CLUSTERS,
            "n_spare is %d, not from 0 to %d", task->n_spare, ELMARK_MAX_SPARE_CLUSTERS);
    REQUIRE((unsigned)task->rule <= ELMARK_DRAWN, "rule is %d, which is no rule", (int)task->rule);
    REQUIRE(task->groups || task->n_groups == 1, "n_groups must be 1 if groups is NULL");
    if (task->groups)
        TRY(elmark_check_labels(task->groups, task->n_points, 0, task->n_groups, "groups"));
    if (!task->known)
        return ELMARK_OK;
    REQUIRE(task->rule == ELMARK_NEAREST && !task->n_spare,
            "known clusters need ELMARK_NEAREST and no spare ones");
    return elmark_check_labels(task->known, task->n_points, -1, task->n_clusters, "known");
}

int elmark_cluster(const elmark_clustering *task, int64_t *labels) {
    TRY(check(task, labels));
    const block_kernels *kernels = elmark_block_kernels(ELMARK_FLOAT32);
    request all = {{.task = task, .kernels = kernels, .width = task->width}, .labels = labels};
    void *memory = arena_allocate(lay_out, &all);
    int status = memory ? elmark_parallel_for(1, run, &all) : ELMARK_NO_MEMORY;
    elmark_release(memory);
    return elmark_report(status);
}
