#include "hmm/init/groups.h"

#include "runtime/status.h"

int elmark_check_labels(const int64_t *labels, int64_t count, int lowest, int limit,
                        const char *name) {
    for (int64_t i = 0; i < count; i++)
        REQUIRE(labels[i] >= lowest && labels[i] < limit, "%s[%lld] is %lld, not from %d to %d",
                name, (long long)i, (long long)labels[i], lowest, limit - 1);
    return ELMARK_OK;
}
