/* Runs a job: all chunks at once, and then again those whose boundary messages were wrong. */
#include "hmm/schedule/job.h"

#include <string.h>

#include "hmm/band/structure.h"
#include "hmm/durations/segments.h"
#include "hmm/chain/inputs.h"
#include "hmm/probabilities.h"
#include "hmm/schedule/explain.h"
#include "hmm/schedule/schedule.h"
#include "linalg/matrix.h"
#include "runtime/dispatch.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

void elmark_job_set_boundaries(job *self, const elmark_seams *boundaries) {
    self->boundaries = *boundaries;
    self->whole_batch[0] = boundaries->prediction ? -1 : 0;
    self->whole_batch[1] = self->frames.rows + (boundaries->next_prediction != NULL);
    self->offsets = self->whole_batch;
}

int elmark_check_offsets(const int64_t *offsets, int64_t n_sequences, int64_t n_frames) {
    REQUIRE(n_sequences >= 0 && offsets[0] == 0 && offsets[n_sequences] == n_frames,
            "the offsets must run from 0 to the %lld frames given", (long long)n_frames);
    for (int64_t k = 0; k < n_sequences; k++)
        REQUIRE(offsets[k] <= offsets[k + 1], "sequence %lld has a negative length", (long long)k);
    return ELMARK_OK;
}

int elmark_job_init(job *self, const elmark_hmm *hmm, const elmark_sequences *data) {
    REQUIRE(hmm && data, "the model or the data is NULL");
    const emissions *family = hmm->emissions;
    TRY(elmark_matrix_check(&data->frames, family->frames_name));
    int64_t frames = data->frames.rows;
    REQUIRE(data->frames.columns == family->n_columns,
            "%s has %lld columns, but the model expects %d", family->frames_name,
            (long long)data->frames.columns, family->n_columns);
    bool goes_on = data->seams && data->seams->next_prediction;
    TRY(elmark_check_input_shape(&hmm->chain, &data->inputs, frames + goes_on));
    *self = (job){hmm,          data->frames, data->n_sequences,         data->offsets,
                  data->labels, data->inputs, .whole_batch = {0, frames}};
    if (!data->offsets) {
        self->offsets = self->whole_batch;
        self->n_sequences = 1;
    }
    TRY(elmark_check_offsets(self->offsets, self->n_sequences, frames));
    for (int64_t t = 0; data->labels && t < frames; t++)
        REQUIRE_AT_ROW(data->labels[t] >= -1 && data->labels[t] < hmm->chain.n_emitters, "states",
                       t, "states[{row}] is %lld; it must be from 0 to %d, or -1 if unknown",
                       (long long)data->labels[t], hmm->chain.n_emitters - 1);
    for (int64_t k = 0; hmm->chain.stationary && k < self->n_sequences; k++)
        if (length_of(self, k) > 0)
            TRY(elmark_check_input(&hmm->chain, &data->inputs, self->offsets[k]));
    self->sequences_before = data->sequences_before;
    if (!data->seams)
        return ELMARK_OK;
    REQUIRE(self->n_sequences == 1 && frames > 0, "seams need one sequence of at least one frame");
    REQUIRE(data->seams->frames_before >= 0 && data->seams->frames_before < INT64_MAX / 2,
            "frames_before is out of range");
    for (int i = 0; data->seams->prediction && !data->seams->room && i < hmm->chain.n_states; i++)
        REQUIRE(data->seams->prediction[i] < 1, "prediction[%d] is not a log probability", i);
    elmark_job_set_boundaries(self, data->seams);
    return ELMARK_OK;
}

elmark_matrix elmark_sequence_frames(const job *self, int64_t k) {
    elmark_matrix frames =
        elmark_matrix_slice(&self->frames, first_row(self, k), length_of(self, k));
    frames.row_stride *= row_step(self);
    return frames;
}

int elmark_clear_statistics(const job *self, double *statistics) {
    for (int64_t first = 0; first < self->n_statistics; first += VALUES_PER_POLL) {
        int64_t count = min64(VALUES_PER_POLL, self->n_statistics - first);
        memset(statistics + first, 0, count * sizeof(double));
        TRY(elmark_poll_after(count));
    }
    return ELMARK_OK;
}

int elmark_add_statistics(const job *self, const double *statistics) {
    for (int64_t first = 0; first < self->n_statistics; first += VALUES_PER_POLL) {
        int64_t end = min64(first + VALUES_PER_POLL, self->n_statistics);
        for (int64_t i = first; i < end; i++)
            self->statistics[i] += statistics[i];
        TRY(elmark_poll_after(end - first));
    }
    return ELMARK_OK;
}

