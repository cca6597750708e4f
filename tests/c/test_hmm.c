/* The public HMM interface on every back end that runs here, against plain log-domain loops. It is
 * what checks the back ends that only an emulator or a sanitizer runs. */
#include <fenv.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "elmark.h"

enum { MAX_N = 21, MAX_T = 3000, D = 5, SEQUENCES = 4 };
typedef enum { DENSE, BANDED, JUMP, N_SHAPES } shape;

static struct {
    int n, frames;
    int64_t offsets[SEQUENCES + 1];
    double start[MAX_N], transmat[MAX_N * MAX_N], means[MAX_N * D], covariances[MAX_N * D * D];
    double data[MAX_T * MAX_N], loglik[MAX_T * MAX_N];
    double score, best, posteriors[MAX_T * MAX_N], counts[MAX_N * MAX_N];
} p;

static double uniform(void) { return drand48(); }

static void normalise(double *values, int count) {
    double total = 0;
    for (int i = 0; i < count; i++)
        total += values[i];
    for (int i = 0; i < count; i++)
        values[i] /= total;
}

static void make_chain(shape kind) {
    for (int i = 0; i < p.n; i++) {
        p.start[i] = uniform();
        for (int j = 0; j < p.n; j++)
            p.transmat[i * p.n + j] = kind == JUMP                       ? 1 + 50 * (i == j)
                                      : kind == BANDED && abs(i - j) > 1 ? 0
                                                                         : uniform();
        normalise(p.transmat + i * p.n, p.n);
    }
    normalise(p.start, p.n);
}

/* Fills the data and its log-likelihoods, and returns the number of columns. */
static int make_data(elmark_family family, bool full, double spread) {
    int columns = family == ELMARK_LOG_LIKELIHOODS ? p.n : family == ELMARK_CATEGORICAL ? 1 : D;
    memset(p.covariances, 0, sizeof p.covariances);
    for (int k = 0; k < p.n * D; k++) {
        p.means[k] = uniform() * 3;
        p.covariances[full ? k * D + k % D : k] = 0.5;
    }
    for (int i = 0; family == ELMARK_CATEGORICAL && i < p.n; i++)
        normalise(p.means + i * D, D);
    for (int t = 0; t < p.frames; t++) {
        double *x = p.data + t * columns;
        for (int k = 0; k < columns; k++)
            x[k] = family == ELMARK_LOG_LIKELIHOODS ? (float)(-spread * uniform())
                                                    : floor(uniform() * D);
        for (int i = 0; i < p.n; i++) {
            const double *mean = p.means + i * D;
            double value = family == ELMARK_LOG_LIKELIHOODS ? x[i]
                           : family == ELMARK_CATEGORICAL   ? log(mean[(int)*x])
                                                            : 0;
            for (int k = 0; family == ELMARK_GAUSSIAN && k < D; k++)
                value -= pow(x[k] - mean[k], 2) + log(M_PI) / 2;
            for (int k = 0; family == ELMARK_POISSON && k < D; k++)
                value += x[k] * log(mean[k]) - mean[k] - lgamma(x[k] + 1);
            p.loglik[t * p.n + i] = value;
        }
    }
    return columns;
}

static double add_logs(double a, double b) {
    return fmin(a, b) == -INFINITY ? fmax(a, b) : fmax(a, b) + log1p(exp(-fabs(a - b)));
}

