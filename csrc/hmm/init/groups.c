/* Sums over the rows that share a label. */
#include "hmm/init/groups.h"

#include <math.h>
#include <string.h>

#include "runtime/fpmode.h"
#include "runtime/status.h"

int elmark_check_labels(const int64_t *labels, int64_t count, int lowest, int limit,
                        const char *name) {
    for (int64_t i = 0; i < count; i++)
        REQUIRE(labels[i] >= lowest && labels[i] < limit, "%s[%lld] is %lld, not from %d to %d",
                name, (long long)i, (long long)labels[i], lowest, limit - 1);
    return ELMARK_OK;
}

int elmark_group_moments(const double *values, int64_t count, int width, const int64_t *labels,
                         int n_groups, double *seen, double *means, double *scatter) {
    REQUIRE(values && labels && seen && means, "only scatter may be NULL");
    REQUIRE(count >= 0 && width > 0 && n_groups > 0, "the sizes must be positive");
    TRY(elmark_check_labels(labels, count, 0, n_groups, "labels"));
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    size_t cells = (size_t)n_groups * width;
    memset(seen, 0, cells * sizeof(double));
    memset(means, 0, cells * sizeof(double));
    for (int64_t i = 0; i < count; i++) {
        for (int64_t j = 0, cell = labels[i] * width; j < width; j++) {
            double value = values[i * width + j];
            seen[cell + j] += isnan(value) ? 0 : 1;
            means[cell + j] += isnan(value) ? 0 : value;
        }
    }
    for (size_t cell = 0; cell < cells; cell++)
        means[cell] /= seen[cell] > 0 ? seen[cell] : 1;
    if (scatter)
        memset(scatter, 0, cells * sizeof(double));
    for (int64_t i = 0; scatter && i < count; i++) {
        for (int64_t j = 0, cell = labels[i] * width; j < width; j++) {
            double difference = values[i * width + j] - means[cell + j];
            scatter[cell + j] += isnan(difference) ? 0 : difference * difference;
        }
    }
    fpmode_restore(mode);
    return ELMARK_OK;
}
