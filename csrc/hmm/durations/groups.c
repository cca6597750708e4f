/* Runs a job on a chain of segments: a task for each group of sequences. */
#include "hmm/durations/groups.h"

#include "hmm/durations/messages.h"
#include "hmm/model.h"
#include "linalg/matrix.h"
#include "runtime/memory.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

enum { MOST_GROUPS = 64, FEWEST_FRAMES = 1024, MOST_STATISTICS = 1 << 22 };
enum { BLOCK_BYTES = 32 << 20, BYTES_PER_CELL = 96 };

bool elmark_needs_segments(const job *work) {
    const segment_chain *segments = work->hmm->segments;
    return is_semi_markov(segments) || (segments && work->maximise && !has_forward_outputs(work));
}

static int64_t longest_sequence(const job *work, int64_t first, int64_t end) {
    int64_t longest = 0;
    for (int64_t k = first; k < end; k++)
        longest = max64(longest, start_of(work, k + 1) - start_of(work, k));
    return longest;
}

static int check_messages(const job *work) {
    const elmark_seams *seams = &work->boundaries;
    int n = work->hmm->segments->n_states;
    REQUIRE(seams->room > 0, "with durations, seams must say what room their messages have");
    REQUIRE(!seams->prediction || elmark_is_message(seams->prediction, n, FORWARD_HEADER),
            "prediction is not a whole message of these durations");
    REQUIRE(!work->backward || !seams->next_prediction ||
                (seams->next_posterior && elmark_is_message(seams->next_posterior, n, 0)),
            "next_posterior is not a whole message of these durations");
    return ELMARK_OK;
}

int elmark_check_segment_job(const job *work) {
    REQUIRE(!work->gradient, "a model with durations gives no gradient by the frames");
    REQUIRE(!work->log_c, "a model with durations gives no forward and backward variables");
    return is_block(work) ? check_messages(work) : ELMARK_OK;
}

void elmark_store_output(const job *work, void *output, int64_t index, double value) {
    if (work->hmm->output_precision == ELMARK_FLOAT32)
        ((float *)output)[index] = (float)value;
    else
        ((double *)output)[index] = value;
}

static int use_posteriors(group *own) {
    const job *work = own->work;
    int64_t n = work->hmm->chain.n_states, begin = own->held_begin, end = own->held_end;
    for (int64_t t = begin; (work->posteriors || work->path) && t < end; t++) {
        const double *row = own->posteriors + (t - begin) * n;
        int64_t best = 0;
        for (int64_t i = 0; i < n; i++) {
            best = row[i] > row[best] ? i : best;
            if (work->posteriors)
                elmark_store_output(work, work->posteriors, t * n + i, row[i]);
        }
        if (work->path)
            work->path[t] = best;
        TRY(spend(own, n));
    }
    if (!work->count_emissions || begin == end)
        return ELMARK_OK;
    elmark_matrix frames = elmark_matrix_slice(&work->frames, begin, end - begin);
    return work->hmm->segments->statistics->accumulate(
        work->hmm->emissions, &(weighted_frames){&frames, .weights = own->posteriors},
        own->statistics + chain_statistics(&work->hmm->chain));
}

int elmark_posterior_rows(group *self, int64_t begin, int64_t end, double **rows) {
    if (begin != self->held_end || end - self->held_begin > self->block_frames) {
        TRY(use_posteriors(self));
        self->held_begin = begin;
    }
    self->held_end = end;
    *rows = self->posteriors + (begin - self->held_begin) * self->work->hmm->chain.n_states;
    return ELMARK_OK;
}

int elmark_count_up_to(group *self, int64_t age) {
    if (age <= self->oldest_counted)
        return ELMARK_OK;
    group before = *self;
    int64_t n_rows = 2 * (int64_t)self->work->hmm->chain.n_states, kept = before.oldest_counted;
    uint64_t bytes = n_rows * (age + AGE_PADDING) * sizeof(double);
    double *counts = elmark_allocate(bytes);
    if (!counts)
        return ELMARK_NO_MEMORY;
    self->durations = memset(counts, 0, bytes);
    self->oldest_counted = age;
    for (int64_t row = 0; kept && row < n_rows; row++)
        memcpy(duration_counts(self, row / 2, row % 2) - kept,
               duration_counts(&before, row / 2, row % 2) - kept, kept * sizeof(double));
    elmark_release(before.durations);
    return ELMARK_OK;
}

static int smooth(group *own) {
    const job *work = own->work;
    if (own->statistics)
        TRY(elmark_clear_statistics(work, own->statistics));
    uint64_t n_rows = min64(own->end - own->begin, own->block_frames);
    if (!(own->posteriors = elmark_allocate(n_rows * work->hmm->chain.n_states * sizeof(double))))
        return ELMARK_NO_MEMORY;
    int status = work->hmm->segments->kernels->forward_backward(own);
    if (status == ELMARK_OK)
        status = use_posteriors(own);
    elmark_release(own->posteriors);
    return status;
}

