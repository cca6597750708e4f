/* elmark: hidden Markov models and extreme learning machines.
 *
 * Unless a function says otherwise:
 *  - it returns ELMARK_OK or a negative status, and after an error its outputs are unspecified;
 *  - any number of threads may call it at once, on the same handles too;
 *  - the caller owns every array, and the library keeps no pointer to it after the call;
 *  - arrays are dense and in C order. N counts states, T frames and D features.
 *
 * The library never aborts, prints or installs a signal handler. It restores the floating-point
 * mode, and gives the same bits for any number of threads. It registers fork handlers, so a child
 * may use it, and reads its environment variables and the CPU quota on first use. A call takes up
 * to 32 KB of stack, and is no cancellation point unless the interrupt check is one. A build with
 * no operating system has no locks: there, only one call may be running at a time.
 */
#ifndef ELMARK_H
#define ELMARK_H

#include <stddef.h>
#include <stdint.h>

/* Of this header. elmark_version() gives that of the library in use. */
#define ELMARK_VERSION_MAJOR 0
#define ELMARK_VERSION_MINOR 2
#define ELMARK_VERSION_PATCH 0

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- Status ---- */

typedef enum {
    ELMARK_OK = 0,
    ELMARK_INVALID = -1,    /* a bad argument or value */
    ELMARK_IMPOSSIBLE = -2, /* the data have probability zero, so there is no path or posterior */
    ELMARK_NO_MEMORY = -3,
    ELMARK_CANCELLED = -4 /* by the interrupt check */
} elmark_status;

/* A static description of a status. */
const char *elmark_status_message(int status);
/* What went wrong in this thread's latest failed call: the argument, the position and the cause. */
const char *elmark_last_error(void);
/* The row of data that the latest error names, or -1 if it names none. Unless `array` is NULL, it
 * gets the name that the message has for those data. */
int64_t elmark_last_error_row(const char **array);
/* The column of that row, for a frame's value that its family does not allow; otherwise -1. */
int64_t elmark_last_error_column(void);
/* "major.minor.patch" */
const char *elmark_version(void);

/* ---- Runtime ---- */

enum { ELMARK_MAX_THREADS = 1024 };

/* The threads that one call may use, its caller included. The default is ELMARK_NUM_THREADS, or
 * else what the CPU affinity, the quota and OMP_NUM_THREADS allow. With 1, no thread is started. */
int elmark_get_num_threads(void);
int elmark_set_num_threads(int count);

/* "avx512", "avx2", "neon" or "generic". The default is ELMARK_BACKEND if that names one that
 * runs here, or else the best. A handle keeps the back end that it was made under. */
const char *elmark_backend(void);
/* NULL selects the best. */
int elmark_set_backend(const char *name);

/* Long calls run `check` on their calling thread every 40 ms, and return ELMARK_CANCELLED if it
 * gives nonzero. One check serves the process; NULL removes it. */
typedef int (*elmark_interrupt_check)(void);
void elmark_set_interrupt_check(elmark_interrupt_check check);

/* The bytes that this process could fill at most: memory, within its cgroup's limit, and swap.
 * INT64_MAX if that is unknown. A call that needs a larger block gives ELMARK_NO_MEMORY at once. */
int64_t elmark_memory_limit(void);

/* A heap of the caller's. Any thread may call its functions, and they may not call the library. */
typedef struct {
    void *(*allocate)(size_t bytes, void *context); /* NULL on failure; any alignment will do */
    void (*release)(void *block, void *context);    /* may be NULL */
    void *context;
} elmark_allocator;

/* From now on, handles and working memory come from a copy of `allocator`, and none of it is kept
 * between calls; NULL restores the system's heap. Each block goes back to the heap that gave it.
 * array_mul tasks still come from malloc. */
void elmark_set_allocator(const elmark_allocator *allocator);

/* Frees the working memory kept between calls, which is at most 96 MB. */
void elmark_trim_memory(void);

/* For real-time callers. Until this thread passes NULL, its calls take all working memory from
 * `memory` and run on this thread alone: they allocate nothing, take no lock and start no thread.
 * One that needs more gives ELMARK_NO_MEMORY; elmark_hmm_prepare and elmark_elm_workspace_bytes say
 * how much is enough. Any alignment will do. Handles and array_mul tasks still come from the heap.
 */
void elmark_use_workspace(void *memory, size_t bytes);

/* ---- Data ---- */

typedef enum {
    ELMARK_FLOAT64,
    ELMARK_FLOAT32,
    ELMARK_INT8,
    ELMARK_INT16,
    ELMARK_INT32,
    ELMARK_INT64,
    ELMARK_UINT8,
    ELMARK_UINT16,
    ELMARK_UINT32,
    ELMARK_UINT64
} elmark_type;

