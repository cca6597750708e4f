/* The recursions in PART_PRECISION. Each precision has an object file of its own, so that a linker
 * takes only one from the archive: elmark_job_run relies on that. */
#include "hmm/model.h"
#include "runtime/dispatch.h"

ELMARK_DISPATCH(recursion_kernels, elmark_recursion_across_states)
#if !ELMARK_SMALL
ELMARK_DISPATCH(recursion_kernels, elmark_recursion_across_chunks)
ELMARK_DISPATCH(band_kernels, elmark_band_kernels)
ELMARK_DISPATCH(delay_line_kernels, elmark_delay_line_kernels)
#endif

static void attach(elmark_hmm *hmm) {
    hmm->across_states = elmark_recursion_across_states_on(hmm->backend, PART_PRECISION);
#if ELMARK_SMALL
    hmm->across_chunks = hmm->across_states; /* so plans see one lane */
#else
    hmm->across_chunks = elmark_recursion_across_chunks_on(hmm->backend, PART_PRECISION);
    hmm->band = elmark_band_kernels_on(hmm->backend, PART_PRECISION);
    hmm->delay_lines = elmark_delay_line_kernels_on(hmm->backend, ELMARK_FLOAT64);
#endif
}

static const recursion_part part = {attach};
