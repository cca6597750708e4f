/* The public alignment functions: a batch in which each sequence has a band of its own. */
#include <string.h>

#include "hmm/band/band.h"
#include "linalg/matrix.h"
#include "runtime/dispatch.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

ELMARK_DISPATCH(band_kernels, elmark_band_kernels)

enum { CELLS_PER_TASK = 1 << 18 };
/* In a longer sequence the best path can trail by so much that floats no longer tell it from the
 * next best. */
enum { MOST_FRAMES_IN_SINGLE = 1 << 15 };

typedef struct {
    const elmark_padded *batch;
    const elmark_targets *targets; /* CTC */
    const int64_t *n_tokens;       /* monotonic */
    double *totals;
    int64_t *path;
    void *gradient;
    int64_t *label_offsets;
    int64_t sequences_per_task;
    const band_kernels *kernels, *double_kernels;
} alignment;

static elmark_type precision_of(const elmark_padded *batch) {
    return batch->first.type == ELMARK_FLOAT32 ? ELMARK_FLOAT32 : ELMARK_FLOAT64;
}

static elmark_matrix scores_of(const elmark_padded *batch, int64_t k) {
    elmark_matrix scores = elmark_matrix_slice(
        &batch->first, 0, batch->lengths ? batch->lengths[k] : batch->first.rows);
    if (scores.rows && scores.columns)
        scores.data = (const char *)scores.data + k * batch->stride;
    return scores;
}

static band band_of(const alignment *self, int64_t k) {
    if (!self->targets)
        return (band){BAND_MONOTONIC,
                      self->n_tokens ? self->n_tokens[k] : self->batch->first.columns};
    int64_t count = self->targets->lengths[k];
    return (band){BAND_CTC, 2 * count + 1,
                  count ? self->targets->labels + self->label_offsets[k] : NULL,
                  self->targets->blank};
}

/* Equal neighbours need a blank between them. */
static int64_t frames_needed(const band *graph) {
    if (graph->shape == BAND_MONOTONIC)
        return graph->n_states;
    int64_t count = graph->n_states / 2, frames = count;
    for (int64_t i = 1; i < count; i++)
        frames += graph->labels[i] == graph->labels[i - 1];
    return frames;
}

static void finish_path(const alignment *self, const band_task *task) {
    for (int64_t t = 0; t < self->batch->first.rows; t++)
        task->path[t] = t < task->scores.rows ? band_column(&task->graph, task->path[t]) : -1;
}

/* Where the kernel wrote no gradient it is 0, or NaN beside a loss of NaN. */
static void finish_gradient(const alignment *self, const band_task *task, double total) {
    size_t bytes = task->scores.columns * elmark_real_bytes(task->output_precision);
    for (int64_t t = isfinite(total) ? task->scores.rows : 0; t < self->batch->first.rows; t++)
        memset((char *)task->posteriors + t * task->row_step * bytes,
               isnan(total) && t < task->scores.rows ? 0xff : 0, bytes);
}

/* A bad score leaves a total of NaN. */
static int run_sequence(const alignment *self, int64_t k) {
    const elmark_padded *batch = self->batch;
    band_task task = {band_of(self, k), scores_of(batch, k), .form = SOFTMAX_GRADIENT,
                      .output_precision = precision_of(batch), .row_step = 1};
    if (self->path)
        task.path = self->path + k * batch->first.rows;
    if (self->gradient) {
        task.posteriors = (char *)self->gradient +
                          k * batch->first.columns * elmark_real_bytes(task.output_precision);
        task.row_step = batch->n_sequences;
    }
    const band_kernels *kernels = task.path && task.scores.rows > MOST_FRAMES_IN_SINGLE
                                      ? self->double_kernels
                                      : self->kernels;
    bool fits = frames_needed(&task.graph) <= task.scores.rows;
    double total = fits ? 0 : -INFINITY;
    int status = fits && task.scores.rows ? kernels->run(&task, &total) : ELMARK_OK;
    if (status != ELMARK_OK && status != ELMARK_INVALID)
        return status;
    self->totals[k] = total = status == ELMARK_OK ? total : NAN;
    if (task.path && isfinite(total))
        finish_path(self, &task);
    if (task.posteriors)
        finish_gradient(self, &task, total);
    return ELMARK_OK;
}

static int run_task(void *context, int64_t index) {
    const alignment *self = context;
    int64_t first = index * self->sequences_per_task;
    for (int64_t k = first; k < min64(first + self->sequences_per_task, self->batch->n_sequences);
         k++)
        TRY(run_sequence(self, k));
    return ELMARK_OK;
}

static int check_batch(const elmark_padded *batch, const double *totals) {
    REQUIRE(batch, "the batch is NULL");
    TRY(elmark_matrix_check(&batch->first, "scores"));
    REQUIRE(batch->n_sequences >= 0 && batch->n_sequences <= INT64_C(1) << 40,
            "the number of sequences is out of range");
    REQUIRE(batch->first.columns <= ELMARK_MAX_FEATURES, "there are too many columns");
    REQUIRE(totals || !batch->n_sequences, "an output array is NULL");
    for (int64_t k = 0; batch->lengths && k < batch->n_sequences; k++)
        REQUIRE(batch->lengths[k] >= 0 && batch->lengths[k] <= batch->first.rows,
                "the length of sequence %lld is %lld; it must be from 0 to the %lld frames given",
                (long long)k, (long long)batch->lengths[k], (long long)batch->first.rows);
    return ELMARK_OK;
}

