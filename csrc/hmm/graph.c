/* The public functions on a graph: jobs over packed or padded scores, with a result for each
 * sequence. */
#include <math.h>
#include <string.h>

#include "hmm/model.h"
#include "linalg/matrix.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/status.h"

/* The length of each sequence with its padding. */
static int64_t padded_length(const elmark_batch *batch) {
    return batch->n_sequences ? batch->scores.rows / batch->n_sequences : 0;
}

static int find_offsets(const elmark_batch *batch, int64_t *offsets) {
    int64_t count = batch->n_sequences, rows = batch->scores.rows, most = padded_length(batch);
    if (batch->layout == ELMARK_PACKED && batch->lengths)
        return elmark_offsets(batch->lengths, count, rows, offsets);
    REQUIRE(most * count == rows, "%lld rows of scores do not divide into %lld sequences",
            (long long)rows, (long long)count);
    offsets[0] = 0;
    for (int64_t k = 0; k < count; k++) {
        int64_t length = batch->lengths ? batch->lengths[k] : most;
        REQUIRE(length >= 0 && length <= most,
                "lengths[%lld] is %lld; it must be from 0 to the %lld frames given", (long long)k,
                (long long)length, (long long)most);
        offsets[k + 1] = offsets[k] + length;
    }
    return ELMARK_OK;
}

static int describe_job(job *work, const elmark_hmm *graph, const elmark_batch *batch,
                        int64_t *offsets) {
    int64_t count = batch->n_sequences;
    TRY(find_offsets(batch, offsets));
    elmark_sequences data = {batch->scores, count, offsets};
    data.frames.rows = offsets[count];
    TRY(elmark_job_init(work, graph, &data));
    if (count > 1 && batch->layout == ELMARK_TIME_MAJOR)
        work->padding = (padding){1, count};
    else if (count > 1 && offsets[count] < batch->scores.rows)
        work->padding = (padding){padded_length(batch), 1};
    return ELMARK_OK;
}

/* After a success, the job needs `close_job`. */
static int open_job(job *work, const elmark_hmm *graph, const elmark_batch *batch,
                    double *per_sequence) {
    REQUIRE(graph && batch, "the graph or the batch is NULL");
    REQUIRE(is_graph(&graph->chain) && !graph->emissions->kernels->accumulate,
            "a graph needs ELMARK_LOG_WEIGHTS and ELMARK_LOG_LIKELIHOODS");
    TRY(elmark_matrix_check(&batch->scores, "scores"));
    REQUIRE((unsigned)batch->layout <= ELMARK_TIME_MAJOR, "unknown layout");
    REQUIRE(batch->n_sequences >= 0 && batch->n_sequences <= INT64_C(1) << 40,
            "the number of sequences is out of range");
    REQUIRE(per_sequence || !batch->n_sequences, "an output array is NULL");
    int64_t *offsets = elmark_allocate((batch->n_sequences + 1) * sizeof(int64_t));
    if (!offsets)
        return elmark_report(ELMARK_NO_MEMORY);
    int status = describe_job(work, graph, batch, offsets);
    work->per_sequence = per_sequence;
    if (status != ELMARK_OK)
        elmark_release(offsets);
    return status;
}

static int close_job(job *work, int status) {
    elmark_release(work->statistics);
    elmark_release((void *)work->offsets);
    return status;
}

/* Sets every byte of an output's rows of padding. */
static void fill_padding(const job *work, const elmark_batch *batch, void *output, size_t row_bytes,
                         int byte) {
    if (work->frames.rows == batch->scores.rows)
        return;
    for (int64_t k = 0, step = row_step(work); k < work->n_sequences; k++) {
        int64_t length = length_of(work, k), spare = padded_length(batch) - length;
        int64_t run = step == 1 ? spare : 1;
        for (int64_t t = length; t < length + spare; t += run)
            memset((char *)output + (first_row(work, k) + t * step) * row_bytes, byte,
                   run * row_bytes);
    }
}

static void want_posteriors(job *work, const elmark_batch *batch, void *output) {
    const chain *model = &work->hmm->chain;
    size_t columns = work->by_state ? model->n_states : model->n_emitters;
    work->backward = SMOOTH;
    if ((work->posteriors = output))
        fill_padding(work, batch, output, columns * elmark_real_bytes(work->hmm->output_precision),
                     0);
}

int elmark_graph_log_partition(const elmark_hmm *graph, const elmark_batch *batch, double *log_z) {
    job work;
    TRY(open_job(&work, graph, batch, log_z));
    return close_job(&work, elmark_job_run(&work, true));
}

int elmark_graph_viterbi(const elmark_hmm *graph, const elmark_batch *batch, double *best,
                         int64_t *path) {
    job work;
    REQUIRE(path || !batch || !batch->scores.rows, "an output array is NULL");
    TRY(open_job(&work, graph, batch, best));
    work.maximise = work.by_state = true;
    work.backward = BACKTRACE_BEST;
    work.path = path;
    fill_padding(&work, batch, path, sizeof *path, -1);
    return close_job(&work, elmark_job_run(&work, false));
}

