/* What the builders of a chain's views share. */
#ifndef ELMARK_CHAIN_VIEWS_H
#define ELMARK_CHAIN_VIEWS_H

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "hmm/chain/chain.h"
#include "linalg/logarithm.h"
#include "linalg/matrix.h"
#include "runtime/fpmode.h"
#include "runtime/memory.h"
#include "runtime/sizes.h"

/* Stores `count` probabilities in the chain's precision from out[at] on. Logarithms overwrite
 * `values`. */
static inline void put(const chain *self, double *values, int64_t count, number_form form,
                       void *out, int64_t at) {
    if (form == LOGARITHMS)
        elmark_logarithms(values, count, values);
    if (self->precision == ELMARK_FLOAT64)
        memcpy((double *)out + at, values, count * sizeof(double));
    else
        for (int64_t i = 0; i < count; i++)
            ((float *)out)[at + i] = (float)values[i];
}

/* Whether a view is built from a graph's logarithms, as its probabilities may have underflowed. */
static inline bool reads_logs(const chain *self, number_form form) {
    return is_graph(self) && form != PROBABILITIES;
}

static inline void fill_doubles(double *values, int64_t count, double value) {
    for (int64_t i = 0; i < count; i++)
        values[i] = value;
}

/* Threads that need a view at once each build it; the first to finish wins. */
static inline const void *publish(const _Atomic(void *) *slot, void *view) {
    void *existing = NULL;
    if (atomic_compare_exchange_strong((_Atomic(void *) *)slot, &existing, view))
        return view;
    elmark_release(view);
    return existing;
}

#endif
