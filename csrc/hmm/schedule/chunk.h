/* A stretch of frames, and the messages at its two seams. */
#ifndef ELMARK_PIECE_H
#define ELMARK_PIECE_H

#include <math.h>
#include <stdbool.h>

#include "elmark.h"

typedef struct {
    double *entering, *leaving; /* N values each; unused at the end of a sequence */
    bool given;                 /* `entering` is to be used; otherwise it records the guess */
    int64_t margin;             /* frames beyond the piece, from which the guess is made */
} seam;

typedef struct {
    int64_t begin, end;
    /* Forward: the log of the predicted distribution, for frame `begin` and for frame `end`. */
    seam forward;
    /* Backward: the posterior for frame `end` and for frame `begin`. A trace puts its state in
     * the first value. */
    seam backward;
    double log_prob;
    double continued_log_prob; /* the part of it from a sequence that began in an earlier piece */
    int64_t span;              /* span_of, as of the latest grouping */
    bool stale;                /* its messages do not agree with its neighbours' */
    bool corrected;            /* it guessed wrong, so what it first gave is wrong */
} piece;

static inline int64_t lead_of(const piece *p) { return p->forward.given ? 0 : p->forward.margin; }

/* How many frames a walk over the piece takes. */
static inline int64_t span_of(const piece *p, bool backward) {
    return lead_of(p) + p->end - p->begin +
           (backward && !p->backward.given ? p->backward.margin : 0);
}

/* Whether a guess is as good as the true message. Neither pass ever widens the difference between
 * two messages, but where nothing is forgotten those of `n_seams` seams can add up. */
static inline bool messages_agree(const double *a, const double *b, int n, elmark_type precision,
                                  int64_t n_seams) {
    double absolute =
        precision == ELMARK_FLOAT64 ? fmax(fmin(1e-11, 3e-10 / (double)n_seams), 5e-14) : 1e-5;
    double relative = precision == ELMARK_FLOAT64 ? 4e-15 : 2e-6;
    for (int i = 0; i < n; i++)
        if (a[i] != b[i] &&
            !(fabs(a[i] - b[i]) <= absolute + relative * fmax(0, fmin(-a[i], -b[i]))))
            return false;
    return true;
}

#endif
