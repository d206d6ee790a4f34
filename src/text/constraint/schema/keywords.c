#include "text/constraint/schema/keywords.h"

#include "base/json.h"

enum { WHOLE = 1 << AN_JSON_KINDS };

/* A keyword of our own, which narrows the type "boolean" to one of its two values. */
static const char TRUTH[] = "\x01";

static unsigned kinds_named(const json_t *name) {
    static const struct {
        const char *name;
        unsigned kinds;
    } types[] = {{"null", 1 << AN_IS_NULL},
                 {"boolean", 1 << AN_IS_TRUE | 1 << AN_IS_FALSE},
                 {"integer", WHOLE},
                 {"number", WHOLE | 1 << AN_IS_NUMBER},
                 {"string", 1 << AN_IS_STRING},
                 {"array", 1 << AN_IS_ARRAY},
                 {"object", 1 << AN_IS_OBJECT}};
    if (!json_is_string(name)) return 0;
    for (size_t i = 0; i < AN_COUNT(types); i++)
        if (strcmp(json_string_value(name), types[i].name) == 0) return types[i].kinds;
    return 0;
}

/* ---- What each keyword must hold ---- */

typedef bool test_fn(const json_t *value);

static bool is_list_of(const json_t *list, test_fn *test) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!test(json_array_get(list, i))) return false;
    return json_is_array(list);
}

static bool is_text(const json_t *value) { return json_is_string(value); }
static bool is_texts(const json_t *value) { return is_list_of(value, is_text); }
static bool is_list(const json_t *value) { return json_is_array(value); }
static bool is_map(const json_t *value) { return json_is_object(value); }
static bool is_number(const json_t *value) { return json_is_number(value); }
static bool is_number_or_flag(const json_t *value) { return json_is_number(value) || json_is_boolean(value); }
static bool is_schema(const json_t *value) { return json_is_object(value) || json_is_boolean(value); }
static bool is_schemas(const json_t *value) { return is_list_of(value, is_schema); }
static bool is_items(const json_t *value) { return is_schema(value) || is_schemas(value); }
static bool is_type(const json_t *value) { return kinds_named(value) != 0; }
static bool is_types(const json_t *value) { return is_type(value) || is_list_of(value, is_type); }

static bool is_count(const json_t *value) {
    double number = json_number_value(value);
    return json_is_number(value) && number >= 0 && number == floor(number);
}

static const struct {
    const char *keywords;
    test_fn *test;
    const char *expected;
} ENFORCED[] = {
    {"type", is_types, "null, boolean, integer, number, string, array or object, or a list of those"},
    {"properties", is_map, "an object"},
    {"required", is_texts, "a list of strings"},
    {"enum", is_list, "a list"},
    {"$ref pattern format", is_text, "a string"},
    {"anyOf oneOf allOf prefixItems", is_schemas, "a list of schemas"},
    {"items", is_items, "a schema"},
    {"additionalProperties additionalItems", is_schema, "a schema"},
    {"minimum maximum", is_number, "a number"},
    {"exclusiveMinimum exclusiveMaximum", is_number_or_flag, "a number"},
    {"minLength maxLength minItems maxItems minProperties maxProperties", is_count, "a whole number from 0 up"},
};

static const char REFUSED[] = "not if contains uniqueItems multipleOf patternProperties propertyNames dependencies "
                              "dependentRequired dependentSchemas unevaluatedItems unevaluatedProperties "
                              "$dynamicRef $recursiveRef";

static bool is_whole_multiple(const json_t *value) { return json_number_value(value) == 1; }

/* Generators write these where they say nothing, or nothing but "integer". */
static bool is_harmless(const char *keyword, const json_t *value) {
    if (strcmp(keyword, "uniqueItems") == 0) return json_is_false(value);
    if (strcmp(keyword, "multipleOf") == 0) return is_whole_multiple(value);
    return strcmp(keyword, "propertyNames") == 0 && json_object_size(value) == 1 &&
           kinds_named(json_object_get(value, "type")) == 1 << AN_IS_STRING;
}

