#include "text/constraint/schema/references.h"

#include <ctype.h>
#include <stdlib.h>

enum { LONGEST_REFERENCE = 1024, BASE_COST = 40 };

/* ---- An "$id" makes a schema the root of the pointers inside it ---- */

static void find_bases(an_schemas *c, const json_t *schema, const json_t *base);

static void note_base(an_schemas *c, const json_t *reference, const json_t *base) {
    if (an_schema_spend(c, BASE_COST) &&
        json_object_setn_nocheck(c->bases, (const char *)&reference, sizeof reference, (json_t *)base))
        an_schema_fail_for_memory(c);
}

static void find_bases_in_map(an_schemas *c, const json_t *map, const json_t *base) {
    const char *name;
    const json_t *schema;
    json_object_foreach((json_t *)map, name, schema) find_bases(c, schema, base);
}

/* It takes a list of schemas too. */
static void find_bases(an_schemas *c, const json_t *schema, const json_t *base) {
    for (size_t i = 0; i < json_array_size(schema); i++) find_bases(c, json_array_get(schema, i), base);
    const json_t *reference = json_object_get(schema, "$ref"), *value;
    const char *id = json_string_value(json_object_get(schema, "$id")), *keyword;
    if (id && id[0] && id[0] != '#' && !(reference && c->references_stand_alone)) base = schema;
    if (reference && base != c->root) note_base(c, reference, base);
    json_object_foreach((json_t *)schema, keyword, value) {
        if (!json_is_object(value) && !json_is_array(value)) continue;
        if (an_is_among(keyword, "properties $defs definitions"))
            find_bases_in_map(c, value, base);
        else if (!an_is_among(keyword, "const enum default examples"))
            find_bases(c, value, base);
    }
}

void an_references_prepare(an_schemas *c) {
    const char *dialect = json_string_value(json_object_get(c->root, "$schema"));
    c->references_stand_alone = dialect && strstr(dialect, "json-schema.org/draft-0");
    find_bases(c, c->root, c->root);
}

/* ---- JSON Pointers, written as a URI's fragment ---- */

static size_t undo_percents(const char *at, char *text) {
    size_t length = 0;
    while (*at) {
        bool escaped = *at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
        text[length++] = (char)(escaped ? strtol((char[]){at[1], at[2], 0}, NULL, 16) : *at);
        at += escaped ? 3 : 1;
    }
    text[length] = '\0';
    return length;
}

static const json_t *follow_pointer(const json_t *target, const char *fragment) {
    char pointer[LONGEST_REFERENCE], name[LONGEST_REFERENCE];
    const char *end = pointer + undo_percents(fragment, pointer);
    for (const char *at = pointer; at < end && target;) {
        size_t length = 0;
        for (at++; at < end && *at != '/'; at++) {
            bool escaped = *at == '~' && (at[1] == '0' || at[1] == '1');
            if (escaped) at++;
            name[length++] = (char)(!escaped ? *at : *at == '0' ? '~' : '/');
        }
        name[length] = '\0';
        bool indexes = json_is_array(target) && length && strspn(name, "0123456789") == length;
        target = indexes ? json_array_get(target, strtoul(name, NULL, 10)) : json_object_getn(target, name, length);
    }
    return target;
}

bool an_references_is_pointer(const json_t *reference) {
    const char *text = json_string_value(reference);
    return text[0] == '#' && (!text[1] || text[1] == '/') && json_string_length(reference) < LONGEST_REFERENCE;
}

const json_t *an_references_follow(an_schemas *c, const json_t *reference) {
    const char *text = json_string_value(reference);
    if (!an_references_is_pointer(reference)) {
        if (c->lenient) return json_true();
        an_schema_fail(c, ANNEAL_UNSUPPORTED, "the \"$ref\" \"%.200s\" is not a pointer such as #/$defs/name", text);
        return NULL;
    }
    if (!an_schema_spend(c, strlen(text))) return NULL;
    const json_t *base = json_object_getn(c->bases, (const char *)&reference, sizeof reference);
    /* Generators give parts an "$id" and still point from the document's root. */
    const json_t *target = follow_pointer(base, text + 1);
    if (!target) target = follow_pointer(c->root, text + 1);
    if (!target) an_schema_fail(c, ANNEAL_INVALID, "the \"$ref\" \"%.200s\" points at nothing", text);
    return target;
}
