#include "text/constraint/schema/containers.h"

#include <stdlib.h>

#include "text/constraint/schema/keywords.h"
#include "text/constraint/schema/references.h"
#include "text/constraint/schema/words.h"

typedef struct {
    const char *name; /* of a property; NULL for all that no term names */
    size_t length;    /* of the name */
    size_t index;     /* of an item; SIZE_MAX for all past the first few */
} place;

typedef const json_t *schema_at_fn(const json_t *schema, place at);

static const an_schema_rule *rule_at(an_schemas *c, an_schema_terms terms, schema_at_fn *schema_at, place at) {
    const json_t *found[AN_MOST_TERMS];
    for (size_t i = 0; i < terms.count; i++) found[i] = schema_at(terms.schemas[i], at);
    return an_schema_rule_for(c, found, terms.count);
}

/* Before 2020, the first items were a list under "items", and the rest were under "additionalItems". */
static const json_t *first_items(const json_t *schema) {
    const json_t *items = json_object_get(schema, "items");
    return json_is_array(items) ? items : json_object_get(schema, "prefixItems");
}

static const json_t *item_schema(const json_t *schema, place at) {
    const json_t *own = json_array_get(first_items(schema), at.index), *items = json_object_get(schema, "items");
    if (own) return own;
    return json_is_array(items) ? json_object_get(schema, "additionalItems") : items;
}

void an_schema_fill_array(an_schemas *c, an_schema_terms terms, an_schema_shape *shape) {
    an_keywords_read_counts(terms, "minItems", "maxItems", shape);
    size_t count = 0;
    for (size_t i = 0; i < terms.count; i++) count = an_max(count, json_array_size(first_items(terms.schemas[i])));
    const an_schema_rule **items = an_schema_alloc(c, &c->arena, count, sizeof(an_schema_rule *));
    if (items) shape->item_count = (uint32_t)count;
    for (size_t i = 0; i < shape->item_count; i++) items[i] = rule_at(c, terms, item_schema, (place){.index = i});
    shape->items = items;
    shape->others = rule_at(c, terms, item_schema, (place){.index = SIZE_MAX});
}

static const json_t *property_schema(const json_t *schema, place at) {
    const json_t *own = at.name ? json_object_getn(json_object_get(schema, "properties"), at.name, at.length) : NULL;
    /* patternProperties, where it is passed over, leaves open which names are the additional ones. */
    return own || json_object_get(schema, "patternProperties") ? own : json_object_get(schema, "additionalProperties");
}

/* ---- Names: a JSON object, which keeps them in order. Each has the depth of the term that placed it. ---- */

enum { NAME_COST = 16 };

static void set_name(an_schemas *c, json_t *names, const char *name, size_t length, json_t *value) {
    if (json_object_setn_new_nocheck(names, name, length, value)) an_schema_fail_for_memory(c);
}

/* A schema that lists a name decides its place, over any that it includes. */
static void add_listed(an_schemas *c, json_t *names, const json_t *properties, uint8_t depth) {
    const char *name;
    size_t length;
    const json_t *schema;
    json_object_keylen_foreach((json_t *)properties, name, length, schema) {
        if (!an_schema_spend(c, NAME_COST + length / 4)) return;
        const json_t *known = json_object_getn(names, name, length);
        if (known && json_integer_value(known) <= depth) continue;
        json_object_deln(names, name, length);
        set_name(c, names, name, length, json_integer(depth));
    }
}

/* These get true in place of a depth. One that no term lists comes last. */
static void add_required(an_schemas *c, json_t *names, const json_t *required) {
    for (size_t i = 0; i < json_array_size(required); i++) {
        const json_t *name = json_array_get(required, i);
        if (!an_schema_spend(c, NAME_COST + json_string_length(name) / 4)) return;
        set_name(c, names, json_string_value(name), json_string_length(name), json_true());
    }
}

static void add_words(an_schemas *c, an_schema_terms terms, const json_t *names, an_schema_shape *shape) {
    an_schema_word *words = an_schema_alloc(c, &c->arena, json_object_size(names), sizeof *words);
    if (!words) return;
    const char *name;
    size_t length;
    const json_t *mark;
    json_object_keylen_foreach((json_t *)names, name, length, mark) {
        if (!an_schema_spend(c, terms.count * length / 16)) return;
        an_schema_word *word = &words[shape->word_count];
        *word = an_schema_word_of(c, name, length);
        word->place = shape->word_count;
        shape->word_count++;
        word->required = json_is_true(mark);
        word->value = rule_at(c, terms, property_schema, (place){.name = name, .length = length});
        if (word->required) shape->required_count++;
    }
    qsort(words, shape->word_count, sizeof *words, an_schema_compare_words);
    shape->words = words;
}

/* ---- Closing ---- */

/* All but the first are keywords that a lenient compile passes over, and behind which more names may be listed. */
static bool speaks_of_other_names(const json_t *schema) {
    static const char *const keywords[] = {"additionalProperties", "patternProperties", "if",          "dependencies",
                                           "dependentRequired",    "dependentSchemas",  "$dynamicRef", "$recursiveRef"};
    for (size_t i = 0; i < AN_COUNT(keywords); i++)
        if (json_object_get(schema, keywords[i])) return true;
    const json_t *rest = json_object_get(schema, "unevaluatedProperties"), *reference = json_object_get(schema, "$ref");
    return (rest && !json_is_false(rest)) || (reference && !an_references_is_pointer(reference));
}

/* An empty "properties" is how generators write a free-form object. As all of a tool's parameters, it is how they write
 * that there are none. */
static bool is_closed(const an_schemas *c, an_schema_terms terms) {
    bool has_list = false, has_names = false, is_parameters = false;
    for (size_t i = 0; i < terms.count; i++) {
        if (speaks_of_other_names(terms.schemas[i])) return false;
        const json_t *properties = json_object_get(terms.schemas[i], "properties");
        if (properties) has_list = true;
        if (json_object_size(properties)) has_names = true;
        if (terms.schemas[i] == c->only_objects) is_parameters = true;
    }
    return has_names || (has_list && is_parameters);
}

/* ---- Objects ---- */

void an_schema_fill_object(an_schemas *c, an_schema_terms terms, an_schema_shape *shape) {
    an_keywords_read_counts(terms, "minProperties", "maxProperties", shape);
    shape->others = rule_at(c, terms, property_schema, (place){0});
    shape->closed = c->closed && is_closed(c, terms);
    json_t *names = json_object();
    if (!names) an_schema_fail_for_memory(c);
    for (size_t i = 0; i < terms.count; i++)
        add_listed(c, names, json_object_get(terms.schemas[i], "properties"), terms.depths[i]);
    for (size_t i = 0; i < terms.count; i++) add_required(c, names, json_object_get(terms.schemas[i], "required"));
    add_words(c, terms, names, shape);
    json_decref(names);
}

void an_schema_order_properties(an_schemas *c, an_schema_shape *object) {
    an_schema_word **in_order = an_schema_alloc(c, &c->scratch, object->word_count, sizeof(an_schema_word *));
    if (!in_order) return;
    for (uint32_t i = 0; i < object->word_count; i++)
        in_order[object->words[i].place] = (an_schema_word *)&object->words[i];
    uint32_t required = 0;
    for (uint32_t i = object->word_count; i > 0; i--) {
        an_schema_word *word = in_order[i - 1];
        word->required_later = required;
        word->later = object->possible_count;
        if (word->required) required++;
        if (word->value->possible) object->possible_count++;
    }
    /* "minProperties" asks for more than are listed, so it allows others. */
    if (object->possible_count < object->least) object->closed = false;
}
