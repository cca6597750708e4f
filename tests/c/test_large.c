/* Sizes and offsets past 2^31, in little real memory: inputs are mostly pages that were never
 * written, and all but the end of an output is one small file mapped over and over. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"
#include "elmark.h"

enum { WINDOW = 8 << 20, TAIL = 1000 };
static const int64_t BILLIONS = (INT64_C(1) << 31) + TAIL, FAR = (INT64_C(1) << 32) + 64;

static void *zeros(int64_t bytes) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        exit(SKIPPED);
    return memory;
}

/* Only the last WINDOW bytes keep what is written. */
static void *sink(int64_t bytes) {
    char *memory = zeros(bytes);
    int file = memfd_create("window", 0);
    CHECK(ftruncate(file, WINDOW) == 0);
    for (int64_t at = 0; at + 2 * WINDOW <= bytes; at += WINDOW)
        CHECK(mmap(memory + at, WINDOW, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0) != MAP_FAILED);
    close(file);
    return memory;
}

/* A copy of a dense matrix whose rows, or else columns, lie more than 2^32 bytes apart. */
static elmark_matrix spread(const double *values, int rows, int columns, bool by_rows) {
    char *data = zeros((by_rows ? rows : columns) * FAR);
    elmark_matrix far = {data, ELMARK_FLOAT64, rows, columns, by_rows ? FAR : 8, by_rows ? 8 : FAR};
    for (int k = 0; k < rows * columns; k++)
        memcpy(data + k / columns * far.row_stride + k % columns * far.column_stride, values + k,
               8);
    return far;
}

enum { ROWS = 24, COLUMNS = 2, NEURONS = 3 };
static const double START[] = {0.5, 0.5}, STICKY[] = {0.9, 0.1, 0.1, 0.9},
                    TABLE[] = {0.8, 0.2, 0.2, 0.8};
static double counts[ROWS * COLUMNS];

static void test_far_frames(elmark_family family, bool by_rows) {
    int columns = family == ELMARK_CATEGORICAL ? 1 : COLUMNS;
    elmark_sequences data[] = {{.frames = {counts, ELMARK_FLOAT64, ROWS, columns, 0, 0}},
                               {.frames = spread(counts, ROWS, columns, by_rows)}};
    elmark_emissions emissions = {family, 2, COLUMNS, TABLE, 1, .covariances = STICKY};
    elmark_hmm *hmm;
    double found[2][ROWS * 2];
    CHECK(elmark_hmm_create(&(elmark_chain){2, START, .transmat = STICKY}, &emissions,
                            ELMARK_FLOAT64, &hmm) == ELMARK_OK);
    for (int k = 0; k < 2; k++)
        CHECK(elmark_hmm_posteriors(hmm, data + k, NULL, found[k]) == ELMARK_OK);
    CHECK(memcmp(found[0], found[1], sizeof *found) == 0);
    elmark_hmm_destroy(hmm);
    munmap((void *)data[1].frames.data, (by_rows ? ROWS : columns) * FAR);
}

static void test_far_samples_and_sums(bool by_rows) {
    elmark_neurons group = {ELMARK_TANH, spread(counts, COLUMNS, NEURONS, by_rows), TABLE};
    elmark_matrix x[] = {{counts, ELMARK_FLOAT64, ROWS, COLUMNS, 0, 0},
                         spread(counts, ROWS, COLUMNS, by_rows)};
    double hh[NEURONS * NEURONS] = {0}, th[2][COLUMNS * NEURONS] = {0};
    elmark_sums sums[] = {{hh, NEURONS, th[0]}, {zeros(NEURONS * FAR * 8), FAR, th[1]}};
    elmark_elm *elm;
    CHECK(elmark_elm_create(ELMARK_FLOAT64, &group, 1, NULL, NULL, &elm) == ELMARK_OK);
    for (int k = 0; k < 2; k++)
        CHECK(elmark_elm_accumulate(elm, x + k, x + k, NULL, sums + k) == ELMARK_OK);
    for (int i = 0; i < NEURONS; i++)
        CHECK(hh[i * NEURONS] > 0 &&
              memcmp(hh + i * NEURONS, sums[1].hh + i * FAR, 8 * NEURONS) == 0);
    CHECK(memcmp(th[0], th[1], sizeof *th) == 0);
    elmark_elm_destroy(elm);
}

