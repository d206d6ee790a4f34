#include "cli/console.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>
#include <utf8proc.h>

#include "cli/commands.h"

enum { INPUT_LIMIT = 64 << 20, FLOAT_DIGITS = 9 /* enough to read a float back exactly */ };

/* ---- Writing ---- */

void an_write_text(FILE *to, const char *text, size_t length) {
    bool terminal = isatty(fileno(to));
    size_t start = 0;
    for (size_t i = 0; terminal && i < length; i++) {
        unsigned char byte = (unsigned char)text[i];
        if (byte >= ' ' || byte == '\n' || byte == '\t') continue;
        (void)fwrite(text + start, 1, i - start, to);
        (void)fprintf(to, "^%c", '@' + byte);
        start = i + 1;
    }
    (void)fwrite(text + start, 1, length - start, to);
    (void)fflush(to);
}

void an_say(const char *format, ...) {
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    (void)fputs("anneal: ", stderr);
    an_write_text(stderr, message, strlen(message));
    (void)fputc('\n', stderr);
}

int an_exit_status(an_code code, const an_error *error) {
    if (code == ANNEAL_OK) return AN_EXIT_OK;
    an_say("%s", error->message);
    return AN_EXIT_FAILURE;
}

an_code an_print_json(json_t *value, an_error *error) {
    char *text = value ? json_dumps(value, JSON_REAL_PRECISION(FLOAT_DIGITS)) : NULL;
    json_decref(value);
    if (!text) return an_fail(error, ANNEAL_NO_MEMORY, "cannot write JSON: out of memory, or a path is not UTF-8");
    puts(text);
    (void)fflush(stdout);
    free(text);
    return ANNEAL_OK;
}

json_t *an_json_ids(const int32_t *ids, size_t count) {
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++) array = an_json_push(array, json_integer(ids[i]));
    return array;
}

an_size_text an_format_size(uint64_t bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1000 && unit + 1 < AN_COUNT(units); unit++) value /= 1000;
    an_size_text size;
    (void)snprintf(size.text, sizeof size.text, "%.*f %s", unit ? 1 : 0, value, units[unit]);
    return size;
}

/* ---- Reading ---- */

static an_code check_utf8(const an_buffer *text, an_error *error) {
    const utf8proc_uint8_t *bytes = (const utf8proc_uint8_t *)text->data;
    for (size_t at = 0; at < text->length;) {
        utf8proc_int32_t point;
        utf8proc_ssize_t used = utf8proc_iterate(bytes + at, (utf8proc_ssize_t)(text->length - at), &point);
        if (used < 0)
            return an_fail(error, ANNEAL_INVALID,
                           "standard input is not UTF-8: byte 0x%02X at offset %zu; iconv can convert it", bytes[at],
                           at);
        at += (size_t)used;
    }
    return ANNEAL_OK;
}

an_code an_read_input(an_buffer *out, an_error *error) {
    *out = (an_buffer){0};
    for (;;) {
        char block[1 << 16];
        ssize_t got = read(STDIN_FILENO, block, sizeof block);
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) return an_fail_errno(error, errno, "standard input");
        an_buffer_add(out, block, (size_t)got);
        if (out->failed || !out->data) return an_no_memory(error);
        if (out->length > INPUT_LIMIT)
            return an_fail(error, ANNEAL_LIMIT, "standard input is longer than the limit of %d MiB", INPUT_LIMIT >> 20);
        if (got == 0) return check_utf8(out, error);
    }
}

an_code an_read_input_string(an_buffer *out, an_error *error) {
    static const char mark[] = "\xEF\xBB\xBF";
    AN_TRY(an_read_input(out, error));
    if (strlen(out->data) < out->length)
        return an_fail(error, ANNEAL_INVALID, "standard input has a zero byte at offset %zu; expected text",
                       strlen(out->data));
    if (strncmp(out->data, mark, strlen(mark)) == 0) {
        out->length -= strlen(mark);
        memmove(out->data, out->data + strlen(mark), out->length + 1);
    }
    return ANNEAL_OK;
}
