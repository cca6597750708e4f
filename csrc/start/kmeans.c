/* k-means: greedy seeding (Arthur and Vassilvitskii 2007), Lloyd's algorithm, and merging of the
 * spare clusters. Centres come from a sample; then every point goes to the nearest. */
#include <float.h>
#include <string.h>

#include "runtime/dispatch.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/random.h"
#include "runtime/sizes.h"
#include "runtime/status.h"
#include "start/groups.h"
#include "start/nearest.h"
#include "start/ward.h"

ELMARK_DISPATCH(nearest_kernel, elmark_nearest_kernel)

/* Lloyd's algorithm stops once no more than one point in STILL changes its cluster. */
enum { MOST_ITERATIONS = 10, STILL = 50, SEED_TRIALS = 3 };

/* The squared distance from each sampled point to its nearest seed, and their sums by block. */
typedef struct {
    float *each;
    double *blocks, total;
} distances;

typedef struct {
    const elmark_clustering *task;
    int64_t *result;
    const nearest_kernel *kernel;
    uint64_t n_draws;
    int64_t *rows, *ends; /* the points in the order of their groups, and where each group ends */

    int64_t size, n_blocks, *sampled; /* of one group's sample */
    float *sample;                    /* in blocks */
    int *labels;
    distances nearest, trial, best;
    clusters found;
    double *sums;
} kmeans;

static void lay_out(arena *memory, void *owner) {
    kmeans *k = owner;
    const elmark_clustering *task = k->task;
    size_t size = round_up(min64(task->sample_size, task->n_points), BLOCK_POINTS),
           count = task->n_clusters + task->n_spare;
    k->rows = arena_take(memory, task->n_points, sizeof(int64_t));
    k->ends = arena_take(memory, task->n_groups + 1, sizeof(int64_t));
    k->sampled = arena_take(memory, size, sizeof(int64_t));
    k->sample = arena_take(memory, size * task->width, sizeof(float));
    k->labels = arena_take(memory, size, sizeof(int));
    distances *all[] = {&k->nearest, &k->trial, &k->best};
    for (int i = 0; i < 3; i++) {
        all[i]->each = arena_take(memory, size, sizeof(float));
        all[i]->blocks = arena_take(memory, size / BLOCK_POINTS, sizeof(double));
    }
    k->found.sizes = arena_take(memory, count, sizeof(double));
    k->found.means = arena_take(memory, count * task->width, sizeof(float));
    k->found.partners = arena_take(memory, count, sizeof(int));
    k->found.costs = arena_take(memory, count, sizeof(double));
    k->sums = arena_take(memory, count * task->width, sizeof(double));
}

static double draw(kmeans *k) { return uniform_at(k->task->seed, k->n_draws++); }
static const float *point(const kmeans *k, int64_t row) {
    return k->task->points + row * k->task->width;
}
static float *centre(const kmeans *k, ptrdiff_t c) { return k->found.means + c * k->task->width; }
static float *block(const kmeans *k, int64_t b) {
    return k->sample + b * BLOCK_POINTS * k->task->width;
}
static int known_label(const kmeans *k, int64_t row, int otherwise) {
    return k->task->known && k->task->known[row] >= 0 ? (int)k->task->known[row] : otherwise;
}

/* A short block repeats its last point. */
static void gather(const kmeans *k, const int64_t *rows, int64_t count, float *to) {
    for (int64_t i = 0; i < BLOCK_POINTS; i++) {
        const float *from = point(k, rows[min64(i, count - 1)]);
        for (ptrdiff_t j = 0; j < k->task->width; j++)
            to[j * BLOCK_POINTS + i] = from[j];
    }
}

static void label_block(const kmeans *k, const float *points, int *labels) {
    float least[BLOCK_POINTS];
    for (int i = 0; i < BLOCK_POINTS; i++)
        least[i] = FLT_MAX;
    k->kernel->approach(points, k->task->width, centre(k, 0), k->found.count, least, least, labels);
}

static void take_sample(kmeans *k, const int64_t *rows, int64_t count) {
    k->size = min64(count, k->task->sample_size);
    k->n_blocks = ceil_div(k->size, BLOCK_POINTS);
    double spacing = (double)count / (double)k->size;
    for (int64_t i = 0; i < k->size; i++) {
        int64_t at = k->size == count ? i : (int64_t)(((double)i + draw(k)) * spacing);
        k->sampled[i] = rows[min64(at, count - 1)];
        k->labels[i] = -1;
    }
    for (int64_t b = 0; b < k->n_blocks; b++)
        gather(k, k->sampled + b * BLOCK_POINTS, k->size - b * BLOCK_POINTS, block(k, b));
}

