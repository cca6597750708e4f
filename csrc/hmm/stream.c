/* Filtering and fixed-lag Viterbi decoding of frames as they come. */
#include <string.h>

#include "hmm/durations/segments.h"
#include "hmm/chain/inputs.h"
#include "hmm/chain/stationary.h"
#include "linalg/logarithm.h"
#include "hmm/model.h"
#include "hmm/fixed_lag.h"
#include "linalg/matrix.h"
#include "runtime/dispatch.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

ELMARK_DISPATCH(fixed_lag_kernel, elmark_fixed_lag_kernel)

enum { POLL_FRAMES = 16, MESSAGE_PARTS = 3 };

struct elmark_stream {
    const elmark_hmm *hmm;
    recent_frames recent;
    int64_t block_frames, n_frames;
    size_t row_bytes; /* in a block */
    double log_prob;
    /* For the next frame, by sum and by maximum, MESSAGE_PARTS times N values each: the log
     * predictions and the job's `residuals`. A push works on the second pair, so that a failed one
     * changes nothing. */
    double *predictions, *new_predictions;
    size_t ring_bytes; /* of the three in `recent` together */
    char *saved_rings;
    double *values;
};

static void lay_out(arena *memory, void *owner) {
    elmark_stream *self = owner;
    size_t n = self->hmm->chain.n_states;
    arena_take(memory, 1, sizeof *self);
    self->predictions = arena_take(memory, 2 * MESSAGE_PARTS * n, sizeof(double));
    self->new_predictions = arena_take(memory, 2 * MESSAGE_PARTS * n, sizeof(double));
    self->values = arena_take(
        memory, 3 * n + elmark_step_room(&self->hmm->chain) + elmark_start_room(&self->hmm->chain),
        sizeof(double));
    recent_frames *recent = &self->recent;
    recent->options = self->values;
    size_t before = memory->used;
    recent->scores = arena_take(memory, recent->lag + 1, recent->row_bytes);
    int columns = input_columns(&self->hmm->chain);
    void *inputs = arena_take(memory, recent->lag + 1, columns * sizeof(double));
    recent->inputs = (elmark_matrix){inputs, ELMARK_FLOAT64, recent->lag + 1, .columns = columns};
    recent->path = arena_take(memory, recent->lag + 1, sizeof(int));
    self->ring_bytes = memory->used - before;
    self->saved_rings = arena_take(memory, 1, self->ring_bytes);
}

static void reset(elmark_stream *self) {
    const chain *model = &self->hmm->chain;
    size_t size = MESSAGE_PARTS * (size_t)model->n_states;
    memset(self->predictions, 0, 2 * size * sizeof(double));
    for (int half = 0; half < 2; half++)
        memcpy(self->predictions + half * size, model->log_start, model->n_states * sizeof(double));
    self->n_frames = 0;
    self->log_prob = 0;
}

int elmark_stream_create(const elmark_hmm *hmm, int lag, elmark_stream **out) {
    REQUIRE(hmm && out, "an argument is NULL");
    REQUIRE(!is_graph(&hmm->chain), "a graph of log weights gives no stream");
    REQUIRE(!is_semi_markov(hmm->segments), "a model with durations gives no stream");
    REQUIRE(lag >= -1, "the lag must be at least 0, or -1 for no decoding, not %d", lag);
    size_t row_bytes = hmm->chain.n_states * elmark_real_bytes(hmm->chain.precision);
    log_transitions into = elmark_log_transitions(&hmm->chain, FORWARD);
    elmark_stream draft = {hmm,
                           {&hmm->chain, into, lag, .row_bytes = round_up(row_bytes, CACHE_LINE)},
                           ceil_div(STREAM_BLOCK_BYTES, row_bytes),
                           .row_bytes = row_bytes};
    if (!(*out = into.matrix || into.edges ? arena_allocate_lasting(lay_out, &draft) : NULL))
        return elmark_report(ELMARK_NO_MEMORY);
    **out = draft;
    reset(*out);
    return ELMARK_OK;
}

void elmark_stream_destroy(elmark_stream *self) { elmark_release(self); }

double elmark_stream_log_prob(const elmark_stream *self) { return self->log_prob; }

/* Adds the term whose log is `large + small` to a total in the same two parts. */
static void add_term(bool maximise, double large, double small, double *total, double *residual) {
    if (large + small == -INFINITY)
        return;
    double lead = (large - *total) + (small - *residual);
    if (lead > 0) {
        *total = large;
        *residual = small;
    }
    *residual += maximise ? 0 : log1p(exp(-fabs(lead)));
}

/* Takes the step that the previous block left out for lack of its input. */
static int catch_up(elmark_stream *self, const job *work, double *predictions) {
    const chain *model = &self->hmm->chain;
    size_t n = model->n_states;
    double *before = memcpy(self->values, predictions, 2 * n * sizeof(double)),
           *step = before + 2 * n, *residuals = predictions + n;
    TRY(elmark_check_input(model, &work->inputs, 0));
    for (size_t j = 0; j < n; j++) {
        predictions[j] = -INFINITY;
        residuals[j] = 0;
    }
    for (size_t i = 0; i < n; i++) {
        elmark_log_step(model, &work->inputs, 0, (int)i, step, step + n);
        for (size_t j = 0; j < n; j++)
            add_term(work->maximise, before[i], before[n + i] + step[j], predictions + j,
                     residuals + j);
    }
    for (size_t j = 0; j < n; j++) {
        double rounded = predictions[j] + residuals[j];
        residuals[j] = isfinite(rounded) ? (predictions[j] - rounded) + residuals[j] : 0;
        predictions[j] = rounded;
    }
    return ELMARK_OK;
}

