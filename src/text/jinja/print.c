/* print.c: repr and json.dumps differ only in their words, escapes and spacing, so one walk writes both. */
#include "text/jinja/print.h"

#include <inttypes.h>
#include <stdio.h>
#include <utf8proc.h>

#include "text/jinja/collections.h"
#include "text/jinja/number.h"
#include "text/jinja/text.h"

typedef struct {
    jinja_run *run;
    const jinja_json_style *json; /* NULL for repr */
    jinja_value out;
    size_t level;
    char quote;
} printer;

/* ---- Strings ---- */

enum { ESCAPE_SIZE = 24 };

/* Writes a character's escape, or returns false if it stands for itself. */
typedef bool escape_fn(const printer *p, int32_t point, char out[ESCAPE_SIZE]);

static bool escape_by_letter(int32_t point, const char *points, const char *letters, char out[ESCAPE_SIZE]) {
    const char *found = point > 0 && point < 0x80 ? strchr(points, point) : NULL;
    if (found) (void)snprintf(out, ESCAPE_SIZE, "\\%c", letters[found - points]);
    return found != NULL;
}

static bool escape_for_json(const printer *p, int32_t point, char out[ESCAPE_SIZE]) {
    if (escape_by_letter(point, "\"\\\n\r\t\b\f", "\"\\nrtbf", out)) return true;
    if (point >= ' ' && (point < 0x7F || !p->json->ascii)) return false;
    if (point < 0x10000)
        (void)snprintf(out, ESCAPE_SIZE, "\\u%04x", point);
    else
        (void)snprintf(out, ESCAPE_SIZE, "\\u%04x\\u%04x", 0xD7C0 + (point >> 10), 0xDC00 + (point & 0x3FF));
    return true;
}

static bool escape_for_python(const printer *p, int32_t point, char out[ESCAPE_SIZE]) {
    if (escape_by_letter(point, "\\\n\r\t", "\\nrt", out)) return true;
    if (point == p->quote) return escape_by_letter(point, "'\"", "'\"", out);
    utf8proc_category_t category = utf8proc_category(point);
    if (point == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS)) return false;
    if (point < 0x100)
        (void)snprintf(out, ESCAPE_SIZE, "\\x%02x", point);
    else
        (void)snprintf(out, ESCAPE_SIZE, point < 0x10000 ? "\\u%04x" : "\\U%08x", point);
    return true;
}

static bool escape_for_html(const printer *p, int32_t point, char out[ESCAPE_SIZE]) {
    (void)p;
    static const char points[] = "&<>'\"", *const entities[] = {"amp", "lt", "gt", "#39", "#34"};
    const char *found = point > 0 && point < 0x80 ? strchr(points, point) : NULL;
    if (found) (void)snprintf(out, ESCAPE_SIZE, "&%s;", entities[found - points]);
    return found != NULL;
}

static void put(printer *p, const char *text, uint32_t origin) { jinja_append_text(p->run, &p->out, text, origin); }

static void put_escaped(printer *p, jinja_value string, escape_fn *escape) {
    size_t copied = 0;
    for (size_t at = 0, next; at < string.length && an_jinja_spend(p->run, 4); at = next) {
        char text[ESCAPE_SIZE];
        next = an_jinja_next_character(string, at);
        if (!escape(p, an_jinja_point_at(string, at), text)) continue;
        an_jinja_append(p->run, &p->out, jinja_part(string, copied, at));
        put(p, text, an_jinja_span_at(string, at).origin);
        copied = next;
    }
    an_jinja_append(p->run, &p->out, jinja_part(string, copied, string.length));
}

static void put_string(printer *p, jinja_value string) {
    const char *bytes = jinja_bytes(string);
    bool doubled = p->json || (memchr(bytes, '\'', string.length) && !memchr(bytes, '"', string.length));
    const char *quote = doubled ? "\"" : "'";
    uint32_t origin = string.length ? an_jinja_span_at(string, 0).origin : 0;
    p->quote = *quote;
    put(p, quote, origin);
    put_escaped(p, string, p->json ? escape_for_json : escape_for_python);
    put(p, quote, origin);
}

/* ---- Other values ---- */

