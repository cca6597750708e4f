#include "hmm/durations/groups.h"
#include "hmm/model.h"
#include "linalg/matrix.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

enum { BLOCK_VALUES = 4096, FEWEST_FRAMES = 64 };

int64_t elmark_evidence_capacity(const group *own) {
    int64_t wanted = max64(BLOCK_VALUES / own->work->hmm->chain.n_emitters, FEWEST_FRAMES);
    return min64(wanted, own->end - own->begin);
}

static void widen_in_place(double *values, int64_t count) {
    for (int64_t k = count - 1; k >= 0; k--) {
        float value;
        memcpy(&value, (char *)values + k * sizeof value, sizeof value);
        values[k] = value;
    }
}

int elmark_load_evidence(evidence *self, int64_t begin, int64_t limit) {
    const elmark_hmm *hmm = self->work->hmm;
    int64_t n = hmm->chain.n_emitters, count = min64(self->capacity, limit - begin);
    job block = {hmm, elmark_matrix_slice(&self->work->frames, begin, count), 1,
                 .whole_batch = {0, count}};
    block.offsets = block.whole_batch;
    TRY(hmm->across_states->log_likelihoods(&block, self->values));
    if (hmm->output_precision == ELMARK_FLOAT32)
        widen_in_place(self->values, count * n);
    bool is_valid = true;
    for (int64_t k = 0; k < count * n; k++)
        is_valid &= self->values[k] < INFINITY;
    const int64_t *labels = self->work->labels;
    for (int64_t t = 0; labels && t < count; t++)
        for (int64_t i = 0; labels[begin + t] >= 0 && i < n; i++)
            self->values[t * n + i] = i == labels[begin + t] ? self->values[t * n + i] : -INFINITY;
    self->begin = begin;
    self->end = begin + count;
    return is_valid ? ELMARK_OK : ELMARK_INVALID;
}