static void add_point(kmeans *k, int64_t i, ptrdiff_t c, double weight) {
    const float *from = point(k, k->sampled[i]);
    double *sums = k->sums + c * k->task->width;
    for (int j = 0; j < k->task->width; j++)
        sums[j] += weight * from[j];
    k->found.sizes[c] += weight;
}

/* Returns whether the point has moved. */
static bool relabel(kmeans *k, int64_t i, int label) {
    if (label == k->labels[i])
        return false;
    if (k->labels[i] >= 0)
        add_point(k, i, k->labels[i], -1);
    add_point(k, i, k->labels[i] = label, 1);
    return true;
}

static void empty_clusters(kmeans *k) {
    memset(k->found.sizes, 0, k->found.count * sizeof(double));
    memset(k->sums, 0, (size_t)k->found.count * k->task->width * sizeof(double));
    memset(k->labels, -1, k->size * sizeof(int));
}

static void move_centres(kmeans *k) {
    for (ptrdiff_t c = 0, width = k->task->width; c < k->found.count; c++)
        for (ptrdiff_t j = 0; k->found.sizes[c] > 0 && j < width; j++)
            centre(k, c)[j] = (float)(k->sums[c * width + j] / k->found.sizes[c]);
}

/* What the distances would be with one more seed. */
static void try_seed(const kmeans *k, const float *seed, distances *after) {
    after->total = 0;
    for (int64_t b = 0, at = 0; b < k->n_blocks; b++, at += BLOCK_POINTS)
        after->total += after->blocks[b] = k->kernel->approach(
            block(k, b), k->task->width, seed, 1, k->nearest.each + at, after->each + at, NULL);
}

/* Draws a point with a probability in proportion to its distance. */
static const float *far_point(kmeans *k) {
    double left = draw(k) * k->nearest.total;
    int64_t b = 0;
    for (; b < k->n_blocks - 1 && left >= k->nearest.blocks[b]; b++)
        left -= k->nearest.blocks[b];
    int64_t i = b * BLOCK_POINTS;
    for (; i < k->size - 1 && left >= k->nearest.each[i]; i++)
        left -= k->nearest.each[i];
    return point(k, k->sampled[i]);
}

static void swap(distances *a, distances *b) {
    distances kept = *a;
    *a = *b;
    *b = kept;
}

/* Clusters with known points start at their mean. */
static int seed_centres(kmeans *k) {
    empty_clusters(k);
    for (int64_t i = 0; k->task->known && i < k->size; i++)
        relabel(k, i, known_label(k, k->sampled[i], -1));
    move_centres(k);
    for (int64_t i = 0; i < k->n_blocks * BLOCK_POINTS; i++)
        k->nearest.each[i] = i < k->size ? FLT_MAX : 0;
    bool is_first = true;
    for (int c = 0; c < k->found.count; c++) {
        if (k->found.sizes[c] > 0) {
            try_seed(k, centre(k, c), &k->nearest);
            is_first = false;
        }
    }
    for (int c = 0; c < k->found.count; c++) {
        for (int trial = 0; k->found.sizes[c] == 0 && trial < (is_first ? 1 : SEED_TRIALS);
             trial++) {
            const float *seed = is_first
                                    ? point(k, k->sampled[(int64_t)(draw(k) * (double)k->size)])
                                    : far_point(k);
            try_seed(k, seed, &k->trial);
            if (trial == 0 || k->trial.total < k->best.total) {
                swap(&k->trial, &k->best);
                memcpy(centre(k, c), seed, k->task->width * sizeof(float));
            }
        }
        if (k->found.sizes[c] == 0) {
            swap(&k->best, &k->nearest);
            is_first = false;
        }
        if (c % 16 == 15)
            TRY(elmark_poll());
    }
    return ELMARK_OK;
}

static int settle(kmeans *k) {
    int64_t n_moved = k->size;
    for (int step = 0; step < MOST_ITERATIONS && n_moved > k->size / STILL; step++) {
        n_moved = 0;
        for (int64_t b = 0, at = 0; b < k->n_blocks; b++, at += BLOCK_POINTS) {
            int labels[BLOCK_POINTS];
            label_block(k, block(k, b), labels);
            for (int64_t i = at; i < min64(at + BLOCK_POINTS, k->size); i++)
                n_moved += relabel(k, i, known_label(k, k->sampled[i], labels[i - at]));
            if (b % 64 == 63)
                TRY(elmark_poll());
        }
        move_centres(k);
    }
    return ELMARK_OK;
}

