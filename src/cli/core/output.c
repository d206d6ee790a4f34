#include "cli/core/output.h"

#include <stdarg.h>
#include <string.h>
#include <unistd.h>

enum { FLOAT_DIGITS = 9 }; /* enough to read a float back exactly */

static void write_escaped(FILE *to, const char *text, size_t length) {
    size_t start = 0;
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)text[i];
        if (byte >= ' ' || byte == '\n' || byte == '\t') continue;
        (void)fwrite(text + start, 1, i - start, to);
        (void)fprintf(to, "^%c", '@' + byte);
        start = i + 1;
    }
    (void)fwrite(text + start, 1, length - start, to);
}

void an_cli_write(FILE *to, const char *text, size_t length) {
    if (isatty(fileno(to)))
        write_escaped(to, text, length);
    else
        (void)fwrite(text, 1, length, to);
    (void)fflush(to);
}

void an_cli_say(const char *format, ...) {
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    (void)fputs("anneal: ", stderr);
    an_cli_write(stderr, message, strlen(message));
    (void)fputc('\n', stderr);
}

an_code an_cli_print_json(json_t *value, an_error *error) {
    char *text = value ? json_dumps(value, JSON_REAL_PRECISION(FLOAT_DIGITS)) : NULL;
    json_decref(value);
    if (!text) return an_fail(error, ANNEAL_NO_MEMORY, "cannot write JSON: out of memory, or a path is not UTF-8");
    puts(text);
    (void)fflush(stdout);
    free(text);
    return ANNEAL_OK;
}

an_cli_size an_cli_format_size(uint64_t bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
    double value = (double)bytes;
    size_t unit = 0;
    while (value >= 1000 && unit + 1 < AN_COUNT(units)) {
        value /= 1000;
        unit++;
    }
    an_cli_size size;
    (void)snprintf(size.text, sizeof size.text, "%.*f %s", unit ? 1 : 0, value, units[unit]);
    return size;
}
