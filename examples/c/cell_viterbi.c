/* Viterbi as on the Cell processor: each column of each step is one asynchronous task.
 * The result is checked against elmark_hmm_viterbi, which is the fast way to get it. */
#include <math.h>
#include <string.h>

#include "check.h"

enum { N = 3, SYMBOLS = 2, T = 5000 };

static const char *const weather[N] = {"rainy", "cloudy", "sunny"};
static const double startprob[N] = {0.3, 0.3, 0.4};
static const double transmat[N][N] = {{0.4, 0.3, 0.3}, {0.2, 0.6, 0.2}, {0.1, 0.1, 0.8}};
static const double emissionprob[N][SYMBOLS] = {{0.07, 0.93}, {0.59, 0.41}, {0.96, 0.04}};

/* Products of thousands of probabilities underflow. Returns the logarithm of the divisor. */
static double rescale(double *delta) {
    double highest = 0;
    for (int j = 0; j < N; j++)
        highest = fmax(highest, delta[j]);
    for (int j = 0; j < N; j++)
        delta[j] /= highest;
    return log(highest);
}

static double viterbi_by_tasks(const int32_t *symbols, int *path) {
    static int best_previous[T][N];
    double columns[N][N], delta[N], previous[N];
    for (int j = 0; j < N; j++) {
        delta[j] = startprob[j] * emissionprob[j][symbols[0]];
        for (int i = 0; i < N; i++)
            columns[j][i] = transmat[i][j];
    }

    double log_prob = rescale(delta);
    for (int t = 1; t < T; t++) {
        memcpy(previous, delta, sizeof delta);
        for (int j = 0; j < N; j++)
            check(elmark_do_array_mul(N, 1, previous, columns[j], &emissionprob[j][symbols[t]],
                                      &delta[j], &best_previous[t][j]));
        check(elmark_join_all_array_mul()); /* the next step reads what this one writes */
        log_prob += rescale(delta);
    }

    path[T - 1] = 0;
    for (int j = 1; j < N; j++)
        if (delta[j] > delta[path[T - 1]])
            path[T - 1] = j;
    for (int t = T - 1; t > 0; t--)
        path[t - 1] = best_previous[t][path[t]];
    return log_prob;
}

static double viterbi_by_library(const int32_t *symbols, int64_t *path) {
    elmark_chain chain = {.n_states = N, .startprob = startprob, .transmat = transmat[0]};
    elmark_emissions emissions = {.family = ELMARK_CATEGORICAL,
                                  .n_emitters = N,
                                  .n_features = SYMBOLS,
                                  .means = emissionprob[0]};
    elmark_sequences data = {
        .frames = {.data = symbols, .type = ELMARK_INT32, .rows = T, .columns = 1},
        .n_sequences = 1};
    elmark_hmm *hmm;
    double log_prob;
    check(elmark_hmm_create(&chain, &emissions, ELMARK_FLOAT64, &hmm));
    check(elmark_hmm_viterbi(hmm, &data, &log_prob, path));
    elmark_hmm_destroy(hmm);
    return log_prob;
}

int main(void) {
    static int32_t is_wet[T];
    static int path[T];
    static int64_t expected_path[T];
    for (int t = 0; t < T; t++)
        is_wet[t] = t % 7 < 2 || t % 11 == 4;

    double log_prob = viterbi_by_tasks(is_wet, path);
    double expected = viterbi_by_library(is_wet, expected_path);
    int differences = 0;
    for (int t = 0; t < T; t++)
        differences += path[t] != expected_path[t];

    for (int t = 0; t < 10; t++)
        printf("%s ", weather[path[t]]);
    printf("...\nlog probability %.6f; elmark_hmm_viterbi gives %.6f and differs on %d days\n",
           log_prob, expected, differences);
    return differences == 0 && fabs(log_prob / expected - 1) < 1e-9 ? EXIT_SUCCESS : EXIT_FAILURE;
}
