#include "hmm/durations/messages.h"

double *elmark_crossing_message(int64_t n_states, crossing where) {
    double *message = new_message(n_states, 1);
    for (int64_t j = 0, at = 1; message && j < n_states; j++) {
        message[at++] = j == where.state;
        if (j == where.state)
            message[at++] = (double)where.age;
    }
    return message;
}

crossing elmark_read_crossing(int64_t n_states, const double *message) {
    const double *cursor = message + 1;
    for (int64_t j = 0; j < n_states; j++) {
        message_row row = next_row(&cursor);
        if (row.count)
            return (crossing){j, age_in_message(*row.values)};
    }
    return (crossing){0};
}

bool elmark_is_message(const double *message, int64_t n_states, int64_t shortest_row) {
    double size = *message, at = 1;
    if (!(size < 0x1p50))
        return false;
    for (int64_t j = 0; j < n_states; j++) {
        double count = at < size ? message[(int64_t)at] : -1;
        if (!(count >= (double)shortest_row && count == floor(count)))
            return false;
        at += 1 + count;
    }
    return at == size;
}