static void solve_sequence(int first, int end) {
    static double alpha[MAX_T][MAX_N], delta[MAX_T][MAX_N], beta[MAX_T][MAX_N], totals[MAX_T],
        log_a[MAX_N][MAX_N];
    for (int k = 0; k < p.n * p.n; k++)
        log_a[k / p.n][k % p.n] = log(p.transmat[k]);
    double best = 0;
    for (int t = first; t < end; t++) {
        totals[t] = best = -INFINITY;
        for (int j = 0; j < p.n; j++) {
            double sum = t == first ? log(p.start[j]) : -INFINITY, highest = sum;
            for (int i = 0; t > first && i < p.n; i++) {
                sum = add_logs(sum, alpha[t - 1][i] - totals[t - 1] + log_a[i][j]);
                highest = fmax(highest, delta[t - 1][i] + log_a[i][j]);
            }
            totals[t] = add_logs(totals[t], alpha[t][j] = sum + p.loglik[t * p.n + j]);
            best = fmax(best, delta[t][j] = highest + p.loglik[t * p.n + j]);
        }
        p.score += totals[t];
    }
    p.best += best;
    for (int t = end - 1; t >= first; t--) {
        for (int i = 0; i < p.n; i++) {
            beta[t][i] = t == end - 1 ? 0 : -INFINITY;
            for (int j = 0; t < end - 1 && j < p.n; j++) {
                double ahead =
                    log_a[i][j] + p.loglik[(t + 1) * p.n + j] + beta[t + 1][j] - totals[t + 1];
                beta[t][i] = add_logs(beta[t][i], ahead);
                p.counts[i * p.n + j] += exp(alpha[t][i] - totals[t] + ahead);
            }
            p.posteriors[t * p.n + i] = exp(alpha[t][i] - totals[t] + beta[t][i]);
        }
    }
}

static double score_of_path(const int64_t *path) {
    double total = 0;
    for (int k = 0; k < SEQUENCES; k++)
        for (int64_t t = p.offsets[k]; t < p.offsets[k + 1]; t++)
            total +=
                p.loglik[t * p.n + path[t]] +
                log(t == p.offsets[k] ? p.start[path[t]] : p.transmat[path[t - 1] * p.n + path[t]]);
    return total;
}

static void compare(const elmark_emissions *emissions, const elmark_sequences *data,
                    elmark_type precision, bool in_workspace) {
    double tolerance = precision == ELMARK_FLOAT64 ? 1e-9 : 2e-3, log_prob, counts[MAX_N * MAX_N],
           weights[MAX_N];
    /* Exactly sized, so that a sanitizer sees any write beyond them. */
    int64_t *path = malloc(p.frames * sizeof *path);
    void *posteriors =
        malloc(p.frames * p.n * (precision == ELMARK_FLOAT64 ? sizeof(double) : sizeof(float)));
    elmark_hmm *hmm;
    elmark_chain chain = {.n_states = p.n, .startprob = p.start, .transmat = p.transmat};
    CHECK(elmark_hmm_create(&chain, emissions, precision, &hmm) == ELMARK_OK);
    size_t bytes = in_workspace ? (size_t)elmark_hmm_prepare(hmm, p.frames) : 0;
    void *workspace = in_workspace ? malloc(bytes) : NULL;
    elmark_use_workspace(workspace, bytes);
    CHECK(elmark_hmm_score(hmm, data, &log_prob, NULL) == ELMARK_OK &&
          fabs(log_prob / p.score - 1) < tolerance);
    CHECK(elmark_hmm_viterbi(hmm, data, &log_prob, path) == ELMARK_OK &&
          fabs(log_prob / p.best - 1) < tolerance);
    CHECK(fabs(score_of_path(path) / p.best - 1) < tolerance);
    CHECK(elmark_hmm_sample_path(hmm, data, NULL, 1, path) == ELMARK_OK &&
          isfinite(score_of_path(path)));

    elmark_counts out = {.transitions = counts,
                         .weights = emissions->family ? weights : NULL,
                         .posteriors = posteriors};
    CHECK(elmark_hmm_expected_counts(hmm, data, NULL, &out) == ELMARK_OK);
    for (int k = 0; k < p.n * p.n; k++)
        CHECK(fabs(counts[k] - p.counts[k]) < tolerance * (1 + p.counts[k]));
    for (int i = 0; i < p.n; i++) {
        double weight = 0;
        for (int k = i; k < p.frames * p.n; k += p.n) {
            weight += p.posteriors[k];
            CHECK(fabs((precision == ELMARK_FLOAT64 ? ((double *)posteriors)[k]
                                                    : ((float *)posteriors)[k]) -
                       p.posteriors[k]) < tolerance);
        }
        CHECK(!out.weights || fabs(weights[i] - weight) < tolerance * (1 + weight));
    }
    elmark_use_workspace(NULL, 0);
    elmark_hmm_destroy(hmm);
    free(workspace);
    free(posteriors);
    free(path);
}