/* A view of the caller's data, which is converted block by block and never copied whole. */
typedef struct {
    const void *data;
    elmark_type type;
    int64_t rows, columns;
    int64_t row_stride, column_stride; /* in bytes; both 0 for C order */
} elmark_matrix;

/* ---- Asynchronous tasks, after the Cell processor's array_mul ---- */

/* For each c < count: max[c] = e_prob[c] * max over i of delta_vec_prev[i] * a_mat_col[c *
 * array_size + i], and max_i[c] = the lowest such i. Both are NaN and -1 if a product under the
 * maximum is not finite. Returns at once: a task id, or a negative status. The arrays belong to the
 * task until it is joined, and its outputs must not overlap the arrays of any pending task. */
int64_t elmark_do_array_mul(int array_size, int count, const double *delta_vec_prev,
                            const double *a_mat_col, const double *e_prob, double *max, int *max_i);
/* Waits for one task. Any thread may join it, more than once too. */
int elmark_join_array_mul(int64_t id);
/* Waits for every task that the calling thread submitted. */
int elmark_join_all_array_mul(void);

/* ---- Hidden Markov models ---- */

enum {
    ELMARK_MAX_STATES = 16777216,
    ELMARK_MAX_FEATURES = 1073741824,
    ELMARK_MAX_LOGISTIC_SIZE = 512
};

/* What the step from frame t - 1 to frame t depends on. The first input of a sequence is not read.
 */
typedef enum {
    ELMARK_FIXED,
    ELMARK_TABLES,   /* input t is a symbol below K, and picks one of the K x N x N in transmat */
    ELMARK_LOGISTIC, /* input t is K covariates; transmat is N x N x (1 + K), an intercept and their
                       coefficients for each step, and each row of logits goes through a softmax.
                       An intercept of -inf forbids its step. */
    ELMARK_LOG_WEIGHTS /* fixed, and not probabilities: see "Graphs" below */
} elmark_transitions;

enum { ELMARK_MAX_DURATION = 1048576 };

/* How long a state lasts. */
typedef enum {
    ELMARK_GEOMETRIC, /* as the diagonal of transmat says */
    /* Each emitter's states are a row of stages: consecutive, entered at the first, left from the
     * last, and under fixed transitions all repeated with one probability. elmark_hmm_viterbi then
     * sums over the stages, and its seams need a `room`. Nothing else changes. */
    ELMARK_STAGES,
    /* The rest make a hidden semi-Markov model. Each state has these `duration_parameters`: */
    ELMARK_POISSON_DURATIONS,           /* the mean, of 1 plus a Poisson count */
    ELMARK_NEGATIVE_BINOMIAL_DURATIONS, /* the mean and the shape, of 1 plus such a count */
    ELMARK_DURATION_TABLE /* P(duration = d | duration >= d) for d from 1 to `max_duration`; the
                             last of these hazards holds for all longer durations */
} elmark_durations;

/* The hidden Markov chain. Each distribution must sum to 1 within 1e-4, and is used as given. */
typedef struct {
    int n_states;
    const double *startprob; /* N */
    const double *transmat;  /* N x N, row = from; or the stored entries of a sparse matrix */

    /* Both NULL, or compressed sparse rows: row i has the entries row_starts[i] up to
     * row_starts[i + 1], and their columns ascend. */
    const int64_t *row_starts;
    const int *columns;

    /* NULL, or for each state the emitter, from 0 to E - 1, whose emissions it shares. Paths,
     * labels and posteriors then speak of emitters. Without it E = N. If the emissions have N
     * emitters all the same, each state has its own, and the ties hold for paths, labels and
     * posteriors alone: a chain of higher order then speaks of its latest state. */
    const int *emitter_of_state;

    elmark_transitions kind;
    int n_inputs;               /* K */
    const double *input_origin; /* NULL, or K values that are subtracted from the covariates */
    const double *end;          /* NULL, or N log weights; read for ELMARK_LOG_WEIGHTS alone */

    /* For ELMARK_LOGISTIC: nonzero starts each sequence from the stationary distribution of the
     * matrix of its first input, in place of startprob. The counts of the start are then 0, and
     * those of the transitions include the start's part of the gradient. */
    int stationary;

    /* A semi-Markov chain has fixed transitions and no ties. Its transmat says which state follows
     * a segment: the diagonal is 0, or 1 for a state that is never left. A sequence begins with a
     * new segment, and its last is censored. Working memory grows with the longest segment that is
     * under way. It serves no streams, best paths, gradient or forward and backward variables. */
    elmark_durations durations;
    const double *duration_parameters; /* a row for each state */
    /* Poisson and negative binomial durations are conditioned on being at most this, unless it is
     * 0.
     */
    int max_duration;
} elmark_chain;

