/* Work whose length follows the size of the parameters, and not the frames, can be cancelled. */
#include "check.h"
#include "elmark.h"
#include "linalg/cholesky.h"
#include "runtime/platform.h"

enum { FEATURES = 200, SYMBOLS = 1 << 17 };

static const double ONE[] = {1};
static const elmark_chain ONE_STATE = {1, ONE, .transmat = ONE};
static double matrix[FEATURES * FEATURES], values[SYMBOLS];

static int always(void) { return 1; }

/* Makes the next poll run the check, which is due every 40 ms. */
static void interrupt(void) {
    elmark_set_interrupt_check(always);
    for (int64_t due = elmark_os_now_ns() + 50000000; elmark_os_now_ns() < due;)
        elmark_os_yield();
}

static void test_full_covariances(void) {
    for (int k = 0; k < FEATURES; k++)
        matrix[k * (FEATURES + 1)] = 1;
    elmark_emissions gaussian = {
        ELMARK_GAUSSIAN,      1, FEATURES, values, .n_mixtures = 1, .full_covariance = 1,
        .covariances = matrix};
    elmark_hmm *hmm;
    interrupt();
    CHECK(elmark_hmm_create(&ONE_STATE, &gaussian, ELMARK_FLOAT64, &hmm) == ELMARK_CANCELLED);
    interrupt();
    CHECK(elmark_cholesky(matrix, FEATURES) == ELMARK_CANCELLED);
    interrupt();
    CHECK(elmark_inverse_from_whitening(matrix, FEATURES, values) == ELMARK_CANCELLED);
}

static void test_a_large_alphabet(void) {
    for (int k = 0; k < SYMBOLS; k++)
        values[k] = 1.0 / SYMBOLS;
    elmark_emissions symbols = {ELMARK_CATEGORICAL, 1, SYMBOLS, .means = values};
    elmark_hmm *hmm;
    interrupt();
    CHECK(elmark_hmm_create(&ONE_STATE, &symbols, ELMARK_FLOAT64, &hmm) == ELMARK_CANCELLED);
    elmark_set_interrupt_check(NULL);
    CHECK(elmark_hmm_create(&ONE_STATE, &symbols, ELMARK_FLOAT64, &hmm) == ELMARK_OK);
    elmark_sequences no_frames = {.frames = {ONE, ELMARK_FLOAT64, 0, .columns = 1}};
    interrupt();
    CHECK(elmark_hmm_expected_counts(hmm, &no_frames, NULL, &(elmark_counts){.first = values}) ==
          ELMARK_CANCELLED);
    elmark_hmm_destroy(hmm);
}

int main(void) {
    test_full_covariances();
    test_a_large_alphabet();
    return finish();
}
