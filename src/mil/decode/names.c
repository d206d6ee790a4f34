#include "mil/decode/names.h"

#include <stdlib.h>
#include <string.h>

#include "base/assert.h"
#include "base/utf8.h"

an_code an_decode_alloc(an_mil_decoder *decoder, size_t count, size_t size, void *out) {
    AN_ASSERT(size > 0);
    void *items = count <= SIZE_MAX / size ? an_arena_alloc(&decoder->program->arena, count * size) : NULL;
    memcpy(out, &items, sizeof items);
    return items ? ANNEAL_OK : an_no_memory(decoder->error);
}

an_code an_decode_text(an_mil_decoder *decoder, an_proto text, const char **out) {
    size_t length = an_proto_length(text);
    const char *copy = an_arena_copy(&decoder->program->arena, text.at, length);
    if (!copy) return an_no_memory(decoder->error);
    if (strlen(copy) != length || !an_is_utf8(copy, length))
        return an_fail(decoder->error, ANNEAL_INVALID, "a string holds a zero byte or is not UTF-8");
    *out = copy;
    return ANNEAL_OK;
}

static bool starts_name(char c) { return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

an_code an_decode_name(an_mil_decoder *decoder, an_proto text, const char **out) {
    const char *name;
    AN_TRY(an_decode_text(decoder, text, &name));
    if (!*name) return an_fail(decoder->error, ANNEAL_INVALID, "a name is missing");
    for (const char *at = name; *at; at++)
        if (!starts_name(*at) && (at == name || *at < '0' || *at > '9'))
            return an_fail(decoder->error, ANNEAL_INVALID,
                           "the name that begins \"%.*s\" has the byte 0x%02X next; a name is letters, digits and "
                           "underscores, with no digit first",
                           (int)an_min((size_t)(at - name), 80), name, (unsigned char)*at);
    *out = name;
    return ANNEAL_OK;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const an_decode_entry *)a)->name, ((const an_decode_entry *)b)->name);
}

an_code an_decode_map(an_mil_decoder *decoder, an_proto message, uint32_t number, an_decode_entry **out,
                      size_t *count) {
    an_decode_entry *entries;
    AN_TRY(an_decode_alloc(decoder, an_proto_count(message, number), sizeof *entries, &entries));
    size_t found = 0;
    for (an_proto entry; an_proto_each(&message, number, &entry); found++) {
        AN_TRY(an_decode_name(decoder, an_proto_get(entry, AN_MAP_KEY), &entries[found].name));
        entries[found].value = an_proto_get(entry, AN_MAP_VALUE);
    }
    qsort(entries, found, sizeof *entries, by_name);
    for (size_t i = 1; i < found; i++)
        if (by_name(&entries[i - 1], &entries[i]) == 0)
            return an_fail(decoder->error, ANNEAL_INVALID, "%.80s is given twice", entries[i].name);
    *out = entries;
    *count = found;
    return ANNEAL_OK;
}

an_proto an_decode_lookup(an_proto message, uint32_t number, const char *key) {
    an_proto value = {.fault = message.fault};
    for (an_proto entry; an_proto_each(&message, number, &entry);)
        if (an_proto_is(an_proto_get(entry, AN_MAP_KEY), key)) value = an_proto_get(entry, AN_MAP_VALUE);
    return value;
}
