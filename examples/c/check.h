#ifndef CHECK_H
#define CHECK_H

#include <stdio.h>
#include <stdlib.h>

#include <elmark.h>

/* Returns the result of a call, or ends the program with the library's account of the failure. */
static inline int64_t check(int64_t result) {
    if (result < 0) {
        fprintf(stderr, "%s: %s\n", elmark_status_message((int)result), elmark_last_error());
        exit(EXIT_FAILURE);
    }
    return result;
}

#endif
