/* What crosses the boundary between two blocks of a sequence: the segments under way.
 *
 * A message is its size, and then a row for each state: the row's length and its values. The rows
 * of a forward message have at least FORWARD_HEADER values. Their readers must be safe with any. */
#ifndef ELMARK_DURATIONS_MESSAGES_H
#define ELMARK_DURATIONS_MESSAGES_H

#include <math.h>
#include <stdbool.h>

#include "runtime/memory.h"

enum { FORWARD_HEADER = 4 };

typedef struct {
    const double *values;
    int64_t count;
} message_row;

/* Returns the row at `*cursor`, and moves that past it. */
static inline message_row next_row(const double **cursor) {
    message_row row = {*cursor + 1, (int64_t)**cursor};
    *cursor = row.values + row.count;
    return row;
}

/* For elmark_release, or NULL. The rows begin at its second value. */
static inline double *new_message(int64_t n_states, int64_t n_values) {
    double *message = elmark_allocate((1 + n_states + n_values) * sizeof(double));
    if (message)
        *message = (double)(1 + n_states + n_values);
    return message;
}

/* The backward message of a path: it crosses the boundary in a segment of `state` that has `age`
 * frames before it. A drawn segment that ends there has the age 0, as its start is still open. */
typedef struct {
    int64_t state, age;
} crossing;

static inline int64_t age_in_message(double value) { return (int64_t)fmin(fmax(value, 0), 0x1p40); }

double *elmark_crossing_message(int64_t n_states, crossing where);
crossing elmark_read_crossing(int64_t n_states, const double *message);

bool elmark_is_message(const double *message, int64_t n_states, int64_t shortest_row);

#endif
