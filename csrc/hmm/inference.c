/* The public inference functions: each describes a job, and runs it. */

#include "hmm/durations/segments.h"
#include "hmm/model.h"
#include "linalg/matrix.h"
#include "runtime/dispatch.h"
#include "runtime/memory.h"
#include "runtime/status.h"

ELMARK_DISPATCH(log_beta_kernel, elmark_log_beta_kernel)

/* Only an empty batch may leave its main output NULL. */
static int require_output(const job *work, const void *output) {
    REQUIRE(output || work->frames.rows == 0, "an output array is NULL");
    return ELMARK_OK;
}

static int start(job *work, const elmark_hmm *hmm, const elmark_sequences *data,
                 const void *output) {
    TRY(elmark_job_init(work, hmm, data));
    return require_output(work, output);
}

static int finish(job *work, bool may_be_impossible, double *log_prob) {
    TRY(elmark_job_run(work, may_be_impossible));
    if (log_prob)
        *log_prob = work->log_prob;
    return ELMARK_OK;
}

int elmark_hmm_score(const elmark_hmm *hmm, const elmark_sequences *data, double *log_prob,
                     double *per_sequence) {
    job work;
    TRY(elmark_job_init(&work, hmm, data));
    work.per_sequence = per_sequence;
    return finish(&work, true, log_prob);
}

int elmark_hmm_log_likelihoods(const elmark_hmm *hmm, const elmark_sequences *data, void *out) {
    job work;
    TRY(start(&work, hmm, data, out));
    REQUIRE(hmm->emissions->kernels->accumulate, "the frames are log-likelihoods already");
    int status = work.frames.rows ? hmm->across_states->log_likelihoods(&work, out) : ELMARK_OK;
    return status == ELMARK_INVALID ? elmark_emissions_explain(hmm->emissions, &work.frames)
                                    : elmark_report(status);
}

static int find_path(const elmark_hmm *hmm, const elmark_sequences *data, backward_pass backward,
                     uint64_t seed, double *log_prob, int64_t *path) {
    job work;
    TRY(start(&work, hmm, data, path));
    work.backward = backward;
    work.always_extended = backward == BACKTRACE_SAMPLE;
    work.seed = seed;
    work.path = path;
    return finish(&work, false, log_prob);
}

int elmark_hmm_viterbi(const elmark_hmm *hmm, const elmark_sequences *data, double *log_prob,
                       int64_t *path) {
    job work;
    TRY(elmark_job_init(&work, hmm, data));
    work.maximise = true;
    if (!work.boundaries.next_prediction || work.boundaries.next_posterior) {
        TRY(require_output(&work, path));
        work.backward = BACKTRACE_BEST;
        work.path = path;
    }
    TRY(elmark_job_decode(&work));
    if (log_prob)
        *log_prob = work.log_prob;
    return ELMARK_OK;
}

int elmark_hmm_map_path(const elmark_hmm *hmm, const elmark_sequences *data, double *log_prob,
                        int64_t *path) {
    return find_path(hmm, data, SMOOTH, 0, log_prob, path);
}

int elmark_hmm_sample_path(const elmark_hmm *hmm, const elmark_sequences *data, double *log_prob,
                           uint64_t seed, int64_t *path) {
    return find_path(hmm, data, BACKTRACE_SAMPLE, seed, log_prob, path);
}

int elmark_hmm_posteriors(const elmark_hmm *hmm, const elmark_sequences *data, double *log_prob,
                          void *posteriors) {
    job work;
    TRY(start(&work, hmm, data, posteriors));
    work.backward = SMOOTH;
    work.posteriors = posteriors;
    return finish(&work, false, log_prob);
}

int elmark_hmm_gradient(const elmark_hmm *hmm, const elmark_sequences *data, double *log_prob,
                        void *gradient) {
    job work;
    TRY(start(&work, hmm, data, gradient));
    REQUIRE(hmm->emissions->kernels->gradient, "only Gaussian emissions have a gradient");
    work.backward = SMOOTH;
    work.gradient = gradient;
    return finish(&work, false, log_prob);
}

