#include "hmm/model.h"

#include "hmm/chain/mixing.h"
#include "runtime/dispatch.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/status.h"

static int attach_chain(elmark_hmm *hmm, const elmark_chain *given, elmark_type precision,
                        const catalogue *parts) {
    const recursion_part *recursion = parts->find(parts, ROLE_RECURSION, precision);
    REQUIRE(recursion, "the model computes in double precision, but the parts lack that recursion");
    recursion->attach(hmm);
    return elmark_chain_init(&hmm->chain, given, precision, hmm->across_states->vector_width);
}

/* In single precision if that is asked for and suffices. */
static int prepare_chain(elmark_hmm *hmm, const elmark_chain *given_chain,
                         const elmark_emissions *given_emissions, const catalogue *parts) {
    if (hmm->output_precision == ELMARK_FLOAT32 &&
        parts->find(parts, ROLE_RECURSION, ELMARK_FLOAT32)) {
        TRY(attach_chain(hmm, given_chain, ELMARK_FLOAT32, parts));
        int suffices = elmark_emissions_need_double(given_emissions, parts)
                           ? 0
                           : elmark_chain_mixes_fast(&hmm->chain);
        if (suffices)
            return suffices < 0 ? elmark_report(suffices) : ELMARK_OK;
        elmark_chain_free(&hmm->chain);
        hmm->chain = (chain){0};
    }
    return attach_chain(hmm, given_chain, ELMARK_FLOAT64, parts);
}

static int prepare_durations(elmark_hmm *hmm, const elmark_chain *given, const catalogue *parts) {
    if (given->durations == ELMARK_GEOMETRIC)
        return ELMARK_OK;
    hmm->durations = parts->find(parts, ROLE_DURATIONS, ELMARK_FLOAT64);
    REQUIRE(hmm->durations, "the chain has durations or stages, but the parts lack them");
    return hmm->durations->create(given, &hmm->chain, &hmm->segments);
}

static int prepare(elmark_hmm *hmm, const elmark_chain *given_chain,
                   const elmark_emissions *given_emissions, const catalogue *parts) {
    TRY(prepare_chain(hmm, given_chain, given_emissions, parts));
    int n_emitters = given_emissions->n_emitters;
    if (is_graph(&hmm->chain) && hmm->chain.emitter_of_state && n_emitters <= ELMARK_MAX_STATES &&
        n_emitters > hmm->chain.n_emitters)
        hmm->chain.n_emitters = n_emitters; /* no state reads the last ones */
    REQUIRE(n_emitters == hmm->chain.n_emitters ||
                (n_emitters == hmm->chain.n_states && !is_graph(&hmm->chain)),
            "the chain has %d emitters, but the emissions have %d", hmm->chain.n_emitters,
            n_emitters);
    TRY(prepare_durations(hmm, given_chain, parts));
    REQUIRE(!hmm->segments || n_emitters == hmm->chain.n_emitters,
            "the stages of an emitter must share its emissions");
    TRY(elmark_emissions_create(given_emissions, hmm->chain.precision, parts, &hmm->emissions));
    if (is_graph(&hmm->chain) && given_emissions->family == ELMARK_LOG_LIKELIHOODS)
        hmm->emissions->frames_name = "scores";
    return ELMARK_OK;
}

int elmark_hmm_assemble(const elmark_chain *given_chain, const elmark_emissions *given_emissions,
                        elmark_type precision, const catalogue *parts, elmark_hmm **out) {
    REQUIRE(given_emissions && out, "an argument is NULL");
    REQUIRE(precision == ELMARK_FLOAT64 || precision == ELMARK_FLOAT32,
            "the precision must be float64 or float32");
    elmark_hmm *hmm = *out = elmark_allocate_lasting(sizeof *hmm);
    if (!hmm)
        return elmark_report(ELMARK_NO_MEMORY);
    *hmm = (elmark_hmm){.output_precision = precision, .backend = elmark_backend_index()};
    fpmode mode = fpmode_enter(KEEP_DENORMALS);
    int status = prepare(hmm, given_chain, given_emissions, parts);
    fpmode_restore(mode);
    if (status != ELMARK_OK) {
        elmark_hmm_destroy(hmm);
        *out = NULL;
    }
    return status;
}

int elmark_hmm_create_from_parts(const elmark_chain *given_chain,
                                 const elmark_emissions *given_emissions, elmark_type precision,
                                 const elmark_part *parts, int n_parts, elmark_hmm **out) {
    catalogue listed = elmark_catalogue_of(parts, n_parts);
    return elmark_hmm_assemble(given_chain, given_emissions, precision, &listed, out);
}

elmark_type elmark_hmm_arithmetic(const elmark_hmm *hmm) { return hmm->chain.precision; }

void elmark_hmm_destroy(elmark_hmm *hmm) {
    if (!hmm)
        return;
    elmark_chain_free(&hmm->chain);
    elmark_emissions_destroy(hmm->emissions);
    elmark_release(hmm->segments);
    elmark_release(hmm);
}
