/* Semi-Markov models through the public header. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "elmark.h"

enum { T = 20000 };
static const double START[] = {0.5, 0.5}, SWAP[] = {0, 1, 1, 0};
static const elmark_emissions GIVEN = {ELMARK_LOG_LIKELIHOODS, 2};
static double uniforms[T], loglik[T][2];
static int64_t states[T], path[T];

static elmark_chain poisson(const double *means) {
    return (elmark_chain){2, START, SWAP, .durations = ELMARK_POISSON_DURATIONS, means};
}

static void a_path_has_the_probability_of_its_segments(void) {
    elmark_chain chain = poisson((double[]){3, 2});
    elmark_sequences data = {{(double[5][2]){{0}}, ELMARK_FLOAT64, 5, 2},
                             .labels = (int64_t[]){0, 0, 0, 1, 1}};
    elmark_hmm *hmm;
    double score, best, expected = log(0.5 * 2 * exp(-2) * (1 - exp(-1)));
    CHECK(elmark_hmm_create(&chain, &GIVEN, ELMARK_FLOAT64, &hmm) == ELMARK_OK);
    CHECK(elmark_hmm_score(hmm, &data, &score, NULL) == ELMARK_OK);
    CHECK(elmark_hmm_viterbi(hmm, &data, &best, path) == ELMARK_OK);
    CHECK(fabs(score - expected) < 1e-13 && fabs(best - expected) < 1e-13);

    elmark_stream *stream;
    CHECK(elmark_stream_create(hmm, 0, &stream) == ELMARK_INVALID);
    CHECK(elmark_hmm_best_paths(hmm, &data, 1, &best, path) == ELMARK_INVALID);
    data.seams = &(elmark_seams){.next_prediction = (double[2]){0}};
    CHECK(elmark_hmm_score(hmm, &data, &score, NULL) == ELMARK_INVALID);
    CHECK(strstr(elmark_last_error(), "durations"));
    elmark_hmm_destroy(hmm);
}

static void em_finds_the_means_of_a_simulated_chain(void) {
    elmark_chain chain = poisson((double[]){10, 25});
    elmark_hmm *hmm;
    for (int t = 0; t < T; t++)
        uniforms[t] = drand48();
    CHECK(elmark_hmm_create(&chain, &GIVEN, ELMARK_FLOAT64, &hmm) == ELMARK_OK);
    CHECK(elmark_hmm_sample_states(hmm, T, -1, NULL, uniforms, states) == ELMARK_OK);
    elmark_hmm_destroy(hmm);
    for (int t = 0; t < T; t++) /* one frame in ten shows the wrong state */
        loglik[t][states[t] == (drand48() < 0.1)] = log(1.0 / 9);

    double means[] = {6, 18}, before = -INFINITY, score;
    elmark_sequences data = {{loglik, ELMARK_FLOAT64, T, 2}};
    elmark_update update = {.duration_parameters = means};
    chain = poisson(means);
    for (int step = 0; step < 12; step++, before = score) {
        CHECK(elmark_hmm_em_step(&chain, &GIVEN, &data, &update, &score, NULL) == ELMARK_OK);
        CHECK(score > before - 1e-8);
    }
    CHECK(fabs(means[0] - 10) < 0.6 && fabs(means[1] - 25) < 0.9);
}

int main(void) {
    a_path_has_the_probability_of_its_segments();
    em_finds_the_means_of_a_simulated_chain();
    return finish();
}
