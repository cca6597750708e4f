/* The softmax of logistic transitions, for the recursion and for code that takes single steps. */
#ifndef ELMARK_SOFTMAX_H
#define ELMARK_SOFTMAX_H

#include <stdbool.h>
#include <stddef.h>

#ifdef ELMARK_ISA
#include "simd/simd.h"
#endif

/* Groups of `size` rows of a panel, each a distribution in every lane. */
typedef struct {
    ptrdiff_t groups, size;
    void *logits;       /* after `subtract_highest` */
    void *exponentials; /* output; may be `logits` unless `logs` is set */
    void
        *totals; /* output, a row for each group: of the exponentials, or its log if `log_totals` */
    bool probabilities; /* divides the exponentials by their totals */
    bool log_totals;
    bool logs; /* with `log_totals`: subtracts them from the logits */
} softmax_request;

typedef struct {
    int lanes;
    void (*subtract_highest)(const softmax_request *request);
    void (*normalise)(const softmax_request *request);
} softmax_kernel;

#ifdef ELMARK_ISA
extern const softmax_kernel VARIANT(elmark_softmax);
#endif

#endif