typedef enum {
    ELMARK_LOG_LIKELIHOODS, /* a frame holds the E log-likelihoods; -inf is allowed */
    ELMARK_CATEGORICAL,     /* a frame is one symbol, from 0 to D - 1 */
    ELMARK_GAUSSIAN,        /* a frame is D features; each emitter has a mixture of M Gaussians */
    ELMARK_POISSON,         /* a frame is D independent counts */
    ELMARK_MULTINOMIAL,     /* a frame is D counts, of as many trials as their sum */
    ELMARK_PRODUCT,         /* a frame is D columns, which independent factors read */

    /* Univariate families. A frame is D independent values; `means` is E x P x D, with the P
     * parameters named here; and `first` of elmark_counts is E x S x D, with the S sums named after
     * them, over the values that are not missing. They compute in double at either precision. */
    ELMARK_STUDENT_T,  /* location m, scale s, df v. With d = x - m and b = d^2 / (v s^2 + d^2):
                          1, b, (1 - b) d, log(1 - b) */
    ELMARK_LOG_NORMAL, /* the mean and the deviation of log x. 1, log x, (log x)^2 */
    ELMARK_GAMMA,      /* mean, shape. 1, x, log x */
    ELMARK_GAMMA_WITH_ZEROS, /* those of the positive x, and P(x = 0). x > 0, x, log x, x = 0 */
    ELMARK_BETA,             /* a, b. 1, log x, log(1 - x) */
    ELMARK_VON_MISES,        /* mean in radians, concentration. 1, cos x, sin x */
    ELMARK_BERNOULLI,        /* P(x = 1). 1 - x, x */
    ELMARK_NEGATIVE_BINOMIAL /* mean, size r. 1, x, digamma(x + r) - digamma(r) */
} elmark_family;

/* What each of E emitters emits. In a frame of any family but the first, NaN is a missing value
 * and is marginalised; a multinomial frame is missing whole or not at all. */
typedef struct elmark_emissions {
    elmark_family family;
    int n_emitters, n_features;
    const double *means; /* E x D probabilities or rates; for Gaussians E x M x D */

    /* Gaussians alone: */
    int n_mixtures;
    const double *weights;     /* E x M; may be NULL if M = 1 */
    int full_covariance;       /* nonzero for matrices, zero for variances */
    const double *covariances; /* E x M x D x D, or E x M x D */
    const double *centres;     /* E x M x D, what moments are taken about; NULL for the means */

    /* Switching regression: the first R of the D features are regressors, given and never missing.
     * The others have the mean `means` + coefficients * (regressors - their `means`), and the
     * covariances are theirs alone. Second moments are always D x D. */
    int n_regressors;           /* R */
    const double *coefficients; /* E x M x (D - R) x R */

    /* 0, or how many consecutive variances or matrices are equal, and stored once: D variances for
     * spherical Gaussians, M or E x M matrices for tied ones. */
    int n_tied;

    /* A product has no `means`, but factors of any other families, each with all E emitters. */
    int first_column; /* of a factor: where its columns begin in the product's frame */
    int n_factors;
    const struct elmark_emissions *factors;
} elmark_emissions;

/* For a sequence that does not fit in memory: the ends of one stretch of it, which has at least one
 * frame. Go through the stretches forward, keeping each one's `prediction`. That gives scores and
 * filtered probabilities. For anything else go through them again, from the last to the first.
 * Each message is N values, and only good for the kind of call that gave it; predictions from
 * elmark_hmm_score are good for all but elmark_hmm_viterbi. */
typedef struct {
    const double *prediction; /* the `next_prediction` of the stretch before; NULL for the first */
    /* Output; NULL for the last stretch. Otherwise `inputs` has one more row, the next frame's. */
    double *next_prediction;
    /* The `posterior` of the stretch after. Without it, elmark_hmm_viterbi only goes forward in a
     * stretch that is not the last, and needs no `path`. */
    const double *next_posterior;
    double *posterior;     /* output; may be NULL */
    int64_t frames_before; /* in the sequence; for messages and random numbers */
    /* 0, but for a semi-Markov chain and the best path of stages. Their messages hold the segments
     * under way, and begin with their own size; this is the room that each output has. Of a longer
     * message only the size is written: call again. A `posterior` is no longer than `prediction`.
     * Only the sum of such stretches' `log_prob` has a meaning. */
    int64_t room;
} elmark_seams;

/* Sequences, one after another. */
typedef struct {
    elmark_matrix frames; /* T rows */
    int64_t n_sequences;
    /* n_sequences + 1 values that rise from 0 to T: where each starts. NULL for one sequence,
     * whatever n_sequences says. */
    const int64_t *offsets;
    /* NULL, or T known emitters with -1 for unknown. Only paths that agree with them count. */
    const int64_t *labels;
    elmark_matrix inputs; /* T x 1 or T x K; all zero for fixed transitions */
    /* NULL, unless the frames are a stretch of one sequence. Not for streams, best paths or
     * log_beta. */
    const elmark_seams *seams;
    int64_t sequences_before; /* if these are some of many; for messages */
} elmark_sequences;

