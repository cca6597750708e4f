/* The Cell processor's array_mul task: one step of Viterbi, in probabilities, for some columns. */
#include "hmm/array_mul.h"
#include "runtime/dispatch.h"
#include "runtime/pool.h"
#include "runtime/status.h"

ELMARK_DISPATCH(array_mul_kernels, elmark_array_mul_kernels)

int64_t elmark_do_array_mul(int array_size, int count, const double *delta_vec_prev,
                            const double *a_mat_col, const double *e_prob, double *max,
                            int *max_i) {
    REQUIRE(array_size >= 1, "array_size must be at least 1, not %d", array_size);
    REQUIRE(count >= 0, "count must not be negative, but is %d", count);
    REQUIRE(delta_vec_prev && a_mat_col && e_prob && max && max_i, "an array is NULL");
    array_mul task = {array_size, count, delta_vec_prev, a_mat_col, e_prob, max, max_i};
    return elmark_submit(elmark_array_mul_kernels(ELMARK_FLOAT64)->run, &task, sizeof task);
}

int elmark_join_array_mul(int64_t id) { return elmark_join(id); }

int elmark_join_all_array_mul(void) {
    elmark_join_all();
    return ELMARK_OK;
}
