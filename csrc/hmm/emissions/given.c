/* Frames that are log-likelihoods already. */
#include "hmm/emissions/panel.h"
#include "runtime/memory.h"
#include "runtime/status.h"

static int create(const elmark_emissions *given, emissions **out) {
    if (!(*out = elmark_allocate_lasting(sizeof **out)))
        return elmark_report(ELMARK_NO_MEMORY);
    int n = given->n_emitters;
    **out = (emissions){.frames_name = "loglik",
                        .n_emitters = n,
                        .n_features = n,
                        .n_columns = n,
                        .is_given = true,
                        .rows_per_step = n,
                        .operations = 2 * (int64_t)n,
                        .scratch_bytes_per_step = (size_t)n * PANEL_ROW_BYTES};
    return ELMARK_OK;
}

static const char *validate(const emissions *self, const elmark_matrix *frames, int64_t row,
                            int64_t column) {
    (void)self;
    return elmark_matrix_at(frames, row, column) < INFINITY
               ? NULL
               : "but a log-likelihood must be finite or -inf";
}

static bool log_likelihoods(const emissions *self, const frame_block *block, panel out,
                            void *scratch) {
    (void)self;
    panel_read(block, NULL, out, scratch);
    return true;
}

const family_kernels VARIANT(elmark_given_kernels) = {create, validate,
                                                      .log_likelihoods = log_likelihoods};