/* A checked copy of a model's parameters, in the forms that the kernels read. Banded, sparse and
 * stay-or-jump transitions are detected, and then cost in proportion to their structure. */
typedef struct elmark_hmm elmark_hmm;

/* `precision`, ELMARK_FLOAT64 or ELMARK_FLOAT32, is that of the arithmetic and of every `void *`
 * output. Sums over many frames are kept in double either way. */
int elmark_hmm_create(const elmark_chain *chain, const elmark_emissions *emissions,
                      elmark_type precision, elmark_hmm **hmm);
/* Takes NULL too. No other call on the handle may be running. */
void elmark_hmm_destroy(elmark_hmm *hmm);

/* Builds every form of the parameters now, and not on first use. Returns the bytes of workspace
 * that suffice for any call on up to `max_frames` frames and as many sequences, whatever their
 * values: for streams too, but not for elmark_hmm_best_paths. Or returns a negative status. */
int64_t elmark_hmm_prepare(const elmark_hmm *hmm, int64_t max_frames);

/* log P(frames), which may be -inf. `per_sequence` is NULL or has room for n_sequences values.
 * Working memory does not grow with T. */
int elmark_hmm_score(const elmark_hmm *hmm, const elmark_sequences *data, double *log_prob,
                     double *per_sequence);

/* log P(frame t | emitter), T x E; 0 for a missing frame. Sequences and labels play no part. */
int elmark_hmm_log_likelihoods(const elmark_hmm *hmm, const elmark_sequences *data, void *out);

/* The functions below give ELMARK_IMPOSSIBLE where the score is -inf. Their working memory is
 * 32 MB per thread, or 64 MB where probabilities leave the range of the precision, plus a few
 * vectors of N values for each stretch of hundreds of frames.
 * Unless stated, `log_prob` is the score;
 * it may be NULL. */

/* The most probable path, T values, and its joint log probability. Ties go to the lowest state,
 * settled from the last frame, or from the middle where one long sequence runs from both ends. */
int elmark_hmm_viterbi(const elmark_hmm *hmm, const elmark_sequences *data, double *log_prob,
                       int64_t *path);
/* The k most probable paths of one sequence, best first: k log probabilities, and k x T values.
 * Returns how many there are, at most k. Needs T x N numbers of working memory. Paths that differ
 * only in tied states count once, as the best of them. */
int elmark_hmm_best_paths(const elmark_hmm *hmm, const elmark_sequences *data, int k,
                          double *log_probs, int64_t *paths);
/* For each frame the emitter of the highest posterior. */
int elmark_hmm_map_path(const elmark_hmm *hmm, const elmark_sequences *data, double *log_prob,
                        int64_t *path);
/* One draw from P(path | frames), a function of `seed`. */
int elmark_hmm_sample_path(const elmark_hmm *hmm, const elmark_sequences *data, double *log_prob,
                           uint64_t seed, int64_t *path);
/* P(emitter at t | its whole sequence), T x E. */
int elmark_hmm_posteriors(const elmark_hmm *hmm, const elmark_sequences *data, double *log_prob,
                          void *posteriors);
/* d log P(frames) / d frames, T x D, for Gaussians; 0 for a missing feature. */
int elmark_hmm_gradient(const elmark_hmm *hmm, const elmark_sequences *data, double *log_prob,
                        void *gradient);
/* P(emitter at t | its sequence up to t), T x E. */
int elmark_hmm_filter(const elmark_hmm *hmm, const elmark_sequences *data, double *log_prob,
                      void *filtered);

/* The scaled forward and backward variables, which never underflow. With c[t] = 1 / P(frame t |
 * earlier frames): alpha[t][i] = P(state i at t | frames up to t), and beta[t][i] = P(frames after
 * t | state i at t) * the product of c from t to the sequence's end. `log_alpha` and `log_beta` are
 * T x N, `log_c` is T; `log_beta` may be NULL, and must be for logistic transitions. */
int elmark_hmm_forward_backward(const elmark_hmm *hmm, const elmark_sequences *data,
                                double *log_prob, void *log_alpha, void *log_c, void *log_beta);

/* The sufficient statistics of one E-step. Each array is overwritten, or skipped if NULL. They are
 * sums over sequences, so those of several batches add up. */