static int check_next_posterior(const job *self) {
    const double *message = self->boundaries.next_posterior;
    int n = self->hmm->chain.n_states;
    REQUIRE(!self->boundaries.room, "seams have a room only for the segments of durations");
    if (!self->backward || !self->boundaries.next_prediction)
        return ELMARK_OK;
    REQUIRE(message, "a stretch that is not the last needs next_posterior");
    REQUIRE(self->backward == SMOOTH || (*message >= 0 && *message <= n - 1),
            "next_posterior is not from a call that gives a path");
    return self->backward == SMOOTH
               ? elmark_check_distribution(message, n, "next_posterior", -1, NULL)
               : ELMARK_OK;
}

static boundary *boundary_of(chunk *p, direction way) {
    return way == FORWARD ? &p->forward : &p->backward;
}

/* The chunk from which a message enters `p`; NULL where a sequence begins or ends instead. */
static chunk *upstream_of(chunk *p, direction way) {
    return boundary_of(p, way)->burn_in == 0 ? NULL : way == FORWARD ? p - 1 : p + 1;
}

static int message_size(const job *self, direction way) {
    return way == FORWARD || self->backward == SMOOTH ? self->hmm->chain.n_states : 1;
}

static void check_boundary(const job *self, const plan *cuts, chunk *p, direction way) {
    chunk *upstream = upstream_of(p, way);
    p->stale |=
        upstream &&
        !messages_agree(boundary_of(p, way)->entering, boundary_of(upstream, way)->leaving,
                        message_size(self, way), self->hmm->chain.precision, cuts->n_chunks);
}

/* In the first rounds every stale chunk runs again: the chunk before it has had its whole length
 * to forget a bad estimate. After that only those whose upstream is settled do, so that a run of
 * chunks which never forgets takes linear time. */
enum { SPECULATIVE_ROUNDS = 2 };

static int repair_boundaries(const job *self, plan *cuts, direction way) {
    chunk *first = cuts->chunks, *last = first + cuts->n_chunks - 1;
    for (chunk *p = first; p <= last; p++) {
        p->stale = way == BACKWARD && p->corrected;
        check_boundary(self, cuts, p, way);
    }
    for (int round = 0;; round++) {
        int64_t count = 0;
        for (chunk *p = first; p <= last; p++) {
            chunk *upstream = p->stale ? upstream_of(p, way) : NULL;
            if (!p->stale || (upstream && upstream->stale && round >= SPECULATIVE_ROUNDS))
                continue;
            if (upstream)
                memcpy(boundary_of(p, way)->entering, boundary_of(upstream, way)->leaving,
                       message_size(self, way) * sizeof(double));
            p->forward.given = boundary_of(p, way)->given = p->corrected = true;
            cuts->order[count++] = p;
        }
        if (count == 0)
            return ELMARK_OK;
        TRY(elmark_run_chunks(self, cuts, count, way == BACKWARD));
        for (int64_t k = 0; k < count; k++)
            cuts->order[k]->stale = false;
        for (int64_t k = 0; k < count; k++)
            if (cuts->order[k] != (way == FORWARD ? last : first))
                check_boundary(self, cuts, cuts->order[k] + (way == FORWARD ? 1 : -1), way);
    }
}

static double total_log_prob(const plan *cuts) {
    double total = 0;
    for (int64_t k = 0; k < cuts->n_chunks; k++)
        total += cuts->chunks[k].log_prob;
    return total;
}

/* Bisects the first chunk of probability zero, down to the frame that makes it so. */
static int find_impossible_frame(const job *self, const plan *cuts, int64_t *frame) {
    const chunk *dead = cuts->chunks;
    while (dead->log_prob > -INFINITY && dead < cuts->chunks + cuts->n_chunks - 1)
        dead++;
    size_t n = self->hmm->chain.n_states;
    double *messages = elmark_allocate(2 * n * sizeof(double));
    if (!messages)
        return ELMARK_NO_MEMORY;
    if (dead->forward.entering)
        memcpy(messages, dead->forward.entering, n * sizeof(double));
    chunk half = {dead->begin, .forward = {messages, messages + n, .given = true}},
          *chunks[] = {&half};
    int status = ELMARK_OK;
    for (int64_t end = dead->end; end - half.begin > 1 && status == ELMARK_OK;) {
        half.end = half.begin + (end - half.begin) / 2;
        status = self->hmm->across_states->run_recursion(
            self, &(recursion_request){chunks, .n_chunks = 1});
        if (half.log_prob > -INFINITY) {
            half.begin = half.end;
            memcpy(messages, messages + n, n * sizeof(double));
        } else {
            end = half.end;
        }
    }
    *frame = half.begin;
    elmark_release(messages);
    return status;
}

static int judge_log_prob(const job *self, const plan *cuts, bool may_be_impossible,
                          int64_t *impossible_frame) {
    if (self->log_prob == INFINITY)
        return ELMARK_INVALID;
    if (self->log_prob > -INFINITY || may_be_impossible)
        return ELMARK_OK;
    TRY(find_impossible_frame(self, cuts, impossible_frame));
    return ELMARK_IMPOSSIBLE;
}

