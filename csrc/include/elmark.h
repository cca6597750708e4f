/* elmark: hidden Markov models and extreme learning machines.
 *
 * Unless a function says otherwise:
 *  - it returns ELMARK_OK or a negative status, and after an error its outputs are unspecified;
 *  - any number of threads may call it at once, on the same handles too;
 *  - the caller owns every array, and the library keeps no pointer to it after the call;
 *  - arrays are dense and in C order. N counts states, T frames and D features.
 *
 * The library never aborts, prints or installs a signal handler. It restores the floating-point
 * mode, survives fork, and gives the same bits for any number of threads.
 */
#ifndef ELMARK_H
#define ELMARK_H

#include <stddef.h>
#include <stdint.h>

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
/* "major.minor.patch" */
const char *elmark_version(void);

/* ---- Runtime ---- */

enum { ELMARK_MAX_THREADS = 1024 };

/* The threads that one call may use, its caller included. The default is ELMARK_NUM_THREADS, or
 * else what the CPU affinity and quota allow. With 1, no thread is started. */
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

/* Frees the working memory kept between calls, which is at most 96 MB. */
void elmark_trim_memory(void);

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
 * array_size + i], and max_i[c] = the lowest such i. A product that is not finite gives NaN and -1.
 * Returns at once: a task id, or a negative status. The arrays belong to the task until it is
 * joined, and its outputs must not overlap the arrays of any pending task. */
int64_t elmark_do_array_mul(int array_size, int count, const double *delta_vec_prev,
                            const double *a_mat_col, const double *e_prob, double *max, int *max_i);
/* Waits for one task. Any thread may join it, more than once too. */
int elmark_join_array_mul(int64_t id);
/* Waits for every task that the calling thread submitted. */
int elmark_join_all_array_mul(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
