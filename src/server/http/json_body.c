/* json_body.c: one pass first bounds what the parser will allocate, and lifts out long strings, which are nearly all of
 * a large body and which jansson would read slowly and copy twice. Each leaves "\u0000INDEX" behind. */
#include "server/http/json_body.h"

#include <stdlib.h>

#include "base/assert.h"
#include "base/utf8.h"
#include "server/http/charge.h"
#include "server/http/route.h"

enum { DEEPEST = 64, MOST_VALUES = 1 << 22, MOST_CONTAINERS = 1 << 18, LONG_STRING = 256 };
/* What jansson is charged for each. */
enum { VALUE_BYTES = 64, CONTAINER_BYTES = 256 };

typedef struct {
    an_exchange *x;
    char *copied, *end; /* the text before `copied` is in the skeleton */
    an_buffer skeleton; /* the body with its long strings replaced, which is what jansson reads */
    size_t depth, values, containers;
} scan;

/* The character that a backslash and this letter stand for, or 0. */
static char unescaped(char letter) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *found = letter ? strchr(letters, letter) : NULL;
    return (char)(found ? meanings[found - letters] : 0);
}

static size_t unescape(char *text, const char *end) {
    char *to = memchr(text, '\\', (size_t)(end - text));
    if (!to) return (size_t)(end - text);
    for (const char *from = to; from < end; from++) {
        char c = *from;
        if (c == '\\') {
            from++;
            c = unescaped(*from);
        }
        *to++ = c;
    }
    return (size_t)(to - text);
}

static an_code lift(scan *s, char *text, char *quote) {
    an_exchange *x = s->x;
    if (!an_reserve(&x->lifted, &x->lifted_capacity, x->lifted_count + 1, sizeof *x->lifted))
        return an_exchange_no_memory(x);
    an_buffer_add(&s->skeleton, s->copied, (size_t)(text - s->copied));
    an_buffer_printf(&s->skeleton, "\\u0000%zu\"", x->lifted_count);
    s->copied = quote + 1;
    size_t length = unescape(text, quote);
    text[length] = '\0';
    x->lifted[x->lifted_count++] = (an_http_slice){text, length};
    return ANNEAL_OK;
}

static bool is_key(const scan *s, const char *after) {
    while (after < s->end && (*after == ' ' || *after == '\t' || *after == '\r' || *after == '\n')) after++;
    return after < s->end && *after == ':';
}

/* Moves from the opening quote to the closing one. Whatever is unusual stays for the parser to judge. */
static an_code scan_string(scan *s, char **cursor) {
    char *text = *cursor + 1, *at = text;
    bool usual = true, ascii = true;
    for (; at < s->end && *at != '"'; at++) {
        unsigned char c = (unsigned char)*at;
        if (c >= ' ' && c < 0x80 && c != '\\') continue;
        ascii &= c < 0x80;
        usual &= c >= ' ';
        if (c != '\\' || at + 1 == s->end) continue;
        if (s->end - at > 5 && memcmp(at, "\\u0000", 6) == 0)
            return an_malformed(&s->x->call, "body", "a string may not hold \\u0000");
        at++;
        usual &= unescaped(*at) != 0;
    }
    *cursor = at;
    if (s->x->route->traits & AN_ROUTE_CHAT) return ANNEAL_OK;
    if (at == s->end || at - text < LONG_STRING || !usual || is_key(s, at + 1)) return ANNEAL_OK;
    if (!ascii && !an_is_utf8(text, (size_t)(at - text))) return ANNEAL_OK;
    return lift(s, text, at);
}

static an_code scan_all(scan *s) {
    an_call *call = &s->x->call;
    for (char *at = s->copied; at < s->end; at++) {
        if (*at == '"') {
            AN_TRY(scan_string(s, &at));
            if (at == s->end) break; /* it is never closed, which the parser will report */
        } else if (*at == '[' || *at == '{') {
            s->depth++;
            s->containers++;
        } else if (*at == ']' || *at == '}') {
            if (s->depth > 0) s->depth--;
        } else if (*at == ',' || *at == ':') {
            s->values++;
        } else if (!*at) {
            return an_malformed(call, "body", "it holds a zero byte, so it is not JSON in UTF-8");
        }
        if (s->depth > DEEPEST) return an_malformed(call, "body", "it nests more than %d deep", DEEPEST);
        if (s->values > MOST_VALUES || s->containers > MOST_CONTAINERS)
            return an_refuse(call, AN_TOO_LARGE,
                             "the body has more than %d values, or %d arrays and objects: send large tensors as bytes",
                             MOST_VALUES, MOST_CONTAINERS);
    }
    an_buffer_add(&s->skeleton, s->copied, (size_t)(s->end - s->copied));
    if (s->skeleton.failed) return an_exchange_no_memory(s->x);
    return an_http_charge(s->x, 2 * s->skeleton.length + s->values * VALUE_BYTES + s->containers * CONTAINER_BYTES);
}

static an_code parse(an_exchange *x, const an_buffer *text) {
    json_error_t fault;
    size_t flags = JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY;
    if (!(x->route->traits & AN_ROUTE_CHAT)) flags |= JSON_DECODE_INT_AS_REAL;
    an_code code = an_json_parse_loosely(text->data, text->length, flags, &x->json, &fault);
    if (code == ANNEAL_NO_MEMORY) return an_exchange_no_memory(x);
    if (code == ANNEAL_OK)
        return json_is_object(x->json) ? code : an_malformed(&x->call, "body", "expected a JSON object");
    if (x->lifted_count)
        return an_malformed(&x->call, "body", "it is not valid JSON, at line %d: %s", fault.line, fault.text);
    return an_malformed(&x->call, "body", "it is not valid JSON, at line %d, column %d: %s", fault.line, fault.column,
                        fault.text);
}

an_code an_http_json_parse(an_exchange *x, size_t length) {
    AN_ASSERT(!x->json && length <= x->body.length);
    if (!length) {
        x->json = json_object();
        return x->json ? ANNEAL_OK : an_exchange_no_memory(x);
    }
    scan s = {.x = x, .copied = x->body.data, .end = x->body.data + length};
    an_code code = scan_all(&s);
    if (code == ANNEAL_OK) code = parse(x, &s.skeleton);
    an_buffer_free(&s.skeleton);
    return code;
}

an_http_slice an_http_json_string(const an_exchange *x, const json_t *string) {
    an_http_slice text = {json_string_value(string), json_string_length(string)};
    if (!text.length || text.bytes[0]) return text;
    size_t index = (size_t)strtoull(text.bytes + 1, NULL, 10);
    AN_ASSERT(index < x->lifted_count);
    return x->lifted[index];
}

const char *an_http_json_dump(an_exchange *x, const json_t *value) {
    AN_ASSERT(!x->lifted_count);
    char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    const char *kept = text ? an_arena_copy(&x->arena, text, strlen(text)) : NULL;
    free(text);
    return kept;
}
