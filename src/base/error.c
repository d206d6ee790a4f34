#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

/* A message may quote a file's bytes, or be cut inside a character, and JSON and Swift take only valid UTF-8. */
static void replace_bad_utf8(char *text) {
    utf8proc_ssize_t left = (utf8proc_ssize_t)strlen(text);
    while (left > 0) {
        utf8proc_int32_t point;
        utf8proc_ssize_t used = utf8proc_iterate((const utf8proc_uint8_t *)text, left, &point);
        if (used < 0) {
            *text = '?';
            used = 1;
        }
        text += used;
        left -= used;
    }
}

void an_error_set(an_error *error, an_code code, const char *format, ...) {
    if (!error) return;
    char text[sizeof error->message]; /* an argument may be the old message */
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    replace_bad_utf8(text);
    error->code = code;
    memcpy(error->message, text, strlen(text) + 1);
}

void an_error_prefix(an_error *error, const char *format, ...) {
    if (!error) return;
    char context[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    an_error_set(error, error->code, "%s: %s", context, error->message);
}

void an_error_set_errno(an_error *error, int number, const char *context) {
    char reason[128];
    if (strerror_r(number, reason, sizeof reason) != 0) (void)snprintf(reason, sizeof reason, "error %d", number);
    an_code code = ANNEAL_IO;
    if (number == ENOENT || number == ENOTDIR) code = ANNEAL_NOT_FOUND;
    if (number == ENOMEM) code = ANNEAL_NO_MEMORY;
    an_error_set(error, code, "%s: %s", context, reason);
}
