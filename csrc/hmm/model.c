#include "hmm/model.h"

#include "hmm/durations/segments.h"
#include "hmm/chain/mixing.h"
#include "runtime/dispatch.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/status.h"

ELMARK_DISPATCH(recursion_kernels, elmark_recursion_across_chunks)
ELMARK_DISPATCH(recursion_kernels, elmark_recursion_across_states)
ELMARK_DISPATCH(band_kernels, elmark_band_kernels)
ELMARK_DISPATCH(delay_line_kernels, elmark_delay_line_kernels)

static int prepare_chain(elmark_hmm *hmm, const elmark_chain *given, elmark_type precision) {
    hmm->across_chunks = elmark_recursion_across_chunks(precision);
    hmm->across_states = elmark_recursion_across_states(precision);
    hmm->band = elmark_band_kernels(precision);
    hmm->delay_lines = elmark_delay_line_kernels(ELMARK_FLOAT64);
    return elmark_chain_init(&hmm->chain, given, precision, hmm->across_states->vector_width);
}

static int prepare(elmark_hmm *hmm, const elmark_chain *given_chain,
                   const elmark_emissions *given_emissions, elmark_type precision) {
    TRY(prepare_chain(hmm, given_chain, precision));
    hmm->output_precision = precision;
    hmm->scale_log_beta = hmm->across_chunks->scale_log_beta;
    int suffices = precision == ELMARK_FLOAT64 ? 1
                   : elmark_emissions_need_double(given_emissions)
                       ? 0
                       : elmark_chain_mixes_fast(&hmm->chain);
    if (suffices < 0)
        return elmark_report(suffices);
    if (!suffices) {
        elmark_chain_free(&hmm->chain);
        hmm->chain = (chain){0};
        TRY(prepare_chain(hmm, given_chain, ELMARK_FLOAT64));
    }
    int n_emitters = given_emissions->n_emitters;
    if (is_graph(&hmm->chain) && hmm->chain.emitter_of_state && n_emitters <= ELMARK_MAX_STATES &&
        n_emitters > hmm->chain.n_emitters)
        hmm->chain.n_emitters = n_emitters; /* no state reads the last ones */
    REQUIRE(n_emitters == hmm->chain.n_emitters ||
                (n_emitters == hmm->chain.n_states && !is_graph(&hmm->chain)),
            "the chain has %d emitters, but the emissions have %d", hmm->chain.n_emitters,
            n_emitters);
    TRY(elmark_segments_create(given_chain, &hmm->chain, &hmm->segments));
    REQUIRE(!hmm->segments || n_emitters == hmm->chain.n_emitters,
            "the stages of an emitter must share its emissions");
    TRY(elmark_emissions_create(given_emissions, hmm->chain.precision, &hmm->emissions));
    if (is_graph(&hmm->chain) && given_emissions->family == ELMARK_LOG_LIKELIHOODS)
        hmm->emissions->frames_name = "scores";
    return ELMARK_OK;
}

int elmark_hmm_create(const elmark_chain *given_chain, const elmark_emissions *given_emissions,
                      elmark_type precision, elmark_hmm **out) {
    REQUIRE(given_emissions && out, "an argument is NULL");
    REQUIRE(precision == ELMARK_FLOAT64 || precision == ELMARK_FLOAT32,
            "the precision must be float64 or float32");
    elmark_hmm *hmm = *out = elmark_allocate_lasting(sizeof *hmm);
    if (!hmm)
        return elmark_report(ELMARK_NO_MEMORY);
    *hmm = (elmark_hmm){0};
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    int status = prepare(hmm, given_chain, given_emissions, precision);
    fpmode_restore(mode);
    if (status != ELMARK_OK) {
        elmark_hmm_destroy(hmm);
        *out = NULL;
    }
    return status;
}

void elmark_hmm_destroy(elmark_hmm *hmm) {
    if (!hmm)
        return;
    elmark_chain_free(&hmm->chain);
    elmark_emissions_destroy(hmm->emissions);
    elmark_release(hmm->segments);
    elmark_release(hmm);
}