typedef struct {
    double *start; /* N */
    double
        *transitions; /* shaped like transmat; if logistic, steps weighted by u = (1, covariates) */
    /* Over the frames that are not wholly missing, weighted by posteriors; a missing feature counts
     * with its expectation. For Gaussians x is the frame minus the centre, and E stands for E x M.
     */
    double *weights;  /* E: the sum of 1 */
    double *first;    /* E x D: the sum of x; of a symbol, its indicator vector */
    double *second;   /* Gaussians alone: the sum of x x', E x D x D, or E x D if diagonal */
    void *posteriors; /* T x E, as elmark_hmm_posteriors gives them */
    /* Logistic alone, with `transitions`: N x N x (1 + K) x (1 + K), the sum over steps of
     * P(state i before it | frames) * P(j | i, u) * u u'. `transitions` less the first column of
     * this is the gradient of the score, and this bounds the curvature of the M-step. */
    double *curvature;
    /* E x D: the weight with which each feature was missing, for diagonal Gaussians and Poisson
     * counts; otherwise 0. With it, an M-step can leave the expectations out. */
    double *missing;
    /* Semi-Markov alone: N x 2 x n_durations, the segments of 1, 2, ... frames that ended, and
     * those that were censored. The last column has all longer ones too: unless it is zero, or no
     * sequence is longer, count again with more columns. */
    double *durations;
    int64_t n_durations;
} elmark_counts;

/* The number of values that each emitter has in `first`. For a product these are the emitter's
 * `weights`, `first`, `second` and `missing` in each factor in turn; its own weights count every
 * frame. */
int64_t elmark_first_width(const elmark_emissions *emissions);

int elmark_hmm_expected_counts(const elmark_hmm *hmm, const elmark_sequences *data,
                               double *log_prob, const elmark_counts *counts);

/* Runs the chain for `count` steps, driven by as many numbers in [0, 1), and writes the states
 * (not emitters). `first_state` is -1 to draw it from startprob; `inputs` is NULL or has `count`
 * rows. */
int elmark_hmm_sample_states(const elmark_hmm *hmm, int64_t count, int first_state,
                             const elmark_matrix *inputs, const double *uniforms, int64_t *states);

/* ---- Graphs ----
 *
 * In a chain of ELMARK_LOG_WEIGHTS, startprob, transmat and end are log weights that need not be
 * normalised, and -inf forbids. A path weighs the sum of its start, its transitions, its end and
 * each frame's score, and Z is the sum of exp(weight) over all paths. An empty sequence has Z = 1.
 *
 * With any emissions, the functions above give log Z for `log_prob`; all but
 * elmark_hmm_forward_backward, elmark_hmm_best_paths, elmark_hmm_sample_states and streams take a
 * graph. Those below need ELMARK_LOG_LIKELIHOODS. Its E emitters are the columns of the scores;
 * with emitter_of_state they may outnumber the states. Each gives one double for each sequence. */

/* How B sequences lie in rows. Results for each frame lie in the same way. */
typedef enum {
    ELMARK_PACKED,      /* one after another */
    ELMARK_BATCH_MAJOR, /* B x T, each padded to T frames; the padding is not read */
    ELMARK_TIME_MAJOR   /* T x B, likewise */
} elmark_layout;

typedef struct {
    elmark_matrix scores; /* E columns; -inf is allowed */
    elmark_layout layout;
    int64_t n_sequences;
    const int64_t *lengths; /* NULL if they are equal and there is no padding */
} elmark_batch;

/* log Z, which may be -inf. The other functions then give ELMARK_IMPOSSIBLE. */
int elmark_graph_log_partition(const elmark_hmm *graph, const elmark_batch *batch, double *log_z);
/* The weight of the best path, and its state for each row; -1 in the padding. */
int elmark_graph_viterbi(const elmark_hmm *graph, const elmark_batch *batch, double *best,
                         int64_t *path);
/* P(state at t), N values for each row; 0 in the padding. */
int elmark_graph_posteriors(const elmark_hmm *graph, const elmark_batch *batch, double *log_z,
                            void *posteriors);

/* The derivatives of the sum of the sequences' results. Each is overwritten, or skipped if NULL. */
typedef struct {
    const double *weights;             /* input: NULL, or each sequence's factor in the sum */
    double *start, *transitions, *end; /* N; shaped like transmat; N */
    void *scores;                      /* E values for each row; 0 in the padding */
} elmark_gradient;

/* The gradient of log Z, which is the expected number of uses of each weight and score. */
int elmark_graph_expected_counts(const elmark_hmm *graph, const elmark_batch *batch, double *log_z,
                                 const elmark_gradient *gradient);
/* The loss of a conditional random field: log Z less the weight of `path`, which has a state for
 * each row. `gradient` may be NULL. A forbidden path is ELMARK_INVALID. */
int elmark_graph_path_loss(const elmark_hmm *graph, const elmark_batch *batch, double *losses,
                           const int64_t *path, const elmark_gradient *gradient);

/* ---- Alignment ----
 *
 * Each sequence has a graph of its own, which its target implies. Scores of ELMARK_FLOAT32 are
 * worked on in single precision and others in double; -inf is allowed. Only the columns of a target
 * count. Threads take whole sequences. For S states, which are 2 L + 1 for L labels, each needs
 * about 4 (T S)^(2/3) values for a path, and 5 S sqrt(T) for a gradient. */

