/* The C side of tasks.py. */
#include <elmark.h>

/* Runs dependent Viterbi steps, each as `tasks` tasks and a join; `tasks` divides `n`.
 * `deltas` is 2 x n, and each step reads the row that the one before it wrote. */
int run_steps(int steps, int n, int tasks, const double *columns, const double *emission,
              double *deltas, int *best) {
    int width = n / tasks;
    for (int step = 0; step < steps; step++) {
        double *previous = deltas + step % 2 * n, *next = deltas + (step + 1) % 2 * n;
        for (int j = 0; j < n; j += width)
            if (elmark_do_array_mul(n, width, previous, columns + (size_t)j * n, emission + j,
                                    next + j, best + j) < 0)
                return -1;
        elmark_join_all_array_mul();
    }
    return 0;
}
