/* The text of error messages. */
#ifndef ELMARK_FORMAT_H
#define ELMARK_FORMAT_H

#include <stdarg.h>
#include <stddef.h>

#ifdef __MINGW32__ /* where "printf" means that of MSVCRT */
#define LIKE_PRINTF(text, first) __attribute__((format(gnu_printf, text, first)))
#else
#define LIKE_PRINTF(text, first) __attribute__((format(printf, text, first)))
#endif

/* snprintf and vsnprintf for %s, %d, %lld and %g, each with a precision where C has one. */
void elmark_format(char *text, size_t bytes, const char *format, ...) LIKE_PRINTF(3, 4);
void elmark_format_list(char *text, size_t bytes, const char *format, va_list arguments);

#endif
