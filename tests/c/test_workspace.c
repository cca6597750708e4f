/* In a prepared workspace nothing is allocated and no thread starts; in too small a one, or when
 * the system has no memory or threads to give, a call still ends cleanly. The linker routes the
 * library's calls through the wrappers below. */
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "check.h"
#include "elmark.h"
#include "runtime/small.h"

enum { N = 20, T = 2500, TABLES = 2 };

static atomic_int allocations, threads, allocations_allowed = -1;

int __real_posix_memalign(void **, size_t, size_t);
int __wrap_posix_memalign(void **memory, size_t alignment, size_t bytes) {
    return atomic_fetch_add(&allocations, 1) == allocations_allowed
               ? ENOMEM
               : __real_posix_memalign(memory, alignment, bytes);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *settings, void *(*run)(void *),
                          void *argument) {
    (void)thread, (void)settings, (void)run, (void)argument;
    atomic_fetch_add(&threads, 1);
    return EAGAIN;
}

static double start[N] = {1}, transmat[TABLES * N * N], means[N], variances[N], frames[T],
              out[3][T * N];
static int64_t path[T];
static int8_t inputs[T];

static int create(elmark_transitions kind, bool mixing, elmark_hmm **hmm) {
    for (int row = 0; row < TABLES * N; row++)
        for (int j = 0, i = row % N; j < N; j++)
            transmat[row * N + j] = mixing ? 1.0 / N : 0.5 * (j == i) + 0.5 * (j == (i + 1) % N);
    elmark_chain chain = {N, start, transmat, .kind = kind,
                          .n_inputs = kind == ELMARK_TABLES ? TABLES : 1};
    elmark_emissions emissions = {ELMARK_GAUSSIAN, N, 1, means, 1, .covariances = variances};
    return elmark_hmm_create(&chain, &emissions, ELMARK_FLOAT64, hmm);
}

/* The first error, if any. */
static int run_everything(const elmark_hmm *hmm, elmark_stream *stream, elmark_transitions kind,
                          int64_t count) {
    elmark_sequences data = {.frames = {frames, ELMARK_FLOAT64, count, .columns = 1}};
    if (kind != ELMARK_FIXED)
        data.inputs = (elmark_matrix){inputs, ELMARK_INT8, count, .columns = 1};
    int64_t statuses[] = {
        elmark_hmm_score(hmm, &data, NULL, NULL),
        elmark_hmm_viterbi(hmm, &data, NULL, path),
        elmark_hmm_sample_path(hmm, &data, NULL, 0, path),
        elmark_hmm_filter(hmm, &data, NULL, out[0]),
        elmark_hmm_gradient(hmm, &data, NULL, out[0]),
        elmark_hmm_forward_backward(hmm, &data, NULL, out[0], out[1],
                                    kind == ELMARK_LOGISTIC ? NULL : out[2]),
        elmark_hmm_expected_counts(hmm, &data, NULL,
                                   &(elmark_counts){.transitions = out[0], .second = out[1]}),
        elmark_stream_push(stream, &data, out[0], path),
    };
    for (size_t k = 0; k < sizeof statuses / sizeof *statuses; k++)
        if (statuses[k] < 0)
            return (int)statuses[k];
    return ELMARK_OK;
}

static void test_prepared(elmark_transitions kind, bool mixing, int64_t count) {
    elmark_hmm *hmm;
    elmark_stream *stream = NULL;
    CHECK(create(kind, mixing, &hmm) == ELMARK_OK &&
          elmark_stream_create(hmm, 5, &stream) == ELMARK_OK);
    size_t bytes = (size_t)elmark_hmm_prepare(hmm, count);
    char *memory = malloc(bytes + 1);
    elmark_trim_memory();
    allocations = threads = 0;
    elmark_use_workspace(memory + 1, bytes);
    CHECK(run_everything(hmm, stream, kind, count) == ELMARK_OK);
    elmark_use_workspace(memory, 2000);
    CHECK(run_everything(hmm, stream, kind, count) == ELMARK_NO_MEMORY);
    elmark_use_workspace(NULL, 0);
    CHECK(allocations == 0 && threads == 0);
    elmark_stream_destroy(stream);
    elmark_hmm_destroy(hmm);
    free(memory);
}

