/* logprobs.c: a token is a record for itself and one for each alternative, each followed by its spelling. */
#include "server/chat/logprobs.h"

#include <utf8proc.h>

#include "base/assert.h"

typedef struct {
    float logprob;
    uint32_t length : 27, alternatives : 5; /* that follow */
} record;

typedef struct {
    record head;
    const char *bytes;
} entry;

bool an_logprobs_add(an_logprob_list *list, const an_generation_event *event) {
    size_t count = event->piece->logprob_count;
    AN_ASSERT(count <= 1 << 5); /* a record has five bits for its alternatives */
    for (size_t i = 0; i < count; i++) {
        const an_spelling *spelling = &event->spellings[i];
        record head = {event->piece->logprobs[i].logprob, (uint32_t)spelling->length, (uint32_t)(count - 1 - i)};
        an_buffer_add(&list->records, &head, sizeof head);
        an_buffer_add(&list->records, spelling->bytes, head.length);
    }
    return !list->records.failed;
}

static entry read_entry(const an_logprob_list *list, an_logprob_cursor *cursor) {
    entry e = {.bytes = list->records.data + cursor->at + sizeof e.head};
    memcpy(&e.head, list->records.data + cursor->at, sizeof e.head);
    cursor->at += sizeof e.head + e.head.length;
    return e;
}

/* Part of a character shows as U+FFFD; "bytes" has what the token really holds. */
static json_t *token_json(entry e) {
    an_buffer text = {0};
    an_buffer_add(&text, "", 0);
    for (size_t at = 0; at < e.head.length;) {
        utf8proc_ssize_t used =
            utf8proc_iterate((const uint8_t *)e.bytes + at, (utf8proc_ssize_t)(e.head.length - at), &(int32_t){0});
        if (used > 0) {
            an_buffer_add(&text, e.bytes + at, (size_t)used);
            at += (size_t)used;
        } else {
            an_buffer_add_text(&text, "\xEF\xBF\xBD");
            at++;
        }
    }
    json_t *string = text.failed ? NULL : json_stringn(text.data, text.length);
    an_buffer_free(&text);
    return string;
}

/* JSON has no infinity, and OpenAI gives -9999 for a token that cannot be chosen. */
static json_t *value_json(entry e) { return json_real(fmax(e.head.logprob, -9999)); }

static json_t *entry_json(entry e) {
    json_t *bytes = json_array();
    for (size_t i = 0; i < e.head.length; i++) bytes = an_json_push(bytes, json_integer((uint8_t)e.bytes[i]));
    return json_pack("{s:o, s:o, s:o}", "token", token_json(e), "logprob", value_json(e), "bytes", bytes);
}

/* Of alternatives that are shown alike, the likeliest stays. */
static json_t *add_top(json_t *tops, entry e) {
    json_t *token = token_json(e);
    const char *text = json_string_value(token);
    if (!text || !json_object_get(tops, text)) tops = an_json_put(tops, text ? text : "", text ? value_json(e) : NULL);
    json_decref(token);
    return tops;
}

static json_t *offset_json(an_logprob_cursor *cursor, entry e) {
    json_t *token = token_json(e), *offset = token ? json_integer((json_int_t)cursor->characters) : NULL;
    const char *text = json_string_value(token);
    for (size_t i = 0; i < json_string_length(token); i++) {
        bool continues_character = ((unsigned char)text[i] & 0xC0) == 0x80;
        if (!continues_character) cursor->characters++;
    }
    json_decref(token);
    return offset;
}

json_t *an_logprobs_next(const an_logprob_list *list, an_logprob_cursor *cursor, an_logprob_form form) {
    entry chosen = read_entry(list, cursor);
    json_t *others = NULL;
    if (form == AN_LOGPROBS_AS_ENTRIES) others = json_array();
    if (form == AN_LOGPROBS_AS_TOPS) others = json_object();
    for (size_t i = 0; i < chosen.head.alternatives; i++) {
        entry other = read_entry(list, cursor);
        if (form == AN_LOGPROBS_AS_ENTRIES) others = an_json_push(others, entry_json(other));
        if (form == AN_LOGPROBS_AS_TOPS) others = add_top(others, other);
    }
    switch (form) {
    case AN_LOGPROBS_AS_ENTRIES: return an_json_put(entry_json(chosen), "top_logprobs", others);
    case AN_LOGPROBS_AS_TOKENS: return token_json(chosen);
    case AN_LOGPROBS_AS_VALUES: return value_json(chosen);
    case AN_LOGPROBS_AS_OFFSETS: return offset_json(cursor, chosen);
    case AN_LOGPROBS_AS_TOPS: break;
    }
    return others;
}
