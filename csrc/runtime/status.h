#ifndef ELMARK_STATUS_H
#define ELMARK_STATUS_H

#include "elmark_internal.h"
#include "runtime/format.h"

/* Sets the calling thread's elmark_last_error() and returns `status`. A pool task only returns a
 * status: the thread that made the public call writes the message. */
int elmark_fail(int status, const char *format, ...) LIKE_PRINTF(2, 3) __attribute__((cold));

/* The same for an error in one row of the data named `array`, which elmark_last_error_row() then
 * gives. The format has "{row}" where the number goes. */
int elmark_fail_at_row(int status, const char *array, int64_t row, const char *format, ...)
    LIKE_PRINTF(4, 5) __attribute__((cold));

/* After elmark_fail_at_row: sets what elmark_last_error_column() gives. */
void elmark_note_error_column(int64_t column);

/* Returns `status`. If it is an error, its general description becomes the message. */
int elmark_report(int status);

/* Returns from the enclosing function if `call` gives an error. */
#define TRY(call)                 \
    do {                          \
        int status_ = (call);     \
        if (status_ != ELMARK_OK) \
            return status_;       \
    } while (0)

/* Returns ELMARK_INVALID, with a formatted message, unless `condition` holds. */
#define REQUIRE(condition, ...)                              \
    do {                                                     \
        if (!(condition))                                    \
            return elmark_fail(ELMARK_INVALID, __VA_ARGS__); \
    } while (0)

/* REQUIRE for one row of data; see elmark_fail_at_row. */
#define REQUIRE_AT_ROW(condition, array, row, ...)                              \
    do {                                                                        \
        if (!(condition))                                                       \
            return elmark_fail_at_row(ELMARK_INVALID, array, row, __VA_ARGS__); \
    } while (0)

#endif