static int cluster_group(kmeans *k, int64_t group) {
    const elmark_clustering *task = k->task;
    const int64_t *rows = k->rows + (group ? k->ends[group - 1] : 0);
    int64_t count = k->rows + k->ends[group] - rows;
    if (count == 0)
        return ELMARK_OK;
    k->n_draws = 0; /* so that the numbering of the groups does not matter */
    k->found.count = task->n_clusters + task->n_spare;
    take_sample(k, rows, count);
    TRY(seed_centres(k));
    TRY(settle(k));
    if (task->n_spare) {
        elmark_merge_clusters(&k->found, task->n_clusters);
        empty_clusters(k);
        TRY(settle(k));
    }
    for (int64_t at = 0; at < count; at += BLOCK_POINTS) {
        int labels[BLOCK_POINTS];
        gather(k, rows + at, count - at, k->sample);
        label_block(k, k->sample, labels);
        for (int64_t i = at; i < min64(at + BLOCK_POINTS, count); i++)
            k->result[rows[i]] = group * task->n_clusters + known_label(k, rows[i], labels[i - at]);
        if (at / BLOCK_POINTS % 64 == 63)
            TRY(elmark_poll());
    }
    return ELMARK_OK;
}

static void sort_by_group(kmeans *k) {
    const elmark_clustering *task = k->task;
    if (!task->groups) {
        for (int64_t i = 0; i < task->n_points; i++)
            k->rows[i] = i;
        k->ends[0] = task->n_points;
        return;
    }
    memset(k->ends, 0, (task->n_groups + 1) * sizeof(int64_t));
    for (int64_t i = 0; i < task->n_points; i++)
        k->ends[task->groups[i] + 1]++;
    for (int group = 1; group < task->n_groups; group++)
        k->ends[group] += k->ends[group - 1];
    for (int64_t i = 0; i < task->n_points; i++)
        k->rows[k->ends[task->groups[i]]++] = i;
}

static int run(void *context, int64_t index) {
    (void)index;
    kmeans *k = context;
    fpmode mode = fpmode_enter(FLUSH_DENORMALS);
    int status = ELMARK_OK;
    sort_by_group(k);
    for (int group = 0; status == ELMARK_OK && group < k->task->n_groups; group++)
        if ((status = cluster_group(k, group)) == ELMARK_OK && group % 16 == 15)
            status = elmark_poll();
    fpmode_restore(mode);
    return status;
}

static int check(const elmark_clustering *task, const int64_t *labels) {
    REQUIRE(task && task->points && labels, "task, points and labels must not be NULL");
    REQUIRE(task->n_points > 0 && task->width > 0 && task->sample_size > 0 && task->n_groups > 0,
            "n_points, width, sample_size and n_groups must be positive");
    REQUIRE(task->n_clusters > 0 && task->n_clusters <= ELMARK_MAX_STATES,
            "n_clusters is %d, not from 1 to %d", task->n_clusters, ELMARK_MAX_STATES);
    REQUIRE(task->n_spare >= 0 && task->n_spare <= (task->known ? 0 : ELMARK_MAX_SPARE_CLUSTERS),
            "n_spare is %d, not from 0 to %d; with known labels it must be 0", task->n_spare,
            ELMARK_MAX_SPARE_CLUSTERS);
    REQUIRE(task->groups || task->n_groups == 1, "n_groups must be 1 if groups is NULL");
    if (task->groups)
        TRY(elmark_check_labels(task->groups, task->n_points, 0, task->n_groups, "groups"));
    if (task->known)
        TRY(elmark_check_labels(task->known, task->n_points, -1, task->n_clusters, "known"));
    return ELMARK_OK;
}

int elmark_kmeans(const elmark_clustering *task, int64_t *labels) {
    TRY(check(task, labels));
    kmeans k = {task, labels, elmark_nearest_kernel(ELMARK_FLOAT32), .found.width = task->width};
    void *memory = arena_allocate(lay_out, &k);
    int status = memory ? elmark_parallel_for(1, run, &k) : ELMARK_NO_MEMORY;
    elmark_release(memory);
    return elmark_report(status);
}