static int run_plan(job *self, plan *cuts, schedule *tasks, bool may_be_impossible,
                    int64_t *impossible_frame) {
    if (elmark_needs_segments(self))
        return self->hmm->durations->run(self, may_be_impossible, impossible_frame);
    bool done = false;
    if (!ELMARK_SMALL)
        TRY(elmark_run_by_structure(self, may_be_impossible, &done));
    if (done)
        return ELMARK_OK;
    TRY(elmark_plan(self, cuts));
    if (elmark_suits_both_ends(self, cuts)) {
        TRY(self->hmm->across_states->run_from_both_ends(self));
        if (self->per_sequence)
            *self->per_sequence = self->log_prob;
        return judge_log_prob(self, cuts, may_be_impossible, impossible_frame);
    }
    TRY(elmark_schedule_init(tasks, self, cuts));
    TRY(elmark_schedule_run(tasks, false));
    if (cuts->has_boundaries)
        TRY(repair_boundaries(self, cuts, FORWARD));
    self->log_prob = total_log_prob(cuts);
    TRY(judge_log_prob(self, cuts, may_be_impossible, impossible_frame));
    if (cuts->has_boundaries && self->backward)
        TRY(repair_boundaries(self, cuts, BACKWARD));

    chunk *first = cuts->chunks, *last = first + cuts->n_chunks - 1;
    if (self->statistics) {
        for (chunk *p = first; p <= last; p++)
            p->forward.given = p->backward.given = true;
        if (cuts->has_boundaries)
            TRY(elmark_schedule_run(tasks, true));
        TRY(elmark_schedule_merge(tasks));
    }
    for (chunk *p = first; self->per_sequence && p <= last; p++)
        self->per_sequence[sequence_of(self, p->begin)] += p->continued_log_prob;
    if (self->boundaries.next_prediction)
        memcpy(self->boundaries.next_prediction, last->forward.leaving,
               message_size(self, FORWARD) * sizeof(double));
    if (self->backward && self->boundaries.prediction && self->boundaries.posterior)
        memcpy(self->boundaries.posterior, first->backward.leaving,
               message_size(self, BACKWARD) * sizeof(double));
    return ELMARK_OK;
}

/* Gives back what was taken from a graph's weights. Each frame but a sequence's first is charged
 * with the step into it. */
static void restore_shifts(job *self) {
    const chain *model = &self->hmm->chain;
    for (int64_t k = 0; k < self->n_sequences; k++) {
        double shift = shift_of_sequence(model, length_of(self, k));
        if (is_block(self)) {
            bool starts = !self->boundaries.prediction, ends = !self->boundaries.next_prediction;
            shift = starts * model->start_shift + ends * model->end_shift +
                    (double)(self->frames.rows - starts) * model->step_shift;
        }
        self->log_prob += shift;
        if (self->per_sequence)
            self->per_sequence[k] += shift;
    }
}

static int run(job *self, bool may_be_impossible) {
    TRY(elmark_needs_segments(self) ? self->hmm->durations->check(self)
                                    : check_next_posterior(self));
    if (self->per_sequence)
        memset(self->per_sequence, 0, self->n_sequences * sizeof(double));
    if (self->statistics)
        TRY(elmark_report(elmark_clear_statistics(self, self->statistics)));
    self->log_prob = 0;
    if (self->frames.rows == 0)
        return ELMARK_OK;

    plan cuts = {0};
    schedule tasks = {0};
    int64_t frame = 0;
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    int status = run_plan(self, &cuts, &tasks, may_be_impossible, &frame);
    elmark_release(tasks.memory);
    elmark_release(cuts.memory);
    if (status == ELMARK_INVALID)
        elmark_explain_bad_value(self);
    else if (status == ELMARK_IMPOSSIBLE)
        elmark_explain_impossible(self, frame);
    else if (elmark_report(status) == ELMARK_OK && is_graph(&self->hmm->chain))
        restore_shifts(self);
    fpmode_restore(mode);
    return status;
}

int elmark_job_decode(job *self) { return run(self, false); }

#if ELMARK_SMALL
/* A weak reference takes no file from an archive. So these passes are linked only if a call needs
 * them and a handle's recursion, which is in the same file, has that precision. */
#define DECLARE_WEAK(isa, name)                                                   \
    __attribute__((weak)) extern const struct optional_passes name##_##isa##_f64, \
        name##_##isa##_f32;
ELMARK_EACH_BACKEND(DECLARE_WEAK, elmark_optional_passes)
ELMARK_DISPATCH(struct optional_passes, elmark_optional_passes)
#endif

int elmark_job_run(job *self, bool may_be_impossible) {
#if ELMARK_SMALL
    self->optional_passes =
        elmark_optional_passes_on(self->hmm->backend, self->hmm->chain.precision);
#endif
    return run(self, may_be_impossible);
}