static int run_block(elmark_stream *self, job *work, int64_t frames_before, double *predictions) {
    const chain *model = &self->hmm->chain;
    if (model->kind != ELMARK_FIXED && frames_before > 0 && work->frames.rows > 0)
        TRY(catch_up(self, work, predictions));
    else if (model->stationary && work->frames.rows > 0)
        elmark_logarithms(elmark_stationary_start(model, &work->inputs, 0, self->values),
                          model->n_states, predictions);
    elmark_job_set_boundaries(
        work, &(elmark_seams){predictions, predictions, .frames_before = frames_before});
    size_t n = self->hmm->chain.n_states;
    work->residuals = predictions + n;
    TRY(elmark_job_run(work, false));
    if (work->frames.rows > 0)
        memcpy(work->residuals, work->residuals + n, n * sizeof(double));
    return ELMARK_OK;
}

/* Whether a push can be interrupted or fail after it has begun to change the rings. */
static bool is_long(const elmark_stream *self, const job *whole) {
    int64_t rows = whole->frames.rows;
    return rows > self->block_frames ||
           (rows >= POLL_FRAMES && rows * self->ring_bytes > 16 * STREAM_BLOCK_BYTES);
}

static int decode(elmark_stream *self, const job *whole, char *block, int64_t *decided) {
    const fixed_lag_kernel *kernel =
        elmark_fixed_lag_kernel_on(self->hmm->backend, self->hmm->chain.precision);
    int64_t at_once = max64(STREAM_BLOCK_BYTES / self->ring_bytes, POLL_FRAMES);
    for (int64_t first = 0; first < whole->frames.rows; first += self->block_frames) {
        int64_t count = min64(self->block_frames, whole->frames.rows - first);
        job work = {self->hmm,
                    elmark_matrix_slice(&whole->frames, first, count),
                    1,
                    .labels = whole->labels ? whole->labels + first : NULL,
                    .maximise = true,
                    .log_filtered = block};
        if (whole->inputs.columns)
            work.inputs = elmark_matrix_slice(&whole->inputs, first, count);
        TRY(run_block(self, &work, self->n_frames + first,
                      self->new_predictions + MESSAGE_PARTS * (size_t)self->hmm->chain.n_states));
        for (int64_t k = 0; k < count; k += at_once) {
            if (is_long(self, whole))
                TRY(elmark_report(elmark_poll()));
            decided = kernel->advance(
                &self->recent, (lattice_row){block + k * self->row_bytes, &work.inputs, k},
                min64(at_once, count - k), self->n_frames + first + k, decided);
        }
    }
    return ELMARK_OK;
}

static int decode_or_restore(elmark_stream *self, const job *whole, int64_t *decided) {
    int64_t n_rows = min64(whole->frames.rows, self->block_frames);
    char *block = elmark_allocate(n_rows * self->row_bytes + CACHE_LINE);
    if (!block)
        return elmark_report(ELMARK_NO_MEMORY);
    bool may_fail = is_long(self, whole);
    if (may_fail)
        memcpy(self->saved_rings, self->recent.scores, self->ring_bytes);
    int status = decode(self, whole, block, decided);
    elmark_release(block);
    if (may_fail && status != ELMARK_OK)
        memcpy(self->recent.scores, self->saved_rings, self->ring_bytes);
    return status;
}

static int64_t decisions_after(const elmark_stream *self, int64_t n_frames) {
    return self->recent.lag < 0 ? 0 : max64(n_frames - self->recent.lag, 0);
}

int64_t elmark_stream_push(elmark_stream *self, const elmark_sequences *data, void *filtered,
                           int64_t *decided) {
    REQUIRE(self, "the stream is NULL");
    job work;
    TRY(elmark_job_init(&work, self->hmm, data));
    REQUIRE(!data->seams, "a stream keeps its own seams");
    REQUIRE(work.n_sequences == 1, "a stream takes frames of one sequence, not of %lld",
            (long long)work.n_sequences);
    int64_t count = decisions_after(self, self->n_frames + work.frames.rows) -
                    decisions_after(self, self->n_frames);
    REQUIRE(decided || count == 0, "the array for the decisions is NULL");
    size_t prediction_bytes =
        2 * MESSAGE_PARTS * (size_t)self->hmm->chain.n_states * sizeof(double);
    memcpy(self->new_predictions, self->predictions, prediction_bytes);
    work.filtered = filtered;
    TRY(run_block(self, &work, self->n_frames, self->new_predictions));
    if (self->recent.lag >= 0)
        TRY(decode_or_restore(self, &work, decided));
    memcpy(self->predictions, self->new_predictions, prediction_bytes);
    self->log_prob += work.log_prob;
    self->n_frames += work.frames.rows;
    return count;
}

int64_t elmark_stream_finish(elmark_stream *self, int64_t *decided) {
    REQUIRE(self, "the stream is NULL");
    int64_t count = clamp64(self->recent.lag, 0, self->n_frames);
    for (int64_t k = 0; decided && k < count; k++)
        decided[k] =
            emitter_in_slot(&self->recent, (self->n_frames - count + k) % (self->recent.lag + 1));
    reset(self);
    return count;
}