typedef struct {
    int64_t count;
    group groups[MOST_GROUPS];
} division;

static int run_group(void *context, int64_t index) {
    group *own = ((division *)context)->groups + index;
    const job *work = own->work;
    return work->maximise             ? elmark_segment_viterbi(own)
           : work->backward == SMOOTH ? smooth(own)
                                      : work->hmm->segments->kernels->forward_backward(own);
}

static int64_t most_groups(const job *work) {
    int64_t affordable = MOST_STATISTICS / max64(work->n_statistics, 1);
    return clamp64(min64(work->frames.rows / FEWEST_FRAMES, affordable), 1, MOST_GROUPS);
}

/* The root keeps the checkpoints of many states about as large as a block. A workspace has room for
 * whole sequences, and would not get a block's memory back. */
static int64_t block_frames(const job *work, int64_t longest) {
    if (elmark_has_workspace())
        return longest;
    return max64(BLOCK_BYTES / BYTES_PER_CELL / work->hmm->segments->n_states,
                 (int64_t)(4 * sqrt((double)longest)));
}

static void divide(const job *work, division *tasks) {
    int64_t share = ceil_div(work->frames.rows, most_groups(work));
    for (int64_t first = 0, end = 0; start_of(work, first) < work->frames.rows; first = end) {
        while (end < work->n_sequences && start_of(work, end) - start_of(work, first) < share)
            end++;
        int64_t longest = longest_sequence(work, first, end);
        tasks->groups[tasks->count++] = (group){work,
                                                first,
                                                end,
                                                start_of(work, first),
                                                start_of(work, end),
                                                longest,
                                                block_frames(work, longest),
                                                .impossible_frame = -1};
    }
}

static void lay_out(arena *memory, void *owner) {
    division *tasks = owner;
    for (group *own = tasks->groups; own < tasks->groups + tasks->count; own++)
        own->statistics = arena_take(memory, own->work->n_statistics, sizeof(double));
}

static int add_counts(const job *work, const group *own) {
    for (int64_t row = 0; work->n_durations && row < 2 * work->hmm->chain.n_states; row++) {
        const double *counts = duration_counts(own, row / 2, row % 2);
        double *sums = work->duration_counts + row * work->n_durations;
        bool absorbs = work->hmm->segments->states[row / 2].absorbs;
        for (int64_t age = 1; !absorbs && age <= own->oldest_counted; age++)
            sums[min64(age, work->n_durations) - 1] += counts[-age];
    }
    return elmark_add_statistics(work, own->statistics);
}

static int merge(job *work, const division *tasks, bool may_be_impossible,
                 int64_t *impossible_frame) {
    for (const group *own = tasks->groups; own < tasks->groups + tasks->count; own++) {
        if (own->impossible_frame >= 0 && !may_be_impossible) {
            *impossible_frame = own->impossible_frame;
            return ELMARK_IMPOSSIBLE;
        }
        work->log_prob += own->log_prob;
        if (work->statistics)
            TRY(add_counts(work, own));
    }
    return work->log_prob < INFINITY ? ELMARK_OK : ELMARK_INVALID;
}

int elmark_run_segments(job *work, bool may_be_impossible, int64_t *impossible_frame) {
    division tasks = {0};
    divide(work, &tasks);
    void *memory = work->statistics ? arena_allocate(lay_out, &tasks) : NULL;
    if (work->statistics && !memory)
        return ELMARK_NO_MEMORY;
    int status = elmark_parallel_for(tasks.count, run_group, &tasks);
    if (status == ELMARK_OK)
        status = merge(work, &tasks, may_be_impossible, impossible_frame);
    for (int64_t k = 0; k < tasks.count; k++)
        elmark_release(tasks.groups[k].durations);
    elmark_release(memory);
    return status;
}

int64_t elmark_segment_bytes(const job *work) {
    const segment_chain *segments = work->hmm->segments;
    if (!segments)
        return 0;
    /* One segment may last to the end. Lists and tables then double as they grow, and a workspace
     * does not get their old blocks back. */
    double per_frame = 768.0 * segments->n_states +
                       (segments->follows_stages ? 48.0 * work->hmm->chain.n_states : 0);
    double per_group = (double)work->n_statistics * sizeof(double) + 320.0 * segments->n_states +
                       (double)segments->arrivals.n_rows * ARRIVAL_LANES * sizeof(double);
    double bytes = per_frame * ((double)work->frames.rows + 64) +
                   (per_group + 4 * CACHE_LINE) * (double)most_groups(work);
    return bytes < 0x1p61 ? (int64_t)bytes : INT64_C(1) << 61;
}
