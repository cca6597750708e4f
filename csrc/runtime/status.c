#include "runtime/status.h"

#include <stdarg.h>
#include <string.h>

#include "runtime/memory.h"
#include "runtime/platform.h"

enum { MESSAGE_BYTES = 320, NAME_BYTES = 32 };
static const char ROW_MARK[] = "{row}";

static THREAD_LOCAL struct {
    char message[MESSAGE_BYTES], template[MESSAGE_BYTES], array[NAME_BYTES];
    int64_t row, column; /* only if `array` is not empty */
} last_error;

#define TEXT(number) #number
#define DOTTED(major, minor, patch) TEXT(major) "." TEXT(minor) "." TEXT(patch)

const char *elmark_version(void) {
    return DOTTED(ELMARK_VERSION_MAJOR, ELMARK_VERSION_MINOR, ELMARK_VERSION_PATCH);
}

const char *elmark_last_error(void) { return last_error.message; }

const char *elmark_last_error_template(void) {
    return *last_error.array ? last_error.template : last_error.message;
}

int64_t elmark_last_error_row(const char **array) {
    if (array)
        *array = last_error.array;
    return *last_error.array ? last_error.row : -1;
}

int64_t elmark_last_error_column(void) { return *last_error.array ? last_error.column : -1; }

void elmark_note_error_column(int64_t column) { last_error.column = column; }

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
    elmark_format_list(last_error.message, MESSAGE_BYTES, format, arguments);
    va_end(arguments);
    *last_error.array = '\0';
    return status;
}

int elmark_fail_at_row(int status, const char *array, int64_t row, const char *format, ...) {
    char *template = last_error.template;
    va_list arguments;
    va_start(arguments, format);
    elmark_format_list(template, MESSAGE_BYTES, format, arguments);
    va_end(arguments);
    const char *mark = strstr(template, ROW_MARK);
    if (!mark)
        return elmark_fail(status, "%s", template);
    elmark_fail(status, "%.*s%lld%s", (int)(mark - template), template, (long long)row,
                mark + strlen(ROW_MARK));
    elmark_format(last_error.array, NAME_BYTES, "%s", array);
    last_error.row = row;
    last_error.column = -1;
    return status;
}

int elmark_report(int status) {
    double refused = elmark_refused_bytes();
    if (status == ELMARK_NO_MEMORY && elmark_has_workspace())
        return elmark_fail(status, "out of memory, or the workspace is too small for this call");
    if (status == ELMARK_NO_MEMORY)
        return elmark_fail(status, "out of memory: the call needs a block of %.3g %s",
                           refused * (refused < 1e6 ? 1e-3 : 1e-9), refused < 1e6 ? "kB" : "GB");
    return status == ELMARK_OK ? status : elmark_fail(status, "%s", elmark_status_message(status));
}
