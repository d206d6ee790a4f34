#include "cli/core/input.h"

#include <errno.h>
#include <unistd.h>
#include <utf8proc.h>

enum { INPUT_LIMIT = 64 << 20 };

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

an_code an_cli_read_input(an_buffer *out, an_error *error) {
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

an_code an_cli_read_input_string(an_buffer *out, an_error *error) {
    static const char mark[] = "\xEF\xBB\xBF";
    AN_TRY(an_cli_read_input(out, error));
    if (strlen(out->data) < out->length)
        return an_fail(error, ANNEAL_INVALID, "standard input has a zero byte at offset %zu; expected text",
                       strlen(out->data));
    if (strncmp(out->data, mark, strlen(mark)) == 0) {
        out->length -= strlen(mark);
        memmove(out->data, out->data + strlen(mark), out->length + 1);
    }
    return ANNEAL_OK;
}
