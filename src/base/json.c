/* json.c: jansson 2.14 ignores a failure to grow its token buffer. It drops the character and carries on, and if that
 * was a closing quote it overruns the buffer. So the text is fed to it as ["000...0",TEXT]: the first string makes the
 * buffer large enough for every later token, and grows it only at harmless places. */
#include "base/json.h"

#include <errno.h>
#include <string.h>

#include "base/memory.h"

typedef struct {
    const char *text;
    size_t length, opening, at; /* `opening` is the length of ["000...0", */
    bool out_of_memory;
} feed;

/* A byte at a time, so that a failure is seen before the next number that jansson reads clears errno. */
static size_t next_byte(void *to, size_t room, void *user) {
    feed *input = user;
    size_t at = input->at++, end = input->opening + input->length;
    if (errno == ENOMEM) input->out_of_memory = true;
    if (input->out_of_memory || room == 0 || at >= end + (input->opening > 0)) return 0;
    char *byte = to;
    if (at >= input->opening)
        *byte = at == end ? ']' : input->text[at - input->opening];
    else if (at == 0 || at == input->opening - 1)
        *byte = at == 0 ? '[' : ',';
    else
        *byte = at == 1 || at == input->opening - 2 ? '"' : '0';
    return 1;
}

/* At least the length of the longest string, number or word. */
static size_t longest_token(const char *text, size_t length) {
    size_t longest = 0, start = 0;
    bool in_string = false;
    for (size_t at = 0; at < length; at++) {
        if (text[at] == '\\')
            at++;
        else if (text[at] == '"')
            in_string = !in_string;
        else if (text[at] == ',' && !in_string)
            start = at;
        longest = an_max(longest, at + 1 - start);
    }
    return longest;
}

static an_code parse(feed input, size_t flags, json_t **out, json_error_t *fault) {
    errno = 0;
    *out = json_load_callback(next_byte, &input, flags, fault);
    /* A failure can also look like bad syntax, or come with no message. */
    if (!input.out_of_memory && (*out || (errno != ENOMEM && fault->text[0]))) return *out ? ANNEAL_OK : ANNEAL_INVALID;
    json_decref(*out);
    *out = NULL;
    return ANNEAL_NO_MEMORY;
}

an_code an_json_parse(const char *text, size_t length, size_t flags, json_t **out, json_error_t *fault) {
    *out = NULL;
    size_t size = 16; /* the buffer's sizes are powers of two */
    for (size_t longest = longest_token(text, length); size < longest;) size *= 2;
    json_t *pair;
    if (parse((feed){text, length, size + 8, 0, false}, flags, &pair, fault) == ANNEAL_NO_MEMORY)
        return ANNEAL_NO_MEMORY;
    json_t *value = json_array_size(pair) == 2 ? json_array_get(pair, 1) : NULL;
    if (flags & JSON_DECODE_ANY || json_is_object(value) || json_is_array(value)) *out = json_incref(value);
    json_decref(pair);
    /* Bad text is read again alone, for a message with its own lines and columns. */
    return *out ? ANNEAL_OK : parse((feed){text, length, 0, 0, false}, flags, out, fault);
}
