#include "hmm/probabilities.h"

#include <math.h>

#include "runtime/pool.h"
#include "runtime/status.h"

/* Admits parameters that were rounded to single precision or to a few decimals. */
static const double TOLERANCE = 1e-4;

enum { CHAINS = 8 }; /* independent sums, which the compiler can vectorise */

int elmark_check_distribution(const double *values, int64_t count, const char *name, int64_t row,
                              const int *columns) {
    double sums[CHAINS] = {0}, negatives[CHAINS] = {0}, sum = 0, negative = 0;
    int64_t i = 0;
    for (; i + CHAINS <= count; i += CHAINS) {
        for (int c = 0; c < CHAINS; c++) {
            sums[c] += values[i + c];
            negatives[c] += fabs(values[i + c]) - values[i + c];
        }
    }
    for (; i < count; i++) {
        sum += values[i];
        negative += fabs(values[i]) - values[i];
    }
    for (int c = 0; c < CHAINS; c++) {
        sum += sums[c];
        negative += negatives[c];
    }
    if (negative == 0 && fabs(sum - 1) <= TOLERANCE)
        return elmark_report(elmark_poll_after(count));

    char prefix[32] = "";
    if (row >= 0)
        elmark_format(prefix, sizeof prefix, "%lld, ", (long long)row);
    for (i = 0; i < count; i++)
        REQUIRE(values[i] >= 0 && values[i] <= 1 + TOLERANCE,
                "%s[%s%lld] is %g, which is not a probability", name, prefix,
                (long long)(columns ? columns[i] : i), values[i]);
    REQUIRE(row >= 0, "%s must sum to 1, but sums to %.6g", name, sum);
    return elmark_fail(ELMARK_INVALID, "%s rows must sum to 1, but row %lld sums to %.6g", name,
                       (long long)row, sum);
}
