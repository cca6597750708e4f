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

/* After the weights come E x D sums of the values that were seen, and E x D of the ones. Without
 * missing values the first take no products. */
static void accumulate(const emissions *base, const frame_block *block, panel weights,
                       double *statistics, void *scratch) {
    const univariate *self = (const univariate *)base;
    univariate_frames frames = univariate_read(self, block, scratch);
    ptrdiff_t n = base->n_emitters, d = base->n_features;
    double *seen = univariate_weigh(self, &frames, weights, block->steps, statistics);
    dot_products products = {weights, frames.seen, n, d, block->steps};
    if (frames.any_missing) {
        panel_dots(&products, seen);
        real *values = frames.values.data, *is_there = frames.seen.data;
        for (ptrdiff_t at = 0; at < block->steps * frames.values.stride; at += WIDTH)
            v_store(values + at, v_load(values + at) * v_load(is_there + at));
    } else {
        for (int e = 0; e < n; e++) {
            double weight = panel_sum(weights, e, block->steps);
            for (ptrdiff_t k = 0; k < d; k++)
                seen[e * d + k] += weight;
        }
    }
    products.right = frames.values;
    panel_dots(&products, seen + n * d);
}

static int export_statistics(const emissions *base, double *statistics, const elmark_counts *out) {
    ptrdiff_t n = base->n_emitters, d = base->n_features;
    const double *seen = statistics + n, *ones = seen + n * d;
    int status = univariate_export(base, statistics, out);
    for (ptrdiff_t e = 0; out->first && e < n; e++) {
        for (ptrdiff_t k = 0, at = e * d; k < d; k++, at++) {
            out->first[2 * e * d + k] = fmax(seen[at] - ones[at], 0);
            out->first[(2 * e + 1) * d + k] = ones[at];
        }
    }
    return status;
}

EXPONENTIAL_KERNELS_WITH(elmark_bernoulli_kernels, bernoulli, terms_of, accumulate,
                         export_statistics)