void an_keywords_check(an_schemas *c, const json_t *schema) {
    if (!json_is_object(schema)) an_schema_fail(c, ANNEAL_INVALID, "a schema must be an object, true or false");
    const char *keyword;
    const json_t *value;
    json_object_foreach((json_t *)schema, keyword, value) {
        if (!an_schema_spend(c, 16 + json_array_size(value))) return;
        if (!c->lenient && an_is_among(keyword, REFUSED) && !is_harmless(keyword, value))
            an_schema_fail(c, ANNEAL_UNSUPPORTED, "the keyword \"%s\" cannot be enforced", keyword);
        for (size_t i = 0; i < AN_COUNT(ENFORCED); i++)
            if (an_is_among(keyword, ENFORCED[i].keywords) && !ENFORCED[i].test(value))
                an_schema_fail(c, ANNEAL_INVALID, "\"%s\" must be %s", keyword, ENFORCED[i].expected);
    }
}

/* ---- Keywords of several terms together ---- */

static unsigned kinds_of(const json_t *schema) {
    const json_t *type = json_object_get(schema, "type"), *truth = json_object_get(schema, TRUTH);
    unsigned kinds = type ? kinds_named(type) : ~0U;
    for (size_t i = 0; i < json_array_size(type); i++) kinds |= kinds_named(json_array_get(type, i));
    if (json_is_boolean(truth)) kinds &= 1 << (json_is_true(truth) ? AN_IS_TRUE : AN_IS_FALSE);
    return is_whole_multiple(json_object_get(schema, "multipleOf")) ? kinds & ~(1U << AN_IS_NUMBER) : kinds;
}

unsigned an_keywords_allowed_kinds(an_schema_terms terms, bool *whole) {
    unsigned kinds = ~0U;
    for (size_t i = 0; i < terms.count; i++) kinds &= kinds_of(terms.schemas[i]);
    *whole = !(kinds & 1 << AN_IS_NUMBER);
    return kinds & WHOLE ? kinds | 1 << AN_IS_NUMBER : kinds;
}

void an_keywords_read_counts(an_schema_terms terms, const char *least, const char *most, an_schema_shape *shape) {
    for (size_t i = 0; i < terms.count; i++) {
        const json_t *low = json_object_get(terms.schemas[i], least), *high = json_object_get(terms.schemas[i], most);
        if (low) shape->least = (uint32_t)fmax(shape->least, fmin(json_number_value(low), INT32_MAX));
        if (high) shape->most = (uint32_t)fmin(shape->most, json_number_value(high));
    }
}

/* ---- Constants ---- */

static json_t *only(const json_t *value) { return json_pack("{s:O}", "const", value); }

static json_t *array_schema(const json_t *array) {
    json_t *items = json_array();
    for (size_t i = 0; i < json_array_size(array); i++) items = an_json_push(items, only(json_array_get(array, i)));
    json_int_t count = (json_int_t)json_array_size(array);
    return json_pack("{s:s, s:o, s:I, s:I}", "type", "array", "prefixItems", items, "minItems", count, "maxItems",
                     count);
}

static json_t *object_schema(const json_t *object) {
    json_t *properties = json_object();
    const char *name;
    const json_t *value;
    json_object_foreach((json_t *)object, name, value) properties = an_json_put(properties, name, only(value));
    return json_pack("{s:s, s:o, s:I, s:b}", "type", "object", "properties", properties, "minProperties",
                     (json_int_t)json_object_size(object), "additionalProperties", false);
}

/* A string's text is read from "const" or "enum" itself. */
static json_t *value_schema(const json_t *value) {
    switch (json_typeof(value)) {
    case JSON_OBJECT: return object_schema(value);
    case JSON_ARRAY: return array_schema(value);
    case JSON_STRING: return json_pack("{s:s}", "type", "string");
    case JSON_NULL: return json_pack("{s:s}", "type", "null");
    case JSON_INTEGER: return json_pack("{s:s, s:O, s:O}", "type", "integer", "minimum", value, "maximum", value);
    case JSON_REAL: return json_pack("{s:s, s:O, s:O}", "type", "number", "minimum", value, "maximum", value);
    case JSON_TRUE:
    case JSON_FALSE: return json_pack("{s:s, s:O}", "type", "boolean", TRUTH, value);
    }
    return NULL;
}

const json_t *an_keywords_schema_of_value(an_schemas *c, const json_t *value) {
    const json_t *known = json_object_getn(c->made, (const char *)&value, sizeof value);
    if (known) return known;
    if (!an_schema_spend(c, 150 * (1 + json_array_size(value) + json_object_size(value)))) return NULL;
    json_t *schema = value_schema(value);
    if (json_object_setn_new_nocheck(c->made, (const char *)&value, sizeof value, schema) == 0) return schema;
    an_schema_fail_for_memory(c);
    return NULL;
}
