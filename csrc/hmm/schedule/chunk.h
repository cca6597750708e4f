/* A chunk of frames, and the messages at its two boundaries. */
#ifndef ELMARK_CHUNK_H
#define ELMARK_CHUNK_H

#include <math.h>
#include <stdbool.h>

#include "elmark.h"

typedef struct {
    double *entering, *leaving; /* N values each; unused at the end of a sequence */
    bool given;                 /* `entering` is to be used; otherwise it records the estimate */
    int64_t burn_in;            /* frames beyond the chunk, from which the message is estimated */
} boundary;

typedef struct {
    int64_t begin, end;
    /* Forward: the log of the predicted distribution, for frame `begin` and for frame `end`. */
    boundary forward;
    /* Backward: the posterior for frame `end` and for frame `begin`. A backtrace puts its state in
     * the first value. */
    boundary backward;
    double log_prob;
    double continued_log_prob; /* the part of it from a sequence that began in an earlier chunk */
    int64_t span;              /* span_of, as of the latest grouping */
    bool stale;                /* its messages do not agree with its neighbours' */
    bool corrected;            /* its estimate was wrong, and so was its first result */
} chunk;

static inline int64_t burn_in_of(const chunk *p) {
    return p->forward.given ? 0 : p->forward.burn_in;
}

/* How many frames a recursion over the chunk takes. */
static inline int64_t span_of(const chunk *p, bool backward) {
    return burn_in_of(p) + p->end - p->begin +
           (backward && !p->backward.given ? p->backward.burn_in : 0);
}

/* Whether an estimate is as good as the true message. Neither pass ever widens the difference
 * between two messages, but where nothing is forgotten those of `n_boundaries` boundaries can add
 * up. */
static inline bool messages_agree(const double *a, const double *b, int n, elmark_type precision,
                                  int64_t n_boundaries) {
    double absolute =
        precision == ELMARK_FLOAT64 ? fmax(fmin(1e-11, 3e-10 / (double)n_boundaries), 5e-14) : 1e-5;
    double relative = precision == ELMARK_FLOAT64 ? 4e-15 : 2e-6;
    for (int i = 0; i < n; i++)
        if (a[i] != b[i] &&
            !(fabs(a[i] - b[i]) <= absolute + relative * fmax(0, fmin(-a[i], -b[i]))))
            return false;
    return true;
}

#endif