/* B sequences of scores, each T x C with its padding, with any strides. */
typedef struct {
    elmark_matrix first;
    int64_t n_sequences;
    int64_t stride;         /* in bytes, from one sequence to the next */
    const int64_t *lengths; /* NULL, or the frames of each */
} elmark_padded;

/* What each sequence says, for connectionist temporal classification (CTC). */
typedef struct {
    const int64_t *labels;  /* classes other than the blank */
    const int64_t *lengths; /* B */
    int64_t stride;         /* labels from one target to the next; 0 if they lie end to end */
    int blank;
} elmark_targets;

/* Minus the log of the sum over each target's alignments: +inf if it has none, and NaN if a score
 * is NaN or +inf. `gradient` is NULL, or gets T x B x C values, exp(score) - P(class at t): the
 * derivative by the logits whose log-softmax the scores are. It is 0 in the padding, and beside a
 * loss of +inf. */
int elmark_ctc_loss(const elmark_padded *batch, const elmark_targets *targets, double *losses,
                    void *gradient);
/* Forced alignment: the score of each best alignment, and its class for each of B x T frames; -1 in
 * the padding. A target that cannot fit is ELMARK_IMPOSSIBLE. */
int elmark_ctc_align(const elmark_padded *batch, const elmark_targets *targets, double *best,
                     int64_t *path);
/* The same for paths that go through the first `n_tokens` columns in order, and give each at least
 * one frame. `n_tokens` is B values, or NULL for all the columns. */
int elmark_monotonic_align(const elmark_padded *batch, const int64_t *n_tokens, double *best,
                           int64_t *path);

/* ---- Fitting hidden Markov models ----
 *
 * These take their working memory from the heap or the workspace, beyond what elmark_hmm_prepare
 * counts: a few copies of the parameters. After an error no parameter has changed. */

/* What an M-step estimates, and how. */
typedef struct {
    /* Where each estimate goes, shaped like its parameter; NULL holds that parameter fixed. It may
     * be the parameter's own array. A row without counts, or an emitter with a weight below 1e-10,
     * keeps its values. Logistic transitions, products and the univariate families have no closed
     * form here, and must be fixed. */
    double *startprob, *transmat, *means, *weights, *covariances, *coefficients;

    /* That of the E-step, which says how many digits the counts have. */
    elmark_type precision;

    /* With `covariances`: no variance falls below `min_variance`, or if that is 0 below 1e-8 of the
     * square of its feature's scale, and each matrix stays far enough from singular to factorise.
     */
    const double *scales; /* D - R, as elmark_feature_scales gives them */
    double min_variance;

    /* Priors: NULL, or one finite value for each value of the parameter. Those of probabilities are
     * Dirichlet concentrations, and leave the zeros of startprob and transmat in place. */
    const double *startprob_prior, *transmat_prior, *weights_prior;
    /* A Gaussian mean is drawn to `means_prior` with the weight of `means_weight` frames. Poisson
     * emitters share `means_prior` events in `means_weight` frames, as they share the frames. */
    const double *means_prior, *means_weight;
    /* Added to the scatter, and to the weight that divides it; tied ones are summed first. The
     * weight has one value for each variance or matrix. */
    const double *covariances_prior, *covariances_weight;

    /* Nonzero keeps a regression's value where the regressors are 0; `means` follow the slopes. */
    int fixed_intercepts;
    /* For elmark_hmm_em_step: nonzero learns from the best path alone, which takes T more values.
     */
    int best_path_only;
    /* NULL, or D - R steps of the grids that the features lie on, with 0 for none. Unless
     * `min_variance` is set, no variance then falls below step^2 / 12; nor does a step take one
     * with k degrees of freedom below 2^-(k + 1) of its squared scale. */
    const double *resolutions;

    /* Where the estimate of the chain's `duration_parameters` goes, or NULL. A table is smoothed as
     * far as its counts suggest, and keeps its hazards of 0 and 1. */
    double *duration_parameters;
} elmark_update;

/* One step of Baum-Welch. `log_prob` is the score before it, or that of the best path. `weights` is
 * NULL, or if a parameter of the emissions is estimated, gets those of elmark_counts. It makes a
 * handle on the heap. */
int elmark_hmm_em_step(const elmark_chain *chain, const elmark_emissions *emissions,
                       const elmark_sequences *data, const elmark_update *update, double *log_prob,
                       double *weights);

/* The M-step alone, from the counts of a model that elmark_hmm_create has accepted: those of one
 * batch, or the sums of many. What only fixed parameters need may be NULL. */
int elmark_hmm_reestimate(const elmark_chain *chain, const elmark_emissions *emissions,
                          const elmark_counts *counts, const elmark_update *update);

enum { ELMARK_MAX_RECOUNTS = 3 }; /* for one step */

/* Returns 1 if a Gaussian is about to move so far that rounding has spoiled its second moments, and
 * writes the `centres` to count again with. Returns 0 if the counts are good. */