/* The last sequence starts past frame 2^31, and is the only one that has the symbol 1. */
static void test_billions_of_frames(void) {
    int8_t *symbols = zeros(BILLIONS);
    int64_t offsets[] = {0, BILLIONS - TAIL / 2, BILLIONS}, *path = sink(8 * BILLIONS);
    memset(symbols + offsets[1], 1, TAIL / 2);
    elmark_sequences data = {{symbols, ELMARK_INT8, BILLIONS, 1, 0, 0}, 2, .offsets = offsets};
    elmark_emissions emissions = {ELMARK_CATEGORICAL, 2, 2, .means = TABLE};
    elmark_hmm *hmm;
    double log_prob, scores[2], first[4];
    CHECK(elmark_hmm_create(&(elmark_chain){2, START, .transmat = STICKY}, &emissions,
                            ELMARK_FLOAT64, &hmm) == ELMARK_OK);

    /* A long run of one symbol grows by the top eigenvalue of STICKY * diag(0.8, 0.2). */
    double rate = log(0.45 + sqrt(0.45 * 0.45 - 0.8 * 0.16));
    CHECK(elmark_hmm_score(hmm, &data, NULL, scores) == ELMARK_OK);
    CHECK(fabs(scores[0] - rate * offsets[1]) < 1 && fabs(scores[1] - rate * TAIL / 2) < 1);
    CHECK(elmark_hmm_viterbi(hmm, &data, &log_prob, path) == ELMARK_OK);
    CHECK(fabs(log_prob / (log(0.72) * BILLIONS + 2 * log(0.5 / 0.9)) - 1) < 1e-9);
    for (int64_t t = BILLIONS - 2 * TAIL; t < BILLIONS; t++)
        CHECK(path[t] == symbols[t]);
    CHECK(elmark_hmm_expected_counts(hmm, &data, NULL, &(elmark_counts){.first = first}) ==
          ELMARK_OK);
    CHECK(fabs((first[0] + first[2]) / offsets[1] - 1) < 1e-7 &&
          fabs(first[1] + first[3] - TAIL / 2) < 1e-6);
    elmark_hmm_destroy(hmm);
    munmap(path, 8 * BILLIONS);
}

static void test_billions_of_posteriors_and_neuron_outputs(void) {
    enum { WIDTH = 16 };
    int64_t rows = BILLIONS / WIDTH;
    double flat[WIDTH * WIDTH], levels[WIDTH];
    for (int k = 0; k < WIDTH * WIDTH; k++)
        flat[k] = 1.0 / WIDTH, levels[k % WIDTH] = 10 * (k % WIDTH);
    int8_t *values = zeros(rows);
    values[rows - 1] = 30;
    float *out = sink(4 * rows * WIDTH), *last = out + (rows - 1) * WIDTH;
    elmark_sequences data = {.frames = {values, ELMARK_INT8, rows, 1, 0, 0}};

    elmark_hmm *hmm;
    elmark_emissions emissions = {ELMARK_GAUSSIAN, WIDTH, 1, levels, 1, .covariances = flat};
    CHECK(elmark_hmm_create(&(elmark_chain){WIDTH, flat, .transmat = flat}, &emissions,
                            ELMARK_FLOAT32, &hmm) == ELMARK_OK);
    CHECK(elmark_hmm_posteriors(hmm, &data, NULL, out) == ELMARK_OK);
    CHECK(last[3] > 0.999 && last[0] < 0.001 && last[-WIDTH] > 0.999);
    elmark_hmm_destroy(hmm);

    elmark_elm *elm;
    elmark_neurons group = {ELMARK_LIN, {levels, ELMARK_FLOAT64, 1, WIDTH, 0, 0}, levels};
    CHECK(elmark_elm_create(ELMARK_FLOAT32, &group, 1, NULL, NULL, &elm) == ELMARK_OK);
    CHECK(elmark_elm_project(elm, &data.frames, out) == ELMARK_OK);
    CHECK(last[2] == 620 && last[2 - WIDTH] == 20);
    elmark_elm_destroy(elm);
}

int main(int argc, char **argv) {
    if (getenv("ELMARK_TEST_EMULATED")) /* qemu keeps a record of every page that is mapped */
        return SKIPPED;
    if (argc > 1 && strcmp(argv[1], "billions") == 0) {
        test_billions_of_frames();
        test_billions_of_posteriors_and_neuron_outputs();
        return finish();
    }
    for (int k = 0; k < ROWS * COLUMNS; k++)
        counts[k] = k * k / 5 % 2;
    for (int by_rows = 0; by_rows < 2; by_rows++) {
        for (elmark_family family = ELMARK_LOG_LIKELIHOODS; family <= ELMARK_MULTINOMIAL; family++)
            test_far_frames(family, by_rows);
        test_far_samples_and_sums(by_rows);
    }
    return finish();
}
