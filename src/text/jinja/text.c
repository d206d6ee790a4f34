#include "text/jinja/text.h"

#include <utf8proc.h>

#include "base/assert.h"
#include "base/utf8.h"

/* ---- Building ---- */

static bool fits(jinja_run *run, size_t length) {
    if (length > JINJA_MAX_TEXT)
        an_jinja_fail(run, ANNEAL_LIMIT, "text is longer than the limit of %d MiB", JINJA_MAX_TEXT >> 20);
    return jinja_ok(run);
}

static jinja_text_store *new_store(jinja_run *run, size_t capacity, uint32_t spans) {
    jinja_text_store *store = an_jinja_alloc(run, sizeof *store + spans * sizeof(jinja_span) + capacity + 1);
    if (!store) return NULL;
    store->spans = (jinja_span *)(store + 1);
    store->span_capacity = spans;
    store->bytes = (char *)(store->spans + spans);
    store->capacity = (uint32_t)capacity;
    return store;
}

/* The store has room for the bytes. */
static bool write_span(jinja_run *run, jinja_text_store *store, const char *bytes, size_t length, uint32_t origin) {
    if (!an_jinja_spend(run, length + JINJA_STEP)) return false;
    if (!store->span_count || store->spans[store->span_count - 1].origin != origin) {
        if (store->span_count == store->span_capacity) {
            jinja_span *spans = an_jinja_alloc(run, 2 * sizeof *spans * store->span_count);
            if (!spans) return false;
            store->spans = memcpy(spans, store->spans, store->span_count * sizeof *spans);
            store->span_capacity *= 2;
        }
        store->span_count++;
    }
    memcpy(store->bytes + store->used, bytes, length);
    store->used += (uint32_t)length;
    store->spans[store->span_count - 1] = (jinja_span){store->used, origin};
    return true;
}

static bool write_string(jinja_run *run, jinja_text_store *store, jinja_value string) {
    for (size_t at = 0; at < string.length;) {
        jinja_span span = an_jinja_span_at(string, at);
        if (!write_span(run, store, jinja_bytes(string) + at, span.end - at, span.origin)) return false;
        at = span.end;
    }
    return true;
}

/* Leaves the string at the end of a store with room for `more` bytes. */
static bool make_room(jinja_run *run, jinja_value *string, size_t more) {
    size_t needed = string->length + more;
    if (!fits(run, needed)) return false;
    jinja_text_store *store = string->text;
    if (store && string->start + string->length == store->used && more <= store->capacity - store->used) return true;
    store = new_store(run, needed + string->length / 2 + 32, 4);
    if (!store || !write_string(run, store, *string)) return false;
    string->text = store;
    string->start = 0;
    return true;
}

jinja_value an_jinja_string(jinja_run *run, const char *bytes, size_t length, uint32_t origin) {
    jinja_value string = jinja_empty(JINJA_STRING);
    if (!length || !fits(run, length)) return string;
    if (!an_is_utf8(bytes, length)) an_jinja_fail(run, ANNEAL_INVALID, "text is not UTF-8");
    string.text = new_store(run, length, 1);
    if (string.text && write_span(run, string.text, bytes, length, origin)) string.length = (uint32_t)length;
    return string;
}

void an_jinja_append(jinja_run *run, jinja_value *string, jinja_value more) {
    if (!string->length) {
        string->text = more.text;
        string->start = more.start;
        string->length = more.length;
    } else if (more.length && make_room(run, string, more.length) && write_string(run, string->text, more)) {
        string->length += more.length;
    }
}

void an_jinja_append_bytes(jinja_run *run, jinja_value *string, const char *bytes, size_t length, uint32_t origin) {
    if (length && make_room(run, string, length) && write_span(run, string->text, bytes, length, origin))
        string->length += (uint32_t)length;
}

void an_jinja_append_point(jinja_run *run, jinja_value *string, int32_t point, uint32_t origin) {
    uint8_t bytes[4];
    size_t length = (size_t)utf8proc_encode_char(point, bytes);
    an_jinja_append_bytes(run, string, (const char *)bytes, length, origin);
}

/* ---- Reading ---- */

jinja_span an_jinja_span_at(jinja_value string, size_t at) {
    AN_ASSERT(string.kind == JINJA_STRING && at < string.length);
    const jinja_span *spans = string.text->spans;
    size_t low = 0, high = string.text->span_count - 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (spans[middle].end > string.start + at)
            high = middle;
        else
            low = middle + 1;
    }
    return (jinja_span){(uint32_t)an_min(spans[low].end - string.start, string.length), spans[low].origin};
}

static bool is_continuation(char byte) { return ((uint8_t)byte & 0xC0) == 0x80; }

int32_t an_jinja_point_at(jinja_value string, size_t at) {
    int32_t point;
    utf8proc_iterate((const uint8_t *)jinja_bytes(string) + at, (utf8proc_ssize_t)(string.length - at), &point);
    return point;
}

size_t an_jinja_next_character(jinja_value string, size_t at) {
    at++;
    while (at < string.length && is_continuation(jinja_bytes(string)[at])) at++;
    return at;
}

size_t an_jinja_previous_character(jinja_value string, size_t at) {
    AN_ASSERT(at > 0);
    at--;
    while (at && is_continuation(jinja_bytes(string)[at])) at--;
    return at;
}

