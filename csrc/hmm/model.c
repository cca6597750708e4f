#include "hmm/model.h"

#include "runtime/dispatch.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/status.h"

ELMARK_DISPATCH(recursion_kernels, elmark_recursion_across_chunks)
ELMARK_DISPATCH(recursion_kernels, elmark_recursion_across_states)

static int prepare(elmark_hmm *hmm, const elmark_chain *given_chain,
                   const elmark_emissions *given_emissions, elmark_type precision) {
    hmm->across_chunks = elmark_recursion_across_chunks(precision);
    hmm->across_states = elmark_recursion_across_states(precision);
    TRY(elmark_chain_init(&hmm->chain, given_chain, precision, hmm->across_states->vector_width));
    REQUIRE(given_emissions->n_emitters == hmm->chain.n_emitters,
            "the chain has %d emitters, but the emissions have %d", hmm->chain.n_emitters,
            given_emissions->n_emitters);
    return elmark_emissions_create(given_emissions, precision, &hmm->emissions);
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
    elmark_release(hmm->emissions);
    elmark_release(hmm);
}
