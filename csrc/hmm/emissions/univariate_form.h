/* The sizes, the parameters and the support of a univariate family. */
#ifndef ELMARK_UNIVARIATE_FORM_H
#define ELMARK_UNIVARIATE_FORM_H

#include <stdbool.h>

enum { MOST_PARAMETERS = 3, MOST_SUMS = 4 };

typedef enum { FINITE, POSITIVE, NOT_NEGATIVE, PROBABILITY } parameter_range;

typedef struct univariate_form {
    int n_parameters, n_sums;
    struct {
        const char *name;
        parameter_range range;
    } parameters[MOST_PARAMETERS];
    double lowest, highest; /* of the support, both included */
    bool whole;             /* whether it has whole numbers alone */
    const char *reason;     /* why another value is refused */
} univariate_form;

#endif
