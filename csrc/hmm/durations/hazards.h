#ifndef ELMARK_DURATIONS_HAZARDS_H
#define ELMARK_DURATIONS_HAZARDS_H

#include <stdint.h>

/* The expected numbers of one state's segments, by their age less 1. */
typedef struct {
    const double *ended, *censored;
    int64_t oldest;
} histogram;

/* The M-step of a table of `count` hazards. It never lowers the likelihood. Gives a bare status. */
int elmark_estimate_hazards(const histogram *seen, int count, const double *previous, double *out);

#endif