static void test_random_problem(int seed) {
    static const int sizes[] = {1, 2, 3, 4, 7, 17, MAX_N};
    static const elmark_family families[] = {ELMARK_LOG_LIKELIHOODS, ELMARK_LOG_LIKELIHOODS,
                                             ELMARK_CATEGORICAL, ELMARK_GAUSSIAN, ELMARK_POISSON};
    srand48(seed);
    memset(&p, 0, sizeof p);
    p.n = sizes[seed % 7];
    p.frames = 1 + (int)(uniform() * (seed % 4 ? MAX_T / (1 + p.n / 8) : 40));
    memcpy(p.offsets, (int64_t[]){0, 1, 1, 1 + p.frames / 9, p.frames}, sizeof p.offsets);
    make_chain(seed % N_SHAPES);
    elmark_emissions emissions = {
        families[seed % 5], p.n, D, p.means, 1, NULL, seed % 2, p.covariances, .centres = NULL};
    int columns = make_data(emissions.family, seed % 2, seed % 5 ? 2000 : 5);
    for (int k = 0; k < SEQUENCES; k++)
        solve_sequence((int)p.offsets[k], (int)p.offsets[k + 1]);

    size_t bytes = p.frames * columns * sizeof(double);
    elmark_sequences data = {
        {memcpy(malloc(bytes), p.data, bytes), ELMARK_FLOAT64, p.frames, columns, 0, 0},
        SEQUENCES,
        .offsets = p.offsets};
    static const char *const backends[] = {"generic", "avx2", "avx512", "neon"};
    for (int b = 0; b < 4; b++) {
        if (elmark_set_backend(backends[b]) == ELMARK_OK) {
            compare(&emissions, &data, ELMARK_FLOAT64, seed / 2 % 2);
            compare(&emissions, &data, ELMARK_FLOAT32, !(seed / 2 % 2));
        }
    }
    free((void *)data.frames.data);
}

static void test_statuses_and_rounding_mode(void) {
    double start[] = {1, 0}, transmat[] = {1, 0, 0, 1}, loglik[] = {-0.5, 0, -INFINITY, 0},
           log_prob;
    elmark_chain chain = {.n_states = 2, .startprob = start, .transmat = transmat};
    elmark_emissions given = {ELMARK_LOG_LIKELIHOODS, .n_emitters = 2};
    elmark_sequences data = {.frames = {loglik, ELMARK_FLOAT64, .rows = 1, .columns = 2}};
    elmark_hmm *hmm;
    int64_t path[2];
    CHECK(elmark_hmm_create(NULL, &given, ELMARK_FLOAT64, &hmm) == ELMARK_INVALID && !hmm);
    CHECK(elmark_hmm_create(&chain, &given, ELMARK_INT8, &hmm) == ELMARK_INVALID);
    CHECK(elmark_hmm_create(&chain, &given, ELMARK_FLOAT64, &hmm) == ELMARK_OK);

#ifdef FE_UPWARD /* WebAssembly has one mode */
    fesetround(FE_UPWARD);
    CHECK(elmark_hmm_score(hmm, &data, &log_prob, NULL) == ELMARK_OK &&
          fabs(log_prob + 0.5) < 1e-15);
    volatile double tiny = 1e-160, one = 1;
    CHECK(fegetround() == FE_UPWARD && one + tiny > 1 && tiny * tiny > 0);
    fesetround(FE_TONEAREST);
#else
    (void)log_prob;
#endif

    data.frames.rows = 2;
    CHECK(elmark_hmm_viterbi(hmm, &data, NULL, path) == ELMARK_IMPOSSIBLE &&
          strstr(elmark_last_error(), "frame 1"));
    CHECK(elmark_hmm_viterbi(hmm, &data, NULL, NULL) == ELMARK_INVALID);
    CHECK(elmark_hmm_score(NULL, &data, NULL, NULL) == ELMARK_INVALID);
    data.offsets = (int64_t[]){0, 3, 2};
    data.n_sequences = 2;
    CHECK(elmark_hmm_score(hmm, &data, NULL, NULL) == ELMARK_INVALID);
    elmark_hmm_destroy(hmm);
}

int main(void) {
    elmark_set_num_threads(3);
    for (int seed = 0; seed < 70; seed++)
        test_random_problem(seed);
    test_statuses_and_rounding_mode();
    return finish();
}
