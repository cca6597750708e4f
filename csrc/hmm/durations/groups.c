/* Runs a job on a chain of segments: a task for each group of sequences. */
#include "hmm/durations/groups.h"

#include "hmm/model.h"
#include "linalg/matrix.h"
#include "runtime/memory.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

enum { MOST_GROUPS = 64, FEWEST_FRAMES = 1024, MOST_STATISTICS = 1 << 22 };

bool elmark_needs_segments(const job *work) {
    const segment_chain *segments = work->hmm->segments;
    return is_semi_markov(segments) || (segments && work->backward == BACKTRACE_BEST);
}

static int64_t longest_sequence(const job *work, int64_t first, int64_t end) {
    int64_t longest = 0;
    for (int64_t k = first; k < end; k++)
        longest = max64(longest, length_of(work, k));
    return longest;
}

int elmark_check_segment_job(const job *work) {
    if (!elmark_needs_segments(work))
        return ELMARK_OK;
    REQUIRE(!is_block(work), "%s needs whole sequences, and takes no seams",
            work->hmm->segments->has_stages ? "the best path of a chain of stages"
                                            : "a model with durations");
    REQUIRE(!work->gradient, "a model with durations gives no gradient by the frames");
    REQUIRE(!work->log_c, "a model with durations gives no forward and backward variables");
    REQUIRE(!work->duration_counts ||
                work->n_durations >= longest_sequence(work, 0, work->n_sequences),
            "n_durations must be at least the length of the longest sequence");
    return ELMARK_OK;
}

void elmark_store_output(const job *work, void *output, int64_t index, double value) {
    if (work->hmm->output_precision == ELMARK_FLOAT32)
        ((float *)output)[index] = (float)value;
    else
        ((double *)output)[index] = value;
}

static int use_posteriors(group *own) {
    const job *work = own->work;
    int64_t n = work->hmm->chain.n_states;
    for (int64_t t = own->begin; (work->posteriors || work->path) && t < own->end; t++) {
        const double *row = own->posteriors + (t - own->begin) * n;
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
    if (!work->count_emissions)
        return ELMARK_OK;
    elmark_matrix frames = elmark_matrix_slice(&work->frames, own->begin, own->end - own->begin);
    return work->hmm->segments->statistics->accumulate(
        work->hmm->emissions, &(weighted_frames){&frames, .weights = own->posteriors},
        own->statistics + chain_statistics(&work->hmm->chain));
}

static int64_t n_duration_counts(const group *own) {
    return 2 * (int64_t)own->work->hmm->chain.n_states * (own->longest + AGE_PADDING);
}

static int smooth(group *own) {
    const job *work = own->work;
    if (own->statistics) {
        TRY(elmark_clear_statistics(work, own->statistics));
        memset(own->durations, 0, n_duration_counts(own) * sizeof(double));
    }
    size_t n_values = (size_t)(own->end - own->begin) * work->hmm->chain.n_states;
    if (!(own->posteriors = elmark_allocate(n_values * sizeof(double))))
        return ELMARK_NO_MEMORY;
    int status = work->hmm->segments->kernels->forward_backward(own);
    if (status == ELMARK_OK && own->impossible_frame < 0)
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

static void divide(const job *work, division *tasks) {
    int64_t share = ceil_div(work->frames.rows, most_groups(work));
    for (int64_t first = 0, end = 0; work->offsets[first] < work->frames.rows; first = end) {
        while (end < work->n_sequences && work->offsets[end] - work->offsets[first] < share)
            end++;
        tasks->groups[tasks->count++] = (group){work,
                                                first,
                                                end,
                                                work->offsets[first],
                                                work->offsets[end],
                                                longest_sequence(work, first, end),
                                                .impossible_frame = -1};
    }
}

static void lay_out(arena *memory, void *owner) {
    division *tasks = owner;
    for (group *own = tasks->groups; own < tasks->groups + tasks->count; own++) {
        own->statistics = arena_take(memory, own->work->n_statistics, sizeof(double));
        own->durations = arena_take(memory, n_duration_counts(own), sizeof(double));
    }
}

static int add_counts(const job *work, const group *own) {
    for (int64_t row = 0; work->duration_counts && row < 2 * work->hmm->chain.n_states; row++) {
        const double *counts = duration_counts(own, row / 2, row % 2);
        double *sums = work->duration_counts + row * work->n_durations;
        bool absorbs = work->hmm->segments->states[row / 2].absorbs;
        for (int64_t age = 1; !absorbs && age <= own->longest; age++)
            sums[age - 1] += counts[-age];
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
    elmark_release(memory);
    return status;
}

int64_t elmark_segment_bytes(const job *work) {
    const segment_chain *segments = work->hmm->segments;
    if (!segments)
        return 0;
    /* One segment may last to the end. Lists and tables then double as they grow, and a workspace
     * does not get their old blocks back. */
    double per_frame = 640.0 * segments->n_states +
                       (segments->follows_stages ? 48.0 * work->hmm->chain.n_states : 0);
    double per_group = (double)work->n_statistics * sizeof(double) + 256.0 * segments->n_states;
    double bytes = per_frame * ((double)work->frames.rows + 64) +
                   (per_group + 2 * CACHE_LINE) * (double)most_groups(work);
    return bytes < 0x1p61 ? (int64_t)bytes : INT64_C(1) << 61;
}
