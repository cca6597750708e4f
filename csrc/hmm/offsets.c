#include "runtime/status.h"

int elmark_offsets(const int64_t *lengths, int64_t n_sequences, int64_t n_frames,
                   int64_t *offsets) {
    REQUIRE(offsets && n_sequences >= 0 && (lengths || !n_sequences), "an argument is NULL");
    int64_t total = offsets[0] = 0;
    for (int64_t k = 0; k < n_sequences; k++) {
        REQUIRE(lengths[k] >= 0 && lengths[k] <= n_frames,
                "lengths[%lld] is %lld; it must be from 0 to the %lld frames given", (long long)k,
                (long long)lengths[k], (long long)n_frames);
        offsets[k + 1] = total = total > INT64_MAX - lengths[k] ? INT64_MAX : total + lengths[k];
    }
    REQUIRE(total == n_frames, "lengths sum to %lld, but there are %lld frames", (long long)total,
            (long long)n_frames);
    return ELMARK_OK;
}
