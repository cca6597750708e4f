#include "hmm/emissions/exponential.h"

INLINE void terms_of(vec x, vec *terms) {
    terms[0] = 1 - x;
    terms[1] = x;
}

static double natural(const double *probability, double *eta) {
    eta[0] = log1p(-*probability);
    eta[1] = log(*probability);
    return 0; /* nothing cancels, so no state is sharp */
}

static const exponential_family bernoulli = {
    {1, 2, {{"probability", PROBABILITY}}, 0, 1, true, "but a Bernoulli value is 0 or 1"}, natural};

EXPONENTIAL_KERNELS(elmark_bernoulli_kernels, bernoulli, terms_of)
