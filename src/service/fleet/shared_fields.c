#include "service/fleet/shared_fields.h"

enum { ALIGNMENT = _Alignof(int32_t) }; /* of each value, from the packet's start */

typedef struct {
    const char *name;
    enum { TEXT, TEXTS, ARRAY } kind; /* a text travels with its zero */
    size_t offset, count_offset, item_size;
} field;

#define AT(name) offsetof(anneal_request, name)

static const field FIELDS[] = {
    {"chat_json", TEXT, .offset = AT(chat_json)},
    {"prompt", TEXT, .offset = AT(prompt)},
    {"json_schema", TEXT, .offset = AT(json_schema)},
    {"cache_salt", TEXT, .offset = AT(cache_salt)},
    {"tokens", ARRAY, .offset = AT(tokens), .count_offset = AT(token_count), .item_size = sizeof(int32_t)},
    {"logit_bias", ARRAY, .offset = AT(logit_bias), .count_offset = AT(logit_bias_count),
     .item_size = sizeof(anneal_logit_bias)},
    {"stop", TEXTS, .offset = AT(stop), .count_offset = AT(stop_count)},
};

typedef struct {
    const void *items; /* NULL if the field is not set */
    size_t count;      /* 0 for a text */
} value;

static value value_of(const anneal_request *choice, const field *f) {
    value v = {0};
    memcpy(&v.items, (const char *)choice + f->offset, sizeof v.items);
    if (f->kind != TEXT) memcpy(&v.count, (const char *)choice + f->count_offset, sizeof v.count);
    return v;
}

static void set_value(anneal_request *choice, const field *f, value v) {
    memcpy((char *)choice + f->offset, &v.items, sizeof v.items);
    if (f->kind != TEXT) memcpy((char *)choice + f->count_offset, &v.count, sizeof v.count);
}

/* ---- Writing ---- */

/* An earlier choice with the same value, or else `index`. Arrays are also compared by content, since the choices of one
 * prompt may each have a copy of its tokens; those are neighbours. */
static size_t owner_of(const anneal_request *choices, size_t index, const field *f) {
    value own = value_of(&choices[index], f);
    for (size_t i = 0; i < index; i++) {
        value other = value_of(&choices[i], f);
        if (!other.items || other.count != own.count) continue;
        if (other.items == own.items) return i;
        if (f->kind == ARRAY && i + 1 == index && memcmp(other.items, own.items, own.count * f->item_size) == 0)
            return i;
    }
    return index;
}

/* Gives the number of its bytes, and adds them to `out` unless that is NULL. */
static size_t write_value(an_buffer *out, const field *f, value v) {
    size_t total = 0;
    for (size_t i = 0; i < (f->kind == TEXTS ? v.count : 1); i++) {
        const char *bytes = f->kind == TEXTS ? ((const char *const *)v.items)[i] : v.items;
        size_t length = f->kind == ARRAY ? v.count * f->item_size : strlen(bytes) + 1;
        if (out) an_buffer_add(out, bytes, length);
        total += length;
    }
    return total;
}

json_t *an_shared_fields_describe(const anneal_request *choices, size_t count) {
    json_t *all = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *choice = json_object();
        for (const field *f = FIELDS; f < FIELDS + AN_COUNT(FIELDS); f++) {
            value v = value_of(&choices[i], f);
            if (!v.items) continue;
            size_t owner = owner_of(choices, i, f);
            choice = an_json_put(choice, f->name,
                                 owner < i ? json_pack("{s:I}", "as", (json_int_t)owner)
                                           : json_integer((json_int_t)write_value(NULL, f, v)));
        }
        all = an_json_push(all, choice);
    }
    return all;
}

void an_shared_fields_add(an_buffer *out, size_t start, const anneal_request *choices, size_t count) {
    for (size_t i = 0; i < count; i++)
        for (const field *f = FIELDS; f < FIELDS + AN_COUNT(FIELDS); f++) {
            value v = value_of(&choices[i], f);
            if (!v.items || owner_of(choices, i, f) < i) continue;
            size_t length = out->length - start;
            an_buffer_add(out, (char[ALIGNMENT]){0}, an_round_up(length, ALIGNMENT) - length);
            (void)write_value(out, f, v);
        }
}

/* ---- Reading ---- */

static value split_texts(const char *bytes, size_t length, an_arena *arena) {
    size_t count = 0;
    for (size_t at = 0; at < length; at++)
        if (bytes[at] == '\0') count++;
    const char **texts = an_arena_alloc(arena, count * sizeof *texts);
    if (!texts) return (value){0};
    for (size_t i = 0; i < count; i++) {
        texts[i] = bytes;
        bytes += strlen(bytes) + 1;
    }
    return (value){texts, count};
}

/* Its items are NULL after a failure. */
static value take_value(an_packet *packet, const field *f, size_t length, an_arena *arena) {
    size_t padding = -(uintptr_t)packet->rest % ALIGNMENT;
    if (padding > packet->left || length > packet->left - padding) return (value){0};
    const char *bytes = packet->rest + padding;
    packet->rest = bytes + length;
    packet->left -= padding + length;
    if (f->kind == ARRAY) return (value){length % f->item_size ? NULL : bytes, length / f->item_size};
    bool is_terminated = length ? bytes[length - 1] == '\0' : f->kind == TEXTS;
    if (!is_terminated) return (value){0};
    return f->kind == TEXT ? (value){bytes, 0} : split_texts(bytes, length, arena);
}

bool an_shared_fields_take(an_packet *packet, const json_t *description, an_arena *arena, anneal_request *choices,
                           size_t count) {
    for (size_t i = 0; i < count; i++)
        for (const field *f = FIELDS; f < FIELDS + AN_COUNT(FIELDS); f++) {
            const json_t *given = json_object_get(json_array_get(description, i), f->name);
            if (!given) continue;
            size_t owner = (size_t)json_integer_value(json_object_get(given, "as"));
            value v = {0};
            if (json_is_integer(given))
                v = take_value(packet, f, (size_t)json_integer_value(given), arena);
            else if (owner < i)
                v = value_of(&choices[owner], f);
            if (!v.items) return false;
            set_value(&choices[i], f, v);
        }
    return true;
}
