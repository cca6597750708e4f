#include "runtime/format.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "runtime/small.h"

/* A microcontroller's vsnprintf either lacks %lld and %g, or takes 25 kB and calls malloc. */
#if ELMARK_SMALL
typedef struct {
    char *next, *last;
} writer;

static void put(writer *to, const char *text, size_t most) {
    for (; most && *text && to->next < to->last; most--)
        *to->next++ = *text++;
}

enum { INTEGER_BYTES = 21, MOST_DIGITS = 12 }; /* scaling by tens spoils any more */

static char *spell(long long value, char *room) {
    char *text = room + INTEGER_BYTES - 1;
    *text = '\0';
    unsigned long long rest = value < 0 ? -(unsigned long long)value : (unsigned long long)value;
    do
        *--text = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0)
        *--text = '-';
    return text;
}

static void put_integer(writer *to, long long value) {
    char room[INTEGER_BYTES];
    put(to, spell(value, room), INTEGER_BYTES);
}

static void put_real(writer *to, double x, int n_digits) {
    put(to, "-", x < 0);
    if (!isfinite(x) || x == 0) {
        put(to, x == 0 ? "0" : isnan(x) ? "nan" : "inf", 3);
        return;
    }
    int exponent = 0;
    for (x = fabs(x); x >= 10; exponent++)
        x /= 10;
    for (; x < 1; exponent--)
        x *= 10;
    int kept = n_digits < MOST_DIGITS ? n_digits : MOST_DIGITS;
    for (int i = 1; i < kept; i++)
        x *= 10;
    char room[INTEGER_BYTES], *digits = spell((long long)(x + 0.5), room);
    int length = (int)strlen(digits);
    exponent += length - kept; /* if it was rounded up to a power of ten */
    while (digits[length - 1] == '0')
        length--;
    int is_plain = exponent >= -4 && exponent < n_digits, units = is_plain ? exponent : 0;
    for (int i = units < 0 ? units : 0; i < length || i <= units; i++) {
        put(to, ".", i == units + 1);
        put(to, i >= 0 && i < length ? digits + i : "0", 1);
    }
    if (!is_plain) {
        put(to, exponent < 0 ? "e-0" : "e+0", exponent > -10 && exponent < 10 ? 3 : 2);
        put_integer(to, exponent < 0 ? -exponent : exponent);
    }
}

void elmark_format_list(char *text, size_t bytes, const char *format, va_list arguments) {
    writer to = {text, text + bytes - 1};
    for (; *format; format++) {
        if (*format != '%' || *++format == '%') {
            put(&to, format, 1);
            continue;
        }
        int precision = -1, is_long = 0;
        if (*format == '.')
            for (precision = 0; *++format == '*' || (*format >= '0' && *format <= '9');)
                precision =
                    *format == '*' ? va_arg(arguments, int) : 10 * precision + *format - '0';
        for (; *format == 'l'; format++)
            is_long = 1;
        if (*format == 's')
            put(&to, va_arg(arguments, const char *), (size_t)precision);
        else if (*format == 'd')
            put_integer(&to, is_long ? va_arg(arguments, long long) : va_arg(arguments, int));
        else
            put_real(&to, va_arg(arguments, double), precision > 0 ? precision : 6);
    }
    *to.next = '\0';
}
#else
void elmark_format_list(char *text, size_t bytes, const char *format, va_list arguments) {
    vsnprintf(text, bytes, format, arguments);
}
#endif

void elmark_format(char *text, size_t bytes, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    elmark_format_list(text, bytes, format, arguments);
    va_end(arguments);
}