static void put_scalar(printer *p, jinja_value value) {
    char text[JINJA_NUMBER_SIZE];
    if (value.kind == JINJA_NONE) {
        put(p, p->json ? "null" : "None", value.origin);
    } else if (value.kind == JINJA_BOOL) {
        static const char *const words[2][2] = {{"False", "True"}, {"false", "true"}};
        put(p, words[p->json != NULL][value.integer], value.origin);
    } else if (value.kind == JINJA_INT) {
        (void)snprintf(text, sizeof text, "%" PRId64, value.integer);
        put(p, text, value.origin);
    } else if (an_jinja_spend(p->run, (size_t)100 * JINJA_STEP)) { /* the search for its digits is slow */
        an_jinja_format_float(value.real, text);
        put(p, text, value.origin);
    }
}

static void put_value(printer *p, jinja_value value);

static void put_line_break(printer *p, uint32_t origin) {
    if (!p->json || p->json->indent.kind != JINJA_STRING) return;
    put(p, "\n", origin);
    for (size_t i = 0; i < p->level && jinja_step(p->run); i++) an_jinja_append(p->run, &p->out, p->json->indent);
}

static void put_entry(printer *p, jinja_value dict, jinja_value key) {
    bool needs_quotes = p->json && key.kind != JINJA_STRING;
    if (needs_quotes && key.kind != JINJA_NONE && !jinja_is_number(key)) an_jinja_wrong_kind(p->run, "tojson", key);
    if (needs_quotes) put(p, "\"", dict.origin);
    put_value(p, key);
    if (needs_quotes) put(p, "\"", dict.origin);
    if (p->json)
        an_jinja_append(p->run, &p->out, p->json->key_separator);
    else
        put(p, ": ", dict.origin);
    const jinja_value *value = an_jinja_get(p->run, dict, key);
    if (value) put_value(p, *value);
}

static void put_container(printer *p, jinja_value value) {
    bool dict = value.kind == JINJA_DICT, tuple = value.kind == JINJA_TUPLE && !p->json;
    const char *brackets = tuple ? "()" : "[]";
    if (dict) brackets = "{}";
    jinja_value items = an_jinja_iterate(p->run, value);
    if (dict && p->json && p->json->sorted) items = an_jinja_sort(p->run, items, items, false);
    an_jinja_append_bytes(p->run, &p->out, brackets, 1, value.origin);
    p->level++;
    for (size_t i = 0; i < items.length && jinja_ok(p->run); i++) {
        if (i && p->json)
            an_jinja_append(p->run, &p->out, p->json->item_separator);
        else if (i)
            put(p, ", ", value.origin);
        put_line_break(p, value.origin);
        if (dict)
            put_entry(p, value, jinja_at(items, i));
        else
            put_value(p, jinja_at(items, i));
    }
    p->level--;
    if (tuple && items.length == 1) put(p, ",", value.origin);
    if (items.length) put_line_break(p, value.origin);
    put(p, brackets + 1, value.origin);
}

static void put_value(printer *p, jinja_value value) {
    if (!an_jinja_enter(p->run)) return;
    if (value.kind == JINJA_STRING)
        put_string(p, value);
    else if (value.kind == JINJA_NONE || jinja_is_number(value))
        put_scalar(p, value);
    else if (value.kind == JINJA_LIST || value.kind == JINJA_TUPLE || value.kind == JINJA_DICT)
        put_container(p, value);
    else if (p->json)
        an_jinja_wrong_kind(p->run, "tojson", value);
    else if (value.kind == JINJA_UNDEFINED)
        put(p, "Undefined", 0);
    else
        an_jinja_fail(p->run, ANNEAL_UNSUPPORTED, "printing %s is not supported", an_jinja_kind_name(value));
    jinja_leave(p->run);
}

jinja_value an_jinja_json(jinja_run *run, jinja_value value, const jinja_json_style *style) {
    printer p = {.run = run, .json = style, .out = jinja_empty(JINJA_STRING)};
    put_value(&p, value);
    return p.out;
}

jinja_value an_jinja_str(jinja_run *run, jinja_value value) {
    if (value.kind == JINJA_STRING) return value;
    printer p = {.run = run, .out = jinja_empty(JINJA_STRING)};
    if (value.kind != JINJA_UNDEFINED) put_value(&p, value);
    return p.out;
}

jinja_value an_jinja_escape(jinja_run *run, jinja_value string) {
    printer p = {.run = run, .out = jinja_empty(JINJA_STRING)};
    put_escaped(&p, string, escape_for_html);
    return p.out;
}