size_t an_jinja_count_characters(jinja_run *run, jinja_value string) {
    if (!an_jinja_spend(run, string.length)) return 0;
    size_t count = 0;
    const char *bytes = jinja_bytes(string);
    for (size_t i = 0; i < string.length; i++) count += !is_continuation(bytes[i]);
    return count;
}

static bool is_line_break(int32_t point) {
    return (point >= '\n' && point <= '\r') || (point >= 0x1C && point <= 0x1E) || point == 0x85 || point == 0x2028 ||
           point == 0x2029;
}

bool an_jinja_is_space(int32_t point) {
    return point == '\t' || point == 0x1F || is_line_break(point) || utf8proc_category(point) == UTF8PROC_CATEGORY_ZS;
}

/* ---- Searching and changing ---- */

/* Only the bytes compared are paid for: a search is linear for a template's fixed needles, and bounded for others. */
static bool matches(jinja_run *run, const char *bytes, jinja_value needle) {
    size_t same = 0;
    const char *wanted = jinja_bytes(needle);
    while (same < needle.length && bytes[same] == wanted[same]) same++;
    run->spent += same + 1;
    return same == needle.length;
}

size_t an_jinja_find(jinja_run *run, jinja_value string, jinja_value needle, size_t from) {
    for (size_t at = from; at + needle.length <= string.length && an_jinja_spend(run, 1); at++)
        if (matches(run, jinja_bytes(string) + at, needle)) return at;
    return JINJA_NOWHERE;
}

size_t an_jinja_find_last(jinja_run *run, jinja_value string, jinja_value needle) {
    for (size_t back = needle.length; back <= string.length && an_jinja_spend(run, 1); back++)
        if (matches(run, jinja_bytes(string) + string.length - back, needle)) return string.length - back;
    return JINJA_NOWHERE;
}

static bool is_stripped(jinja_run *run, jinja_value string, size_t at, jinja_value characters) {
    if (characters.kind == JINJA_NONE)
        return an_jinja_spend(run, 4) && an_jinja_is_space(an_jinja_point_at(string, at));
    jinja_value character = jinja_part(string, at, an_jinja_next_character(string, at));
    return an_jinja_find(run, characters, character, 0) != JINJA_NOWHERE;
}

jinja_value an_jinja_strip(jinja_run *run, jinja_value string, jinja_value characters, jinja_side side) {
    if (characters.kind != JINJA_NONE && characters.kind != JINJA_STRING) {
        an_jinja_wrong_kind(run, "strip", characters);
        return string;
    }
    size_t start = 0, end = string.length;
    while ((side & JINJA_LEFT) && start < end && is_stripped(run, string, start, characters))
        start = an_jinja_next_character(string, start);
    while ((side & JINJA_RIGHT) && start < end &&
           is_stripped(run, string, an_jinja_previous_character(string, end), characters))
        end = an_jinja_previous_character(string, end);
    return jinja_part(string, start, end);
}

jinja_value an_jinja_replace(jinja_run *run, jinja_value string, jinja_value old, jinja_value with, int64_t count) {
    jinja_value result = jinja_empty(JINJA_STRING);
    size_t copied = 0, from = 0;
    for (int64_t done = 0; done != count; done++) {
        size_t at = an_jinja_find(run, string, old, from);
        if (at == JINJA_NOWHERE) break;
        an_jinja_append(run, &result, jinja_part(string, copied, at));
        an_jinja_append(run, &result, with);
        copied = at + old.length;
        from = old.length ? copied : an_jinja_next_character(string, at);
    }
    an_jinja_append(run, &result, jinja_part(string, copied, string.length));
    return result;
}

jinja_value an_jinja_change_case(jinja_run *run, jinja_value string, jinja_case wanted) {
    enum { SHARP_S = 0xDF };
    jinja_value result = jinja_empty(JINJA_STRING);
    for (size_t at = 0; at < string.length && jinja_ok(run); at = an_jinja_next_character(string, at)) {
        int32_t point = an_jinja_point_at(string, at);
        uint32_t origin = an_jinja_span_at(string, at).origin;
        if (wanted == JINJA_UPPER && point == SHARP_S)
            jinja_append_text(run, &result, "SS", origin);
        else if (wanted == JINJA_UPPER)
            an_jinja_append_point(run, &result, utf8proc_toupper(point), origin);
        else if (wanted == JINJA_LOWER || at)
            an_jinja_append_point(run, &result, utf8proc_tolower(point), origin);
        else
            an_jinja_append_point(run, &result, utf8proc_totitle(point), origin);
    }
    return result;
}

jinja_value an_jinja_lines(jinja_run *run, jinja_value string) {
    jinja_value lines = jinja_empty(JINJA_LIST);
    size_t start = 0;
    for (size_t at = 0, next; at < string.length && an_jinja_spend(run, 4); at = next) {
        int32_t point = an_jinja_point_at(string, at);
        next = an_jinja_next_character(string, at);
        if (!is_line_break(point)) continue;
        if (point == '\r' && next < string.length && jinja_bytes(string)[next] == '\n') next++;
        an_jinja_push(run, &lines, jinja_part(string, start, at));
        start = next;
    }
    if (start < string.length) an_jinja_push(run, &lines, jinja_part(string, start, string.length));
    return lines;
}
