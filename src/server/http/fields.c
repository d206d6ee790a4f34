#include "server/http/fields.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/assert.h"
#include "server/http/json_body.h"

typedef struct {
    char text[32];
} word;

static bool next_word(const char **words, word *out) {
    size_t length = strcspn(*words, " ");
    AN_ASSERT(length < sizeof out->text);
    (void)snprintf(out->text, sizeof out->text, "%.*s", (int)length, *words);
    *words += length;
    if (**words == ' ') (*words)++;
    return length > 0;
}

an_code an_fields_expect(an_exchange *x, const json_t *object, const char *required, const char *optional) {
    if (!json_is_object(object)) return an_refuse(&x->call, AN_MALFORMED, "expected an object");
    const char *name;
    const json_t *value;
    json_object_foreach((json_t *)object, name, value) {
        if (an_is_among(name, required) || an_is_among(name, optional)) continue;
        if (!*required && !*optional) return an_malformed(&x->call, name, "expected no fields");
        return an_malformed(&x->call, name, "there is no such field; expected any of: %s%s%s", required,
                            *required && *optional ? " " : "", optional);
    }
    for (word w; next_word(&required, &w);)
        if (!an_json_given(object, w.text)) return an_malformed(&x->call, w.text, "it is missing");
    return ANNEAL_OK;
}

an_code an_fields_expect_one(an_exchange *x, const json_t *object, const char *names) {
    size_t count = 0;
    const char *rest = names;
    for (word w; next_word(&rest, &w);)
        if (an_json_given(object, w.text)) count++;
    return count == 1 ? ANNEAL_OK : an_refuse(&x->call, AN_MALFORMED, "expected exactly one of: %s", names);
}

an_code an_fields_as_text(an_exchange *x, const json_t *value, const char **out) {
    if (!json_is_string(value)) return an_refuse(&x->call, AN_MALFORMED, "expected a string");
    *out = an_http_json_string(x, value).bytes;
    return ANNEAL_OK;
}

an_code an_fields_as_whole(an_exchange *x, const json_t *value, int64_t low, int64_t high, int64_t *out) {
    double number = json_number_value(value);
    bool is_whole = json_is_integer(value) || (json_is_real(value) && number == floor(number) && fabs(number) < 0x1p63);
    int64_t whole = json_is_real(value) && is_whole ? (int64_t)number : json_integer_value(value);
    if (!is_whole || whole < low || whole > high)
        return an_refuse(&x->call, AN_MALFORMED, "expected a whole number from %" PRId64 " to %" PRId64, low, high);
    *out = whole;
    return ANNEAL_OK;
}

an_code an_fields_text(an_exchange *x, const json_t *object, const char *name, const char **out) {
    const json_t *value = an_json_given(object, name);
    return value ? an_in_field(&x->call, an_fields_as_text(x, value, out), name) : ANNEAL_OK;
}

an_code an_fields_whole(an_exchange *x, const json_t *object, const char *name, int64_t low, int64_t high,
                        int64_t *out) {
    const json_t *value = an_json_given(object, name);
    return value ? an_in_field(&x->call, an_fields_as_whole(x, value, low, high, out), name) : ANNEAL_OK;
}

an_code an_fields_number(an_exchange *x, const json_t *object, const char *name, double low, double *out) {
    const json_t *value = an_json_given(object, name);
    if (!value) return ANNEAL_OK;
    *out = json_number_value(value);
    if (json_is_number(value) && *out >= low) return ANNEAL_OK;
    return an_malformed(&x->call, name, "expected a number from %g up", low);
}

an_code an_fields_flag(an_exchange *x, const json_t *object, const char *name, bool *out) {
    const json_t *value = an_json_given(object, name);
    if (!value) return ANNEAL_OK;
    *out = json_is_true(value);
    return json_is_boolean(value) ? ANNEAL_OK : an_malformed(&x->call, name, "expected true or false");
}

an_code an_fields_each(an_exchange *x, const json_t *object, const char *name, an_fields_item_reader *read,
                       void *user) {
    const json_t *list = an_json_given(object, name);
    if (list && !json_is_array(list)) return an_malformed(&x->call, name, "expected an array");
    for (size_t i = 0; i < json_array_size(list); i++)
        AN_TRY(an_in_item(&x->call, read(x, json_array_get(list, i), i, user), name, i));
    return ANNEAL_OK;
}

static an_code read_text(an_exchange *x, const json_t *item, size_t index, void *texts) {
    return an_fields_as_text(x, item, (const char **)texts + index);
}

an_code an_fields_texts(an_exchange *x, const json_t *object, const char *name, const char ***out, size_t *count) {
    if (!an_json_given(object, name)) return ANNEAL_OK;
    *count = json_array_size(an_json_given(object, name));
    *out = an_arena_alloc(&x->arena, *count * sizeof **out);
    return *out ? an_fields_each(x, object, name, read_text, *out) : an_exchange_no_memory(x);
}
