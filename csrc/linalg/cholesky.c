#include "linalg/cholesky.h"

#include <math.h>
#include <stddef.h>

#include "runtime/pool.h"
#include "runtime/status.h"

/* Column by column, so that the sums of one column are independent of each other. */
int elmark_cholesky(double *a, ptrdiff_t n) {
    for (ptrdiff_t j = 0; j < n; j++) {
        for (ptrdiff_t i = j; i < n; i++) {
            double rest = a[i * n + j];
            for (ptrdiff_t k = 0; k < j; k++)
                rest -= a[i * n + k] * a[j * n + k];
            if (i == j && !(rest > 0))
                return ELMARK_INVALID;
            a[i * n + j] = i == j ? sqrt(rest) : rest / a[j * n + j];
        }
        TRY(elmark_poll_after((n - j) * j));
    }
    return ELMARK_OK;
}

static int invert_lower(double *a, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) {
        double *row = a + i * n, pivot = 1 / row[i];
        for (ptrdiff_t k = 0; k < i; k++) {
            double factor = -row[k] * pivot;
            row[k] = 0;
            for (ptrdiff_t j = 0; j <= k; j++)
                row[j] += factor * a[k * n + j];
        }
        row[i] = pivot;
        TRY(elmark_poll_after(i * i / 2));
    }
    return ELMARK_OK;
}

int elmark_whitening(double *matrix, int n, double *log_determinant) {
    TRY(elmark_cholesky(matrix, n));
    *log_determinant = 0;
    for (ptrdiff_t i = 0; i < n; i++)
        *log_determinant += 2 * log(matrix[i * n + i]);
    return invert_lower(matrix, n);
}

int elmark_inverse_from_whitening(const double *whitening, int n, double *inverse) {
    for (ptrdiff_t i = 0; i < n; i++) {
        for (ptrdiff_t j = 0; j <= i; j++) {
            double sum = 0;
            for (ptrdiff_t k = i; k < n; k++)
                sum += whitening[k * n + i] * whitening[k * n + j];
            inverse[i * n + j] = inverse[j * n + i] = sum;
        }
        TRY(elmark_poll_after((n - i) * i));
    }
    return ELMARK_OK;
}