static int locate_labels(const alignment *self) {
    const elmark_targets *targets = self->targets;
    long long classes = self->batch->first.columns;
    REQUIRE(targets->blank >= 0 && targets->blank < classes,
            "blank is %d; it must be one of the %lld classes", targets->blank, classes);
    for (int64_t k = 0, offset = 0; k < self->batch->n_sequences; k++) {
        long long count = targets->lengths[k],
                  most = targets->stride ? targets->stride : ELMARK_MAX_STATES / 2 - 1;
        REQUIRE(count >= 0 && count <= most && (targets->labels || !count),
                "the target of sequence %lld has the length %lld; it must be from 0 to %lld",
                (long long)k, count, most);
        for (int64_t i = 0; i < count; i++) {
            long long label = targets->labels[offset + i];
            REQUIRE(label >= 0 && label < classes && label != targets->blank,
                    "label %lld of the target of sequence %lld is %lld; it must be from 0 to %lld, "
                    "and not the blank, %d",
                    (long long)i, (long long)k, label, classes - 1, targets->blank);
        }
        self->label_offsets[k] = offset;
        offset += targets->stride ? targets->stride : count;
    }
    return ELMARK_OK;
}

static int check_fit(const alignment *self, int64_t k) {
    band graph = band_of(self, k);
    long long frames = scores_of(self->batch, k).rows, needed = frames_needed(&graph);
    if (!self->targets)
        REQUIRE(needed >= (frames > 0) && needed <= self->batch->first.columns,
                "sequence %lld has %lld tokens; it must have from 1 to the %lld given",
                (long long)k, needed, (long long)self->batch->first.columns);
    if (needed <= frames)
        return ELMARK_OK;
    return elmark_fail(
        ELMARK_IMPOSSIBLE,
        "the target of sequence %lld cannot fit in its %lld frames: it needs %lld, one for each %s",
        (long long)k, frames, needed,
        self->targets ? "label and one between repeated labels" : "token");
}

static int check_total(const alignment *self, int64_t k) {
    if (isfinite(self->totals[k]))
        return ELMARK_OK;
    if (self->totals[k] < 0)
        return elmark_fail(
            ELMARK_IMPOSSIBLE,
            "the target of sequence %lld cannot be aligned: every path has a score of -inf",
            (long long)k);
    elmark_matrix scores = scores_of(self->batch, k);
    int64_t columns = self->targets ? scores.columns : band_of(self, k).n_states;
    for (int64_t t = 0; t < scores.rows; t++)
        for (int64_t c = 0; c < columns; c++)
            REQUIRE(elmark_matrix_at(&scores, t, c) < INFINITY,
                    "the score of sequence %lld at its frame %lld in column %lld is %g, but it "
                    "must be finite or -inf",
                    (long long)k, (long long)t, (long long)c, elmark_matrix_at(&scores, t, c));
    return elmark_fail(ELMARK_INVALID,
                       "the scores of sequence %lld are too large for this precision",
                       (long long)k);
}

static int run_batch(alignment *self) {
    int64_t count = self->batch->n_sequences;
    double cells = 1;
    for (int64_t k = 0; k < count; k++) {
        if (self->path)
            TRY(check_fit(self, k));
        cells += (double)(scores_of(self->batch, k).rows + 64) *
                 (double)(band_of(self, k).n_states + 64);
    }
    self->kernels = elmark_band_kernels(precision_of(self->batch));
    self->double_kernels = elmark_band_kernels(ELMARK_FLOAT64);
    self->sequences_per_task = 1 + (int64_t)(CELLS_PER_TASK * (double)count / cells);
    TRY(elmark_report(
        elmark_parallel_for(ceil_div(count, self->sequences_per_task), run_task, self)));
    for (int64_t k = 0; self->path && k < count; k++)
        TRY(check_total(self, k));
    return ELMARK_OK;
}

static int run_ctc(alignment *self) {
    int64_t count = self->batch->n_sequences;
    REQUIRE(self->targets && (self->targets->lengths || !count) && self->targets->stride >= 0,
            "the targets or their lengths are NULL, or their stride is negative");
    if (!(self->label_offsets = elmark_allocate((count + 1) * sizeof(int64_t))))
        return elmark_report(ELMARK_NO_MEMORY);
    int status = locate_labels(self);
    if (status == ELMARK_OK)
        status = run_batch(self);
    elmark_release(self->label_offsets);
    return status;
}

int elmark_ctc_loss(const elmark_padded *batch, const elmark_targets *targets, double *losses,
                    void *gradient) {
    TRY(check_batch(batch, losses));
    TRY(run_ctc(&(alignment){batch, targets, .totals = losses, .gradient = gradient}));
    for (int64_t k = 0; k < batch->n_sequences; k++)
        losses[k] = 0 - losses[k];
    return ELMARK_OK;
}

int elmark_ctc_align(const elmark_padded *batch, const elmark_targets *targets, double *best,
                     int64_t *path) {
    TRY(check_batch(batch, best));
    REQUIRE(path, "path is NULL");
    return run_ctc(&(alignment){batch, targets, .totals = best, .path = path});
}

int elmark_monotonic_align(const elmark_padded *batch, const int64_t *n_tokens, double *best,
                           int64_t *path) {
    TRY(check_batch(batch, best));
    REQUIRE(path, "path is NULL");
    return run_batch(&(alignment){batch, .n_tokens = n_tokens, .totals = best, .path = path});
}
