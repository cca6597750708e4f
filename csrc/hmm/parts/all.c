/* The handle that can be any model, and so links every kernel. */
#include "hmm/model.h"

static const void *find_any(const catalogue *self, int role, elmark_type precision) {
    (void)self;
    if (role == ROLE_DURATIONS)
        return elmark_part_durations().kernels;
    if (role == ROLE_RECURSION)
        return (precision == ELMARK_FLOAT32 ? elmark_part_recursion32() : elmark_part_recursion64())
            .kernels;
    return elmark_family_kernels((elmark_family)role, precision);
}

const catalogue elmark_all_parts = {.find = find_any};

int elmark_hmm_create(const elmark_chain *given_chain, const elmark_emissions *given_emissions,
                      elmark_type precision, elmark_hmm **out) {
    return elmark_hmm_assemble(given_chain, given_emissions, precision, &elmark_all_parts, out);
}