int elmark_hmm_filter(const elmark_hmm *hmm, const elmark_sequences *data, double *log_prob,
                      void *filtered) {
    job work;
    TRY(start(&work, hmm, data, filtered));
    work.filtered = filtered;
    return finish(&work, false, log_prob);
}

int elmark_hmm_predictions(const elmark_hmm *hmm, const elmark_sequences *data, double *log_prob,
                           void *log_predicted) {
    job work;
    TRY(start(&work, hmm, data, log_predicted));
    work.log_predicted = log_predicted;
    return finish(&work, false, log_prob);
}

/* The backward variables are the predictions of the reversed chain over the reversed frames. */
static int run_reversed(const job *forward, void *log_beta) {
    int64_t frames = forward->frames.rows, count = forward->n_sequences;
    int64_t *offsets = elmark_allocate((count + 1) * sizeof(int64_t));
    if (!offsets)
        return elmark_report(ELMARK_NO_MEMORY);
    for (int64_t k = 0; k <= count; k++)
        offsets[k] = frames - forward->offsets[count - k];
    job work = {forward->hmm,
                elmark_matrix_reversed(&forward->frames),
                count,
                offsets,
                forward->labels,
                elmark_matrix_reversed(&forward->inputs),
                .way = BACKWARD,

                .log_predicted = log_beta};
    int status = elmark_job_run(&work, false);
    elmark_release(offsets);
    return status;
}

int elmark_hmm_forward_backward(const elmark_hmm *hmm, const elmark_sequences *data,
                                double *log_prob, void *log_alpha, void *log_c, void *log_beta) {
    job work;
    TRY(start(&work, hmm, data, log_alpha ? log_c : NULL));
    REQUIRE(!is_graph(&hmm->chain), "a graph of log weights gives no scaled variables");
    REQUIRE(!log_beta || hmm->chain.kind != ELMARK_LOGISTIC,
            "logistic transitions give no log_beta");
    REQUIRE(!log_beta || !is_block(&work), "a stretch of a sequence gives no log_beta");
    work.log_filtered = log_alpha;
    work.log_c = log_c;
    TRY(finish(&work, false, log_prob));
    if (!log_beta)
        return ELMARK_OK;
    TRY(run_reversed(&work, log_beta));
    return elmark_report(
        elmark_log_beta_kernel_on(hmm->backend, hmm->output_precision)
            ->scale(work.frames.rows, hmm->chain.n_states, log_alpha, log_c, log_beta));
}

int elmark_hmm_expected_counts(const elmark_hmm *hmm, const elmark_sequences *data,
                               double *log_prob, const elmark_counts *counts) {
    REQUIRE(counts, "counts is NULL");
    job work;
    TRY(elmark_job_init(&work, hmm, data));
    const emissions *family = hmm->emissions;
    int64_t of_chain = chain_statistics(&hmm->chain);
    work.backward = SMOOTH;
    work.posteriors = counts->posteriors;
    work.count_transitions = counts->transitions || counts->curvature;
    work.count_emissions = counts->weights || counts->first || counts->second || counts->missing;
    REQUIRE(!work.count_emissions || family->kernels->accumulate,
            "log-likelihoods have no emission statistics");
    if (counts->durations && is_semi_markov(hmm->segments)) {
        REQUIRE(counts->n_durations >= 0, "n_durations is negative");
        work.duration_counts = counts->durations;
        work.n_durations = counts->n_durations;
        memset(counts->durations, 0, sizeof(double) * 2 * hmm->chain.n_states * work.n_durations);
    }
    work.n_statistics = of_chain + (work.count_emissions ? family->n_statistics : 0);
    if (!(work.statistics = elmark_allocate(work.n_statistics * sizeof(double))))
        return elmark_report(ELMARK_NO_MEMORY);
    int status = finish(&work, false, log_prob);
    if (status == ELMARK_OK) {
        elmark_chain_export(&hmm->chain, work.statistics, counts);
        if (work.count_emissions)
            status = elmark_report(
                family->kernels->export_statistics(family, work.statistics + of_chain, counts));
    }
    elmark_release(work.statistics);
    return status;
}
