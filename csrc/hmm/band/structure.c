/* Chooses a kernel from a chain's structure, and runs a job's sequences on it. */
#include "hmm/band/structure.h"

#include <string.h>

#include "hmm/model.h"
#include "linalg/matrix.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

/* Past these, the general recursion is faster, with sequences side by side in its lanes. */
enum { FEWEST_STATES = 32, FEWEST_FRAMES = 64, FEWEST_COUNTED_FRAMES = 256, MOST_SEQUENCES = 8 };
enum { MOST_LIKELIHOOD_BYTES = 32 << 20 }; /* of one sequence, where a family computes them */
enum { COUNTED_AT_ONCE = 64 };             /* sequences, each with counts of its own */

typedef struct {
    const job *work;
    bool may_be_impossible;
    band graph;
    delay_lines lines;
    double *totals, *steps, *counts;
    int64_t first_sequence; /* of those that run now */
} structured_job;

static bool has_family(const job *work) { return work->hmm->emissions->kernels->accumulate; }

static bool is_served(const job *work) {
    const chain *model = &work->hmm->chain;
    bool wants_more = work->filtered || work->gradient || work->log_filtered ||
                      work->log_predicted || work->log_c || work->count_emissions ||
                      (work->statistics && !work->posteriors) || work->labels;
    bool is_plain = work->maximise ? work->backward == BACKTRACE_BEST : !work->path;
    if (wants_more || !is_plain || work->way != FORWARD || is_block(work) ||
        elmark_has_workspace() || model->kind != ELMARK_FIXED || !model->row_starts ||
        model->n_states < FEWEST_STATES || work->frames.rows < FEWEST_FRAMES * work->n_sequences)
        return false;
    for (int64_t k = 0; has_family(work) && k < work->n_sequences; k++)
        if (model->precision != work->hmm->output_precision ||
            length_of(work, k) >
                MOST_LIKELIHOOD_BYTES / (model->n_emitters * (int64_t)sizeof(double)))
            return false;
    return true;
}

static bool is_narrow_band(const chain *model) {
    for (int i = 0; i < model->n_states; i++)
        for (int64_t e = model->row_starts[i]; e < model->row_starts[i + 1]; e++)
            if (model->columns[e] < i || model->columns[e] >= i + BAND_STEPS)
                return false;
    return true;
}

/* For sums, the general recursion is faster while it stays in scaled arithmetic. It soon leaves
 * that where paths have to start at the band's beginning, and its posteriors then cost the most. */
static bool suits_band_kernel(const job *work) {
    const chain *model = &work->hmm->chain;
    for (int i = model->n_states / 2; !work->maximise && i < model->n_states; i++)
        if (model->log_start[i] > -INFINITY)
            return false;
    int64_t fewest = work->statistics ? FEWEST_COUNTED_FRAMES : FEWEST_FRAMES;
    bool takes_many = work->posteriors && work->frames.rows >= fewest * work->n_sequences;
    return (takes_many || work->n_sequences <= MOST_SEQUENCES) && is_narrow_band(model);
}

static int describe_band(structured_job *self) {
    const chain *model = &self->work->hmm->chain;
    int64_t n = model->n_states;
    double *steps = self->steps = elmark_allocate(BAND_STEPS * n * sizeof(double));
    if (!steps)
        return ELMARK_NO_MEMORY;
    for (int64_t at = 0; at < BAND_STEPS * n; at++)
        steps[at] = -INFINITY;
    for (int i = 0; i < n; i++)
        for (int64_t e = model->row_starts[i]; e < model->row_starts[i + 1]; e++)
            steps[(model->columns[e] - i) * n + model->columns[e]] = log_value(model, e);
    self->graph = (band){BAND_WEIGHTED,
                         n,
                         .columns = model->emitter_of_state,
                         .steps = {steps, steps + n, steps + 2 * n},
                         .start = model->log_start,
                         .end = model->log_end};
    return ELMARK_OK;
}

static double *counts_of(const structured_job *self, int64_t k) {
    int64_t size = BAND_COUNT_ROWS * self->graph.n_states;
    return self->counts ? self->counts + (k - self->first_sequence) * size : NULL;
}

static void add_counts(const job *work, const double *counts) {
    const chain *model = &work->hmm->chain;
    int64_t n = model->n_states;
    for (int64_t i = 0; i < n; i++) {
        work->statistics[i] += counts[START_COUNTS * n + i];
        for (int64_t e = model->row_starts[i]; e < model->row_starts[i + 1]; e++)
            work->statistics[n + e] += counts[(model->columns[e] - i) * n + model->columns[e]];
        if (is_graph(model))
            work->statistics[end_counts(model) + i] += counts[END_COUNTS * n + i];
    }
}