int elmark_hmm_recentre(const elmark_emissions *emissions, const elmark_counts *counts,
                        const elmark_update *update, double *centres);

/* For each column, about the standard deviation that it has within a state; 1 for a constant. It
 * comes from the spacing of sorted values, which neither outliers nor distant levels widen. */
int elmark_feature_scales(const elmark_matrix *frames, double *scales);

/* ---- Streams ---- */

/* Filters and decodes one sequence as its frames come, and keeps 2 (lag + 1) x N numbers.
 * The model must outlive the stream, and one thread at a time may use it. */
typedef struct elmark_stream elmark_stream;

/* A frame's emitter is decided once `lag` more frames have come, from the best path up to then.
 * With a lag of -1 nothing is decoded. */
int elmark_stream_create(const elmark_hmm *hmm, int lag, elmark_stream **stream);
void elmark_stream_destroy(elmark_stream *stream);

/* Takes the next T frames. `filtered` is NULL or T x E, as elmark_hmm_filter gives it; `decided`
 * has room for T values. Returns the number of new decisions. An error leaves the stream as it was.
 */
int64_t elmark_stream_push(elmark_stream *stream, const elmark_sequences *data, void *filtered,
                           int64_t *decided);
/* Ends the sequence and starts a new one. `decided` is NULL or has room for `lag` values. Returns
 * the number of frames that were still undecided. */
int64_t elmark_stream_finish(elmark_stream *stream, int64_t *decided);
/* log P(the sequence's frames so far). */
double elmark_stream_log_prob(const elmark_stream *stream);

/* ---- Extreme learning machines ----
 *
 * X is samples x D inputs, H samples x L neurons, and T and Y are samples x C outputs. Training
 * adds up HH = H'H and TH = T'H, then solves HH beta' = TH'. Read in column order, HH, TH and beta
 * are what LAPACK's dposv("U", L, C, HH, L, TH, L) takes and returns.
 *
 * A value that is not finite is ELMARK_INVALID. So is one beyond 1e150 in double precision or 1e15
 * in single, whose products could overflow. */

/* What a neuron with weights w and bias b gives for the sample x. */
typedef enum {
    ELMARK_LIN,      /* x.w + b */
    ELMARK_SIGM,     /* 1 / (1 + exp(x.w + b)) */
    ELMARK_TANH,     /* tanh(x.w + b) */
    ELMARK_RBF_L1,   /* exp(-|x - w|^2 / b) in the 1-norm; b > 0 */
    ELMARK_RBF_L2,   /* in the 2-norm */
    ELMARK_RBF_LINF, /* in the maximum norm */
    ELMARK_RELU,     /* max(x.w + b, 0) */
} elmark_neuron_kind;

typedef struct {
    elmark_neuron_kind kind;
    elmark_matrix weights; /* D x count */
    const double *biases;  /* count */
} elmark_neurons;

/* A hidden layer. It never changes once made. */
typedef struct elmark_elm elmark_elm;

/* Makes a layer of the groups' neurons, in order, that computes in `precision`: ELMARK_FLOAT64,
 * ELMARK_FLOAT32 or ELMARK_INT8. That is ELMARK_FLOAT32 with each sigm neuron rounded to a
 * multiple of 1/256 below 1, and each tanh neuron to one of 1/128. Their part of HH is then summed
 * exactly, and faster, wherever the samples of a call have one weight.
 * Its neurons see (x - origin) * scale; each has D values, or is NULL.
 * Memory: a copy of the weights. */
int elmark_elm_create(elmark_type precision, const elmark_neurons *groups, int n_groups,
                      const double *origin, const double *scale, elmark_elm **elm);

/* One input of a layer: (f(x) - origin) * scale, where x is a column of X clipped to [low, high].
 * f(x) is asinh((x - centre) / width), or x itself if width is 0. */
typedef struct {
    int64_t column;
    double low, high, centre, width, origin, scale;
} elmark_input;

/* As elmark_elm_create, for an X of `columns` columns from which the D `inputs` are made. */
int elmark_elm_create_with_inputs(elmark_type precision, const elmark_neurons *groups, int n_groups,
                                  const elmark_input *inputs, int64_t columns, elmark_elm **elm);
/* Takes NULL too. */
void elmark_elm_destroy(elmark_elm *elm);

/* Writes H, in the layer's precision. Memory: up to 96 rows of X and H for each thread. */
int elmark_elm_project(const elmark_elm *elm, const elmark_matrix *x, void *h);

/* Writes Y = H beta', where beta is C x L; both have the layer's precision. A row's result does not
 * depend on the other rows. Memory: as for elmark_elm_project. */
int elmark_elm_predict(const elmark_elm *elm, const elmark_matrix *x, const void *beta,
                       int64_t outputs, void *y);

/* Replaces `count` class scores, at least one, by the softmax of `sharpness` times them. */
void elmark_elm_probabilities(double sharpness, int64_t count, double *scores);