static void test_prepared_elm(int64_t rows) {
    enum { D = 4, NEURONS = 30 };
    elmark_neurons group = {ELMARK_TANH, {frames, ELMARK_FLOAT64, D, .columns = NEURONS}, frames};
    elmark_matrix x = {out[2], ELMARK_FLOAT64, rows, .columns = D},
                  t = {frames, ELMARK_FLOAT64, rows, .columns = 1};
    double hh[NEURONS * NEURONS] = {0}, th[NEURONS] = {0};
    elmark_elm *elm;
    for (int64_t k = 0; k < rows * D; k++)
        out[2][k] = drand48();
    CHECK(elmark_elm_create(ELMARK_FLOAT64, &group, 1, NULL, NULL, &elm) == ELMARK_OK);
    for (int outputs = 0; outputs < 2; outputs++) {
        size_t bytes = (size_t)elmark_elm_workspace_bytes(elm, rows, outputs);
        char *memory = malloc(bytes + 1);
        elmark_trim_memory();
        allocations = threads = 0;
        elmark_use_workspace(memory + 1, bytes);
        CHECK(elmark_elm_predict(elm, &x, frames, 1, out[0]) == ELMARK_OK);
        CHECK(!outputs || elmark_elm_accumulate(elm, &x, &t, frames,
                                                &(elmark_sums){hh, NEURONS, th}) == ELMARK_OK);
        elmark_use_workspace(NULL, 0);
        CHECK(allocations == 0 && threads == 0);
        free(memory);
    }
    elmark_elm_destroy(elm);
}

static void test_each_allocation_may_fail(void) {
    for (int allowed = 0, status = ELMARK_NO_MEMORY; status != ELMARK_OK; allowed++) {
        elmark_trim_memory();
        allocations = 0;
        allocations_allowed = allowed;
        elmark_hmm *hmm;
        elmark_stream *stream = NULL;
        if ((status = create(ELMARK_FIXED, false, &hmm)) == ELMARK_OK &&
            (status = elmark_stream_create(hmm, 5, &stream)) == ELMARK_OK)
            status = run_everything(hmm, stream, ELMARK_FIXED, 300);
        CHECK(status == (allocations > allowed ? ELMARK_NO_MEMORY : ELMARK_OK));
        elmark_stream_destroy(stream);
        elmark_hmm_destroy(hmm);
    }
    allocations_allowed = -1;
}

int main(void) {
    for (int i = 0; i < N; i++) {
        means[i] = i;
        variances[i] = 0.01;
    }
    for (int t = 0; t < T; t++) {
        frames[t] = N * drand48();
        inputs[t] = t % 3 == 0;
    }
    elmark_set_num_threads(4);
    for (elmark_transitions kind = ELMARK_FIXED; kind <= ELMARK_LOGISTIC; kind++)
        for (int k = 0; k < 6; k++)
            test_prepared(kind, k % 2, (int64_t[]){1, 90, T}[k / 2]);
    test_prepared_elm(1);
    test_prepared_elm(T);
    test_each_allocation_may_fail();

    elmark_hmm *hmm;
    double log_prob = 0;
    /* One frame over and over, and enough of it to want threads at any vector width. */
    elmark_sequences data = {.frames = {frames, ELMARK_FLOAT64, 10 * T, 1, 0, sizeof(double)}};
    CHECK(create(ELMARK_FIXED, true, &hmm) == ELMARK_OK &&
          elmark_hmm_score(hmm, &data, &log_prob, NULL) == ELMARK_OK);
    CHECK((threads > 0 || ELMARK_SMALL) && log_prob < 0);
    elmark_hmm_destroy(hmm);
    return finish();
}