static int run_kernel(const structured_job *self, int64_t k, const elmark_matrix *scores) {
    const job *work = self->work;
    const elmark_hmm *hmm = work->hmm;
    int64_t row = first_row(work, k), step = row_step(work),
            *path = work->path ? work->path + row : NULL;
    size_t row_bytes = (work->by_state ? hmm->chain.n_states : hmm->chain.n_emitters) *
                       elmark_real_bytes(hmm->output_precision);
    band_task task = {self->graph,
                      *scores,
                      path,
                      work->posteriors ? (char *)work->posteriors + row * row_bytes : NULL,
                      work->by_state ? POSTERIORS_BY_STATE : POSTERIORS_BY_COLUMN,
                      hmm->output_precision,
                      step,
                      work->weights ? work->weights + k : NULL,
                      counts_of(self, k)};
    TRY(self->lines.n_lines
            ? hmm->delay_lines->viterbi(&self->lines, scores, path, step, self->totals + k)
            : hmm->band->run(&task, self->totals + k));
    if (self->totals[k] == -INFINITY && !self->may_be_impossible)
        return ELMARK_IMPOSSIBLE;
    for (int64_t t = 0; path && !work->by_state && hmm->chain.emitter_of_state && t < scores->rows;
         t++)
        path[t * step] = hmm->chain.emitter_of_state[path[t * step]];
    return ELMARK_OK;
}

static int run_sequence(void *context, int64_t index) {
    const structured_job *self = context;
    int64_t k = self->first_sequence + index;
    const elmark_hmm *hmm = self->work->hmm;
    elmark_matrix frames = elmark_sequence_frames(self->work, k);
    self->totals[k] = 0;
    if (!frames.rows)
        return ELMARK_OK;
    if (!has_family(self->work))
        return run_kernel(self, k, &frames);
    job alone;
    TRY(elmark_job_init(&alone, hmm, &(elmark_sequences){frames}));
    int64_t n_emitters = hmm->chain.n_emitters;
    void *likelihoods =
        elmark_allocate(frames.rows * n_emitters * elmark_real_bytes(hmm->output_precision));
    int status =
        likelihoods ? hmm->across_states->log_likelihoods(&alone, likelihoods) : ELMARK_NO_MEMORY;
    if (status == ELMARK_OK)
        status = run_kernel(
            self, k, &(elmark_matrix){likelihoods, hmm->output_precision, frames.rows, n_emitters});
    elmark_release(likelihoods);
    return status;
}

/* Counts are added in the order of the sequences, whichever threads have made them. */
static int count_sequences(structured_job *self) {
    const job *work = self->work;
    int64_t at_once = min64(work->n_sequences, COUNTED_AT_ONCE);
    self->counts =
        elmark_allocate(at_once * BAND_COUNT_ROWS * self->graph.n_states * sizeof(double));
    if (!self->counts)
        return ELMARK_NO_MEMORY;
    for (int64_t first = 0; first < work->n_sequences; first += at_once) {
        int64_t end = min64(first + at_once, work->n_sequences);
        self->first_sequence = first;
        TRY(elmark_parallel_for(end - first, run_sequence, self));
        for (int64_t k = first; k < end; k++)
            if (length_of(work, k) && self->totals[k] > -INFINITY)
                add_counts(work, counts_of(self, k));
    }
    return ELMARK_OK;
}

static int run_sequences(structured_job *self, job *work, bool *done) {
    if (!(self->totals = elmark_allocate(work->n_sequences * sizeof(double))))
        return ELMARK_NO_MEMORY;
    int status = work->statistics ? count_sequences(self)
                                  : elmark_parallel_for(work->n_sequences, run_sequence, self);
    if (status == ELMARK_INVALID || status == ELMARK_IMPOSSIBLE) /* the general recursion decides */
        return work->statistics ? elmark_clear_statistics(work, work->statistics) : ELMARK_OK;
    TRY(status);
    for (int64_t k = 0; k < work->n_sequences; k++)
        work->log_prob += self->totals[k];
    if (work->per_sequence)
        memcpy(work->per_sequence, self->totals, work->n_sequences * sizeof(double));
    *done = true;
    return ELMARK_OK;
}

int elmark_run_by_structure(job *work, bool may_be_impossible, bool *done) {
    if (!is_served(work))
        return ELMARK_OK;
    structured_job self = {work, may_be_impossible};
    const chain *model = &work->hmm->chain;
    int status = suits_band_kernel(work) ? describe_band(&self)
                 : work->maximise        ? elmark_find_delay_lines(model, &self.lines)
                                         : ELMARK_OK;
    if (status == ELMARK_OK && (self.steps || self.lines.n_lines))
        status = run_sequences(&self, work, done);
    elmark_release(self.totals);
    elmark_release(self.steps);
    elmark_release(self.counts);
    elmark_release(self.lines.memory);
    return status;
}