/* Sums over samples, which are double in either precision: single adds up a few hundred samples at
 * a time. The sums of two sets of samples add up to those of their union. */
typedef struct {
    double *hh;        /* L x L; only the lower triangle is read or written */
    int64_t hh_stride; /* values from one row to the next, at least L */
    double *th;        /* C x L */
} elmark_sums;

/* Adds the samples to `sums`, each times its weight. `weights` has one value >= 0 for each sample,
 * or is NULL. After an error some samples have been added: to keep a total safe, add each batch to
 * zeroed sums of its own. Memory: 40 MB, and up to 2,000 rows of X, H and T for each thread. */
int elmark_elm_accumulate(const elmark_elm *elm, const elmark_matrix *x, const elmark_matrix *t,
                          const double *weights, const elmark_sums *sums);

/* The bytes of workspace that suffice to project and predict up to `max_rows` samples and, unless
 * `trained_outputs` is 0, to accumulate them with that many outputs. Or a negative status. */
int64_t elmark_elm_workspace_bytes(const elmark_elm *elm, int64_t max_rows,
                                   int64_t trained_outputs);

/* ---- Hybrids ---- */

/* An ELM classifier of frames, and a Markov chain over its C classes. Python's HybridHMM exports
 * one. With p the classifier's probabilities, the posteriors are the softmax of
 * log((p + least_probability) / priors) / temperature + biases + log(priors), and the scores are
 * emission_weight * log(posteriors / priors). The arrays must outlive it. */
typedef struct {
    elmark_elm *elm;
    elmark_hmm *hmm; /* with ELMARK_LOG_LIKELIHOODS */
    int n_classes, n_shifts;
    const int64_t *shifts; /* the ELM sees the frames at these offsets, or a sequence's ends */
    const void *beta;      /* as for elmark_elm_predict */
    const double *offsets; /* C; p is the softmax of sharpness * (outputs + offsets) */
    const double *priors, *biases; /* C */
    double sharpness, least_probability, temperature, emission_weight;
} elmark_hybrid;

/* T x C scores, which the functions of `hmm` take as frames. Memory: that of elmark_elm_predict,
 * and up to 8 MB of windows. */
int elmark_hybrid_scores(const elmark_hybrid *hybrid, const elmark_sequences *data, double *scores);
/* The most probable classes, T values. It holds the scores meanwhile. */
int elmark_hybrid_viterbi(const elmark_hybrid *hybrid, const elmark_sequences *data, int64_t *path);
/* Destroys its two handles. */
void elmark_hybrid_destroy(elmark_hybrid *hybrid);

/* ---- Parts ----
 *
 * elmark_hmm_create and elmark_elm_create can make any model, so a static link keeps every kernel.
 * The functions below take the kernels that a model needs as arguments, and a linker that collects
 * unused sections then drops the others. Exported models are made in this way. */

/* Its fields are private. */
typedef struct {
    int role;
    elmark_type precision;
    const void *kernels;
} elmark_part;

/* An HMM needs a recursion, and each of its families, in the precision that it computes in. That is
 * double for univariate families and for chains that mix slowly, whatever the outputs have. */
elmark_part elmark_part_recursion64(void), elmark_part_recursion32(void);
elmark_part elmark_part_durations(void); /* and stages */
elmark_part elmark_part_log_likelihoods64(void), elmark_part_log_likelihoods32(void);
elmark_part elmark_part_categorical64(void), elmark_part_categorical32(void);
elmark_part elmark_part_gaussian64(void), elmark_part_gaussian32(void);
elmark_part elmark_part_poisson64(void), elmark_part_poisson32(void);
elmark_part elmark_part_multinomial64(void), elmark_part_multinomial32(void);
elmark_part elmark_part_product64(void), elmark_part_product32(void);
elmark_part elmark_part_student_t64(void), elmark_part_log_normal64(void);
elmark_part elmark_part_gamma64(void), elmark_part_gamma_with_zeros64(void);
elmark_part elmark_part_beta64(void), elmark_part_von_mises64(void);
elmark_part elmark_part_bernoulli64(void), elmark_part_negative_binomial64(void);

/* elmark_hmm_create. A missing part is ELMARK_INVALID. */
int elmark_hmm_create_from_parts(const elmark_chain *chain, const elmark_emissions *emissions,
                                 elmark_type precision, const elmark_part *parts, int n_parts,
                                 elmark_hmm **hmm);

/* ELMARK_INT8 takes the second. */
elmark_part elmark_part_layer64(void), elmark_part_layer32(void);

/* elmark_elm_create_with_inputs. `inputs` may be NULL, for neurons that see X itself. */
int elmark_elm_create_from_part(elmark_type precision, const elmark_neurons *groups, int n_groups,
                                const elmark_input *inputs, int64_t columns, elmark_part part,
                                elmark_elm **elm);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
