/* Scores given outputs, and every model size from one Cholesky factor. Lanes run across samples. */
#ifndef ELMARK_ELM_SELECTION_H
#define ELMARK_ELM_SELECTION_H

#include <stdbool.h>

#include "elmark_internal.h"

typedef struct {
    int lanes;
    /* Writes the errors of samples [first, end). The workspace holds neurons + 2 x outputs vectors.
     */
    int (*score)(const elmark_scoring *scoring, int64_t first, int64_t end, double *errors,
                 void *workspace);
    /* Adds dense rows to a tally of 2 x `groups`; see elmark_elm_tally. Returns whether all values
     * were in range. */
    bool (*tally)(elmark_loss loss, const double *t, const double *y, int64_t rows, int64_t outputs,
                  int64_t groups, double *tally);
} selection_kernels;

#endif
