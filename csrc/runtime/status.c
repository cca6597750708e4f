#include "runtime/status.h"

#include <stdarg.h>
#include <stdio.h>

#include "runtime/memory.h"

static _Thread_local char last_error[320];

#define TEXT(number) #number
#define DOTTED(major, minor, patch) TEXT(major) "." TEXT(minor) "." TEXT(patch)

const char *elmark_version(void) {
    return DOTTED(ELMARK_VERSION_MAJOR, ELMARK_VERSION_MINOR, ELMARK_VERSION_PATCH);
}

const char *elmark_last_error(void) { return last_error; }

const char *elmark_status_message(int status) {
    switch (status) {
    case ELMARK_OK:
        return "success";
    case ELMARK_INVALID:
        return "invalid argument";
    case ELMARK_IMPOSSIBLE:
        return "the data have probability zero under the model";
    case ELMARK_NO_MEMORY:
        return "out of memory";
    case ELMARK_CANCELLED:
        return "interrupted";
    default:
        return "unknown status";
    }
}

int elmark_fail(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_error, sizeof last_error, format, arguments);
    va_end(arguments);
    return status;
}

int elmark_report(int status) {
    if (status == ELMARK_NO_MEMORY && elmark_has_workspace())
        return elmark_fail(status, "out of memory, or the workspace is too small for this call");
    if (status == ELMARK_NO_MEMORY)
        return elmark_fail(status, "out of memory: the call needs a block of %.3g GB",
                           1e-9 * (double)elmark_refused_bytes());
    return status == ELMARK_OK ? status : elmark_fail(status, "%s", elmark_status_message(status));
}
