#include "hmm/schedule/explain.h"

#include <math.h>

#include "hmm/chain/inputs.h"
#include "hmm/model.h"
#include "linalg/matrix.h"
#include "runtime/sizes.h"
#include "runtime/status.h"

static bool has_scores(const job *self) {
    return is_graph(&self->hmm->chain) && !self->hmm->emissions->kernels->accumulate &&
           !is_block(self);
}

static int explain_bad_frame(const job *self) {
    for (int64_t k = 0; self->hmm->chain.kind != ELMARK_FIXED && k < self->n_sequences; k++)
        for (int64_t t = max64(self->offsets[k], 0) + 1;
             t < min64(self->offsets[k + 1], self->inputs.rows); t++)
            TRY(elmark_check_input(&self->hmm->chain, &self->inputs, t));
    return elmark_emissions_explain(self->hmm->emissions, &self->frames);
}

static int explain_bad_score(const job *self) {
    for (int64_t k = 0; k < self->n_sequences; k++) {
        elmark_matrix scores = elmark_sequence_frames(self, k);
        for (int64_t t = 0; t < scores.rows; t++)
            for (int64_t c = 0; c < scores.columns; c++)
                REQUIRE(elmark_matrix_at(&scores, t, c) < INFINITY,
                        "the score of sequence %lld at its frame %lld in column %lld is %g, but "
                        "it must be finite or -inf",
                        (long long)k, (long long)t, (long long)c, elmark_matrix_at(&scores, t, c));
    }
    return elmark_fail(ELMARK_INVALID, "scores has values too large for this precision");
}

void elmark_explain_bad_value(const job *self) {
    has_scores(self) ? explain_bad_score(self) : explain_bad_frame(self);
}

void elmark_explain_impossible(const job *self, int64_t frame) {
    long long sequence = sequence_of(self, frame),
              position = self->boundaries.frames_before + frame - max64(self->offsets[sequence], 0);
    const char *name = self->hmm->emissions->frames_name;
    if (has_scores(self))
        elmark_fail(ELMARK_IMPOSSIBLE,
                    "sequence %lld has no path through the graph: weights or scores of -inf forbid "
                    "every state at its frame %lld",
                    sequence, position);
    else
        elmark_fail_at_row(
            ELMARK_IMPOSSIBLE, name, frame,
            "sequence %lld has probability zero under the model: no state that it can be "
            "in%s can emit its frame %lld (row {row} of %s)",
            (long long)(self->sequences_before + sequence),
            self->labels ? ", given the known states," : "", position, name);
}
