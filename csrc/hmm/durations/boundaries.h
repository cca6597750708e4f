/* The messages of the sums over segmentations. A state's row has a value for each frame from the
 * start of its oldest segment up to the boundary. */
#ifndef ELMARK_DURATIONS_BOUNDARIES_H
#define ELMARK_DURATIONS_BOUNDARIES_H

#include "hmm/durations/recursion.h"

/* Forward: the last cell's `ending`, the window's prefix, and its weights. All are pairs. */

INLINE int64_t frames_under_way(const window *w, int64_t end) {
    return is_empty(w->starts) ? 0 : end - w->starts.oldest;
}

static double *forward_message(const void *self) {
    const recursion *r = self;
    int64_t end = r->block.end, n_values = 0;
    for (int64_t j = 0; j < r->n; j++)
        n_values += FORWARD_HEADER + 2 * frames_under_way(r->windows + j, end);
    double *message = new_message(r->n, n_values);
    for (int64_t j = 0, at = 1; message && j < r->n; j++) {
        const window *w = r->windows + j;
        int64_t count = frames_under_way(w, end);
        extended header[] = {cells_at(r, end - 1)[j].ending, w->prefix};
        message[at++] = (double)(FORWARD_HEADER + 2 * count);
        memcpy(message + at, header, sizeof header);
        at += FORWARD_HEADER;
        for (int64_t s = end - count; s < end; s++) {
            message[at++] = w->mantissas[s - w->first];
            message[at++] = w->exponents[s - w->first];
        }
    }
    return message;
}

static int enter_block(recursion *r) {
    int64_t begin = r->block.begin;
    const double *cursor = r->block.entering ? r->block.entering + 1 : NULL;
    for (int64_t j = 0; j < r->n; j++) {
        window *w = r->windows + j;
        message_row row = cursor ? next_row(&cursor) : (message_row){NULL, FORWARD_HEADER};
        int64_t count = (row.count - FORWARD_HEADER) / 2;
        TRY(restart_window(w, begin - count, begin, r->room));
        w->table.oldest = r->block.runs_once ? w->table.oldest : 0;
        if (!row.values)
            continue;
        cells_at(r, begin - 1)[j].ending = (extended){row.values[0], row.values[1]};
        w->prefix = (extended){row.values[2], row.values[3]};
        for (int64_t k = 0; k < count; k++) {
            w->mantissas[k] = row.values[FORWARD_HEADER + 2 * k];
            w->exponents[k] = row.values[FORWARD_HEADER + 2 * k + 1];
            w->starts.end = w->mantissas[k] > 0 ? w->first + k + 1 : w->starts.end;
        }
    }
    return ELMARK_OK;
}

/* Backward: the posterior of ending just before the boundary, and the window's `begins`. */

static double *backward_message(const recursion *r) {
    int64_t begin = r->block.begin, n_values = 0;
    for (int64_t j = 0; j < r->n; j++)
        n_values += 1 + begin - r->windows[j].first;
    double *message = new_message(r->n, n_values);
    for (int64_t j = 0, at = 1; message && j < r->n; j++) {
        int64_t count = begin - r->windows[j].first;
        message[at++] = (double)(1 + count);
        message[at++] = r->ends[j];
        memcpy(message + at, r->windows[j].begins, count * sizeof(double));
        at += count;
    }
    return message;
}

static void read_backward_message(recursion *r, const double *message) {
    const double *cursor = message + 1;
    for (int64_t j = 0; j < r->n; j++) {
        message_row row = next_row(&cursor);
        window *w = r->windows + j;
        int64_t held = r->block.end - w->first;
        r->ends[j] = row.count ? *row.values : 0;
        for (int64_t age = 1; age < row.count && age <= held; age++)
            w->begins[held - age] = row.values[row.count - age];
    }
}

#endif
