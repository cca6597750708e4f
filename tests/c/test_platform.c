/* What each platform must give: the pool, the caller's heap, parts, and the text of errors. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "elmark.h"
#include "runtime/format.h"
#include "runtime/pool.h"

static const double START[] = {0.5, 0.5}, STEPS[] = {0.9, 0.1, 0.1, 0.9}, MEANS[] = {1, 9},
                    ONES[] = {1, 1}, FRAMES[] = {0, 1, 10, 9};
static const elmark_chain CHAIN = {2, START, STEPS};
static const elmark_emissions GAUSSIANS = {ELMARK_GAUSSIAN, 2, 1, MEANS, 1, .covariances = ONES};

static int decode(const elmark_hmm *hmm) {
    elmark_sequences data = {.frames = {FRAMES, ELMARK_FLOAT64, 4, 1}};
    int64_t path[4];
    int status = elmark_hmm_viterbi(hmm, &data, NULL, path);
    CHECK(status < 0 || memcmp(path, (int64_t[]){0, 0, 1, 1}, sizeof path) == 0);
    return status;
}

typedef struct {
    int in_use, allowed;
} heap;

/* Its blocks are as badly aligned as can be. */
static void *take(size_t bytes, void *context) {
    heap *self = context;
    if (self->allowed-- <= 0)
        return NULL;
    self->in_use++;
    return (char *)malloc(bytes + 1) + 1;
}

static void give(void *block, void *context) {
    ((heap *)context)->in_use--;
    free((char *)block - 1);
}

static void test_the_callers_heap_gets_everything_back(void) {
    elmark_hmm *earlier, *hmm;
    int allowed = 0;
    for (int status = ELMARK_NO_MEMORY; status == ELMARK_NO_MEMORY; allowed++) {
        heap own = {0, allowed};
        CHECK(elmark_hmm_create(&CHAIN, &GAUSSIANS, ELMARK_FLOAT64, &earlier) == ELMARK_OK);
        elmark_set_allocator(&(elmark_allocator){take, give, &own});
        elmark_hmm_destroy(earlier);
        status = elmark_hmm_create(&CHAIN, &GAUSSIANS, ELMARK_FLOAT64, &hmm);
        if (status == ELMARK_OK)
            status = decode(hmm);
        CHECK(status == ELMARK_OK ? own.in_use > 0 : status == ELMARK_NO_MEMORY);
        elmark_set_allocator(NULL);
        elmark_hmm_destroy(hmm);
        CHECK(own.in_use == 0);
    }
    CHECK(allowed > 4);
}

/* 2^32 bytes and more must not pass for a few. */
static void test_sizes_do_not_wrap_around(void) {
    elmark_hmm *hmm;
    elmark_stream *stream;
    CHECK(elmark_hmm_create(&CHAIN, &GAUSSIANS, ELMARK_FLOAT64, &hmm) == ELMARK_OK);
    CHECK(elmark_stream_create(hmm, 1 << 30, &stream) == ELMARK_NO_MEMORY);
    elmark_hmm_destroy(hmm);
}

static int decode_with(elmark_type precision, const elmark_part *parts, int n_parts) {
    elmark_hmm *hmm;
    int status = elmark_hmm_create_from_parts(&CHAIN, &GAUSSIANS, precision, parts, n_parts, &hmm);
    if (status == ELMARK_OK)
        status = decode(hmm);
    elmark_hmm_destroy(hmm);
    return status;
}

static void test_parts(void) {
    elmark_part parts[] = {elmark_part_recursion64(), elmark_part_gaussian64(),
                           elmark_part_recursion32(), elmark_part_gaussian32()};
    CHECK(decode_with(ELMARK_FLOAT64, parts, 2) == ELMARK_OK);
    CHECK(decode_with(ELMARK_FLOAT32, parts, 2) == ELMARK_OK);
    CHECK(decode_with(ELMARK_FLOAT32, parts + 2, 2) == ELMARK_OK);
    CHECK(decode_with(ELMARK_FLOAT64, parts + 2, 2) == ELMARK_INVALID &&
          strstr(elmark_last_error(), "lack that recursion"));
    CHECK(decode_with(ELMARK_FLOAT64, parts, 1) == ELMARK_INVALID &&
          strstr(elmark_last_error(), "lack emission family"));
    CHECK(decode_with(ELMARK_FLOAT64, NULL, 0) == ELMARK_INVALID);
}

static int add_index(void *total, int64_t index) {
    atomic_fetch_add((atomic_int *)total, (int)index);
    return ELMARK_OK;
}

static int add_nested(void *total, int64_t index) {
    return elmark_parallel_for(index, add_index, total);
}

/* Both tasks end only once they have met, which takes a second thread. */
static int meet(void *arrived, int64_t index) {
    for (++*(atomic_int *)arrived; *(atomic_int *)arrived < 2;)
        (void)index;
    return ELMARK_OK;
}

static void test_the_pool(bool has_threads) {
    CHECK(elmark_get_num_threads() >= 1 && elmark_memory_limit() > 0);
    CHECK(elmark_set_num_threads(3) == ELMARK_OK);
    atomic_int arrived = 0;
    CHECK(!has_threads || elmark_parallel_for(2, meet, &arrived) == ELMARK_OK);
    for (int round = 0; round < 200; round++) {
        atomic_int total = 0;
        CHECK(elmark_parallel_for(10, add_nested, &total) == ELMARK_OK && total == 120);
        double best;
        int source;
        int64_t id = elmark_do_array_mul(2, 1, MEANS, START, ONES, &best, &source);
        CHECK(elmark_join_array_mul(id) == ELMARK_OK && best == 4.5 && source == 1);
    }
}

#define CHECK_FORMAT(bytes, ...)                      \
    do {                                              \
        char ours[bytes], theirs[200];                \
        elmark_format(ours, bytes, __VA_ARGS__);      \
        snprintf(theirs, sizeof theirs, __VA_ARGS__); \
        theirs[bytes - 1] = '\0';                     \
        CHECK(strcmp(ours, theirs) == 0);             \
    } while (0)

static void test_messages_read_as_those_of_printf(void) {
    static const double values[] = {0,    1,       -2.5,      100,   0.00012, 1e-5,     123456.7,
                                    1e15, 1234567, 0.9999999, 1e300, 3e-300,  INFINITY, -INFINITY};
    for (size_t i = 0; i < sizeof values / sizeof *values; i++)
        CHECK_FORMAT(99, "%g, %.3g, %.15g", values[i], values[i], values[i]);
    CHECK_FORMAT(99, "%s[%lld, %d] %.*s 1%%", "X", (long long)INT64_MIN, -7, 2, "abc");
    CHECK_FORMAT(6, "%s %d", "abc", 12345);
}

int main(void) {
    test_the_callers_heap_gets_everything_back();
    if (sizeof(size_t) == 4)
        test_sizes_do_not_wrap_around();
    test_parts();
#ifdef ELMARK_NO_OS
    test_the_pool(false);
#else
    test_the_pool(true);
#endif
    test_messages_read_as_those_of_printf();
    return finish();
}
