/* The public interface on arguments that a fuzzer's bytes describe, while allocations and thread
 * creation fail. A call must refuse with a message or give a sane result, and accept what is valid.
 *
 * As a test it runs seeded inputs; .ci/fuzz builds it for libFuzzer. */
#include <errno.h>
#include <pthread.h>

#include "check.h"
#include "fuzz/input.h"
#include "fuzz/models.h"
#include "fuzz/results.h"

#include "fuzz/alignment.h"
#include "fuzz/durations.h"
#include "fuzz/elm.h"
#include "fuzz/fitting.h"
#include "fuzz/graphs.h"
#include "fuzz/inference.h"

static atomic_int allocations_left, threads_asked;

int __real_posix_memalign(void **, size_t, size_t);
int __wrap_posix_memalign(void **memory, size_t alignment, size_t bytes) {
    return --allocations_left == 0 || bytes >> 30 ? ENOMEM
                                                  : __real_posix_memalign(memory, alignment, bytes);
}

int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *settings, void *(*run)(void *),
                          void *argument) {
    return ++threads_asked % 4 == 0 ? EAGAIN
                                    : __real_pthread_create(thread, settings, run, argument);
}

static void fuzz_array_mul(void) {
    int size = 1 + pick(70), columns = pick(10), *best = array(columns, sizeof *best);
    int64_t id =
        elmark_do_array_mul(or_no_size(size), or_no_size(columns), or_null(reals(size, 0, 1)),
                            or_null(reals(size * columns, 0, 1)), or_null(reals(columns, 0, 1)),
                            or_null(array(columns, 8)), or_null(best));
    if (succeeds(id) && succeeds(elmark_join_array_mul(id)))
        for (int c = 0; c < columns; c++)
            CHECK(best[c] >= -input.is_faulty && best[c] < size);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    input.next = bytes, input.end = bytes + size, input.is_faulty = false;
    srand48(pick(256));
    elmark_trim_memory();
    allocations_left = (may_lack_memory = pick(4) == 1) ? 1 + pick(16) : 0;
    precision = ONE_OF(elmark_type, ELMARK_FLOAT64, ELMARK_FLOAT32);
    elmark_set_backend(pick(2) ? "generic" : NULL);
    elmark_set_num_threads(1 + pick(3));
    int part = pick(27);
    (part < 9    ? fuzz_inference
     : part < 12 ? fuzz_em_step
     : part < 13 ? fuzz_summaries
     : part < 15 ? fuzz_elm
     : part < 19 ? fuzz_graph
     : part < 21 ? fuzz_alignment
     : part < 22 ? fuzz_structured_graph
     : part < 26 ? fuzz_durations
                 : fuzz_array_mul)();
    free_arrays();
#ifdef ELMARK_FUZZER
    if (failures)
        fflush(stdout), abort();
#endif
    return 0;
}

#ifndef ELMARK_FUZZER
/* Usage: test_fuzz [FIRST_SEED COUNT] */
int main(int argc, char **argv) {
    int first = argc == 3 ? atoi(argv[1]) : 0, end = first + (argc == 3 ? atoi(argv[2]) : 1500);
    for (int seed = first; seed < end && !failures; seed++) {
        uint8_t bytes[256];
        srand48(seed);
        for (int k = 0; k < COUNT(bytes); k++)
            bytes[k] = (uint8_t)(256 * drand48());
        LLVMFuzzerTestOneInput(bytes, sizeof bytes);
        if (failures)
            printf("seed %d\n", seed);
    }
    return finish();
}
#endif
