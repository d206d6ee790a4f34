/* json.c: jansson 2.14 ignores a failure to grow its token buffer. It drops the character and carries on, and if that
 * was a closing quote it overruns the buffer. So the text is fed to it as ["000...0",TEXT]: the first string makes the
 * buffer large enough for every later token, and grows it only at harmless places. */
#include "base/json.h"

#include <errno.h>
#include <string.h>

#include "base/memory.h"

typedef struct {
    const char *text;
    size_t length, opening, at; /* `opening` is the length of ["000...0", or 0 for the text alone */
    bool out_of_memory;
} feed;

/* A byte at a time, so that a failure is seen before the next number that jansson reads clears errno. */
static size_t next_byte(void *to, size_t room, void *user) {
    feed *input = user;
    size_t at = input->at, end = input->opening + input->length;
    input->at++;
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

an_json_extent an_json_measure(const char *text, size_t length) {
    an_json_extent extent = {0};
    size_t start = 0;
    bool in_string = false;
    for (size_t at = 0; at < length; at++) {
        if (text[at] == '\\') {
            at++;
        } else if (text[at] == '"') {
            in_string = !in_string;
        } else if (!in_string && text[at] == ',') {
            start = at;
            extent.commas++;
        } else if (!in_string && (text[at] == '[' || text[at] == '{')) {
            extent.containers++;
        }
        extent.longest_token = an_max(extent.longest_token, at + 1 - start);
    }
    return extent;
}

static an_code parse(feed input, size_t flags, json_t **out, json_error_t *fault) {
    errno = 0;
    *out = json_load_callback(next_byte, &input, flags, fault);
    /* A lack of memory can also look like bad syntax, or come with no message. */
    bool out_of_memory = input.out_of_memory || (!*out && (errno == ENOMEM || !fault->text[0]));
    if (!out_of_memory) return *out ? ANNEAL_OK : ANNEAL_INVALID;
    json_decref(*out);
    *out = NULL;
    return ANNEAL_NO_MEMORY;
}

an_code an_json_parse(const char *text, size_t length, size_t flags, json_t **out, json_error_t *fault) {
    *out = NULL;
    size_t size = 16; /* the buffer's sizes are powers of two */
    size_t longest = an_json_measure(text, length).longest_token;
    while (size < longest) size *= 2;
    json_t *pair;
    if (parse((feed){.text = text, .length = length, .opening = size + 8}, flags, &pair, fault) == ANNEAL_NO_MEMORY)
        return ANNEAL_NO_MEMORY;
    json_t *value = json_array_size(pair) == 2 ? json_array_get(pair, 1) : NULL;
    if (flags & JSON_DECODE_ANY || json_is_object(value) || json_is_array(value)) *out = json_incref(value);
    json_decref(pair);
    /* Bad text is read again alone, for a message with its own lines and columns. */
    return *out ? ANNEAL_OK : parse((feed){.text = text, .length = length}, flags, out, fault);
}

an_code an_json_parse_loosely(const char *text, size_t length, size_t flags, json_t **out, json_error_t *fault) {
    if (length >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0) {
        text += 3;
        length -= 3;
    }
    an_code code = an_json_parse(text, length, flags, out, fault);
    if (code != ANNEAL_INVALID || json_error_code(fault) != json_error_numeric_overflow) return code;
    return an_json_parse(text, length, flags | JSON_DECODE_INT_AS_REAL, out, fault);
}

json_t *an_json_push(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0) return array;
    json_decref(array);
    return NULL;
}

json_t *an_json_put(json_t *object, const char *key, json_t *value) {
    if (json_object_set_new(object, key, value) == 0) return object;
    json_decref(object);
    return NULL;
}

json_t *an_json_sizes(const int64_t *sizes, int count) {
    json_t *list = json_array();
    for (int i = 0; i < count; i++) list = an_json_push(list, sizes[i] < 0 ? json_null() : json_integer(sizes[i]));
    return list;
}

static int add_text(const char *text, size_t length, void *out) {
    an_buffer_add(out, text, length);
    return 0;
}

void an_json_write(an_buffer *out, json_t *value) {
    if (json_dump_callback(value, add_text, out, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)) != 0)
        out->failed = true;
    json_decref(value);
}