int elmark_graph_posteriors(const elmark_hmm *graph, const elmark_batch *batch, double *log_z,
                            void *posteriors) {
    job work;
    REQUIRE(posteriors || !batch || !batch->scores.rows, "an output array is NULL");
    TRY(open_job(&work, graph, batch, log_z));
    work.by_state = true;
    want_posteriors(&work, batch, posteriors);
    return close_job(&work, elmark_job_run(&work, false));
}

/* Leaves the expected counts in the job's statistics. */
static int count(job *work, const elmark_batch *batch, const elmark_gradient *gradient) {
    want_posteriors(work, batch, gradient->scores);
    work->weights = gradient->weights;
    work->count_transitions = gradient->transitions != NULL;
    work->n_statistics = chain_statistics(&work->hmm->chain);
    if (!(work->statistics = elmark_allocate(work->n_statistics * sizeof(double))))
        return elmark_report(ELMARK_NO_MEMORY);
    return elmark_job_run(work, false);
}

static void export_counts(const job *work, const elmark_gradient *gradient) {
    const chain *model = &work->hmm->chain;
    elmark_chain_export(model, work->statistics,
                        &(elmark_counts){gradient->start, gradient->transitions});
    if (gradient->end)
        memcpy(gradient->end, work->statistics + end_counts(model),
               model->n_states * sizeof(double));
}

int elmark_graph_expected_counts(const elmark_hmm *graph, const elmark_batch *batch, double *log_z,
                                 const elmark_gradient *gradient) {
    job work;
    REQUIRE(gradient, "gradient is NULL");
    TRY(open_job(&work, graph, batch, log_z));
    int status = count(&work, batch, gradient);
    if (status == ELMARK_OK)
        export_counts(&work, gradient);
    return close_job(&work, status);
}

static void subtract_from_posterior(const job *work, int64_t at, double amount) {
    if (work->hmm->output_precision == ELMARK_FLOAT64)
        ((double *)work->posteriors)[at] -= amount;
    else
        ((float *)work->posteriors)[at] -= (float)amount;
}

/* Takes the weight of sequence k's path from its log Z, and the path's own counts from the expected
 * ones. */
static int subtract_path(const job *work, int64_t k, const int64_t *path) {
    const chain *model = &work->hmm->chain;
    elmark_matrix scores = elmark_sequence_frames(work, k);
    ptrdiff_t stride = 0;
    const float *singles = elmark_matrix_in_place(&scores, ELMARK_FLOAT32, &stride);
    double *counts = work->statistics, factor = work->weights ? work->weights[k] : 1, weight = 0;
    int64_t n = model->n_states, state = 0, row = first_row(work, k), step = row_step(work);
    for (int64_t t = 0; t < scores.rows; t++, row += step) {
        int64_t previous = state;
        state = path[row];
        REQUIRE(state >= 0 && state < n,
                "the path of sequence %lld has the state %lld at its frame %lld; it must be from 0 "
                "to %d",
                (long long)k, (long long)state, (long long)t, model->n_states - 1);
        int64_t entry = model->columns ? elmark_chain_entry(model, (int)previous, (int)state)
                                       : previous * n + state,
                column = model->emitter_of_state ? model->emitter_of_state[state] : state;
        weight += (!t          ? model->log_start[state]
                   : entry < 0 ? -INFINITY
                               : model->log_values[entry]) +
                  (singles ? singles[t * stride + column] : elmark_matrix_at(&scores, t, column));
        if (t == scores.rows - 1 && model->log_end)
            weight += model->log_end[state];
        REQUIRE(weight > -INFINITY,
                "the path of sequence %lld is forbidden to be in state %lld at its frame %lld",
                (long long)k, (long long)state, (long long)t);
        if (counts)
            counts[t ? n + entry : state] -= factor;
        if (work->posteriors)
            subtract_from_posterior(work, row * model->n_emitters + column, factor);
        if ((work->offsets[k] + t + 1) % VALUES_PER_POLL == 0)
            TRY(elmark_report(elmark_poll()));
    }
    if (counts && scores.rows)
        counts[end_counts(model) + state] -= factor;
    work->per_sequence[k] -= weight + shift_of_sequence(model, scores.rows);
    return ELMARK_OK;
}

int elmark_graph_path_loss(const elmark_hmm *graph, const elmark_batch *batch, double *losses,
                           const int64_t *path, const elmark_gradient *gradient) {
    job work;
    REQUIRE(path || !batch || !batch->scores.rows, "path is NULL");
    TRY(open_job(&work, graph, batch, losses));
    int status = gradient ? count(&work, batch, gradient) : elmark_job_run(&work, true);
    for (int64_t k = 0; k < work.n_sequences && status == ELMARK_OK; k++)
        status = subtract_path(&work, k, path);
    if (status == ELMARK_OK && gradient)
        export_counts(&work, gradient);
    return close_job(&work, status);
}
