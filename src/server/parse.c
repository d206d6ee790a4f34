/* parse.c: a body as JSON. One pass first bounds what the parser will allocate, and lifts out long strings, which are
 * nearly all of a large body and which jansson would read slowly and copy twice. Each leaves "\u0000INDEX" behind. */
#include <stdlib.h>

#include "base/utf8.h"
#include "server/routes.h"

enum { LONG_STRING = 256, VALUE_BYTES = 64, CONTAINER_BYTES = 256 };

typedef struct {
    an_exchange *x;
    char *copied, *end; /* the text before `copied` is in the skeleton */
    an_buffer skeleton;
    size_t depth, values, containers;
} scan;

static char unescaped(char letter) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *found = letter ? strchr(letters, letter) : NULL;
    return (char)(found ? meanings[found - letters] : 0);
}

static size_t unescape(char *text, const char *end) {
    char *to = memchr(text, '\\', (size_t)(end - text));
    if (!to) return (size_t)(end - text);
    for (const char *from = to; from < end; from++) *to++ = (char)(*from == '\\' ? unescaped(*++from) : *from);
    return (size_t)(to - text);
}

static an_code lift(scan *s, char *text, char *quote) {
    an_exchange *x = s->x;
    if (!an_reserve(&x->lifted, &x->lifted_capacity, x->lifted_count + 1, sizeof *x->lifted)) return an_exhausted(x);
    an_buffer_add(&s->skeleton, s->copied, (size_t)(text - s->copied));
    an_buffer_printf(&s->skeleton, "\\u0000%zu\"", x->lifted_count);
    s->copied = quote + 1;
    size_t length = unescape(text, quote);
    text[length] = '\0';
    x->lifted[x->lifted_count++] = (an_span){text, length};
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
        usual &= unescaped(*++at) != 0;
    }
    *cursor = at;
    if (s->x->route->traits & AN_CHATS) return ANNEAL_OK;
    if (at == s->end || at - text < LONG_STRING || !usual || is_key(s, at + 1)) return ANNEAL_OK;
    return ascii || an_is_utf8(text, (size_t)(at - text)) ? lift(s, text, at) : ANNEAL_OK;
}

static an_code scan_all(scan *s) {
    an_call *call = &s->x->call;
    for (char *at = s->copied; at < s->end; at += at < s->end) {
        if (*at == '"')
            AN_TRY(scan_string(s, &at));
        else if (*at == '[' || *at == '{')
            s->depth++, s->containers++;
        else if (*at == ']' || *at == '}')
            s->depth -= s->depth > 0;
        else if (*at == ',' || *at == ':')
            s->values++;
        else if (!*at)
            return an_malformed(call, "body", "it holds a zero byte, so it is not JSON in UTF-8");
        if (s->depth > AN_DEEPEST) return an_malformed(call, "body", "it nests more than %d deep", AN_DEEPEST);
        if (s->values > AN_MOST_VALUES || s->containers > AN_MOST_CONTAINERS)
            return an_refuse(call, AN_TOO_LARGE,
                             "the body has more than %d values, or %d arrays and objects: send large tensors as bytes",
                             AN_MOST_VALUES, AN_MOST_CONTAINERS);
    }
    an_buffer_add(&s->skeleton, s->copied, (size_t)(s->end - s->copied));
    if (s->skeleton.failed) return an_exhausted(s->x);
    return an_charge(s->x, 2 * s->skeleton.length + s->values * VALUE_BYTES + s->containers * CONTAINER_BYTES);
}

static an_code parse(an_exchange *x, const an_buffer *text) {
    json_error_t fault;
    size_t flags = JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY;
    if (!(x->route->traits & AN_CHATS)) flags |= JSON_DECODE_INT_AS_REAL;
    an_code code = an_json_parse_loosely(text->data, text->length, flags, &x->json, &fault);
    if (code == ANNEAL_NO_MEMORY) return an_exhausted(x);
    if (code == ANNEAL_OK)
        return json_is_object(x->json) ? code : an_malformed(&x->call, "body", "expected a JSON object");
    if (x->lifted_count)
        return an_malformed(&x->call, "body", "it is not valid JSON, at line %d: %s", fault.line, fault.text);
    return an_malformed(&x->call, "body", "it is not valid JSON, at line %d, column %d: %s", fault.line, fault.column,
                        fault.text);
}

an_code an_parse_body(an_exchange *x, size_t length) {
    if (!length) return (x->json = json_object()) ? ANNEAL_OK : an_exhausted(x);
    scan s = {.x = x, .copied = x->body.data, .end = x->body.data + length};
    an_code code = scan_all(&s);
    if (code == ANNEAL_OK) code = parse(x, &s.skeleton);
    an_buffer_free(&s.skeleton);
    return code;
}

an_span an_request_text(const an_exchange *x, const json_t *string) {
    an_span text = {json_string_value(string), json_string_length(string)};
    return text.length && !text.bytes[0] ? x->lifted[strtoull(text.bytes + 1, NULL, 10)] : text;
}
