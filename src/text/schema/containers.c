/* containers.c: arrays and objects. What lies at one place inside must meet what each term says about that place. */
#include <stdlib.h>

#include "base/json.h"
#include "text/schema/compiler.h"

typedef struct {
    const char *name; /* of a property; NULL for all that no term names */
    size_t index;     /* of an item; SIZE_MAX for all past the first few */
} place;

typedef const json_t *schema_at_fn(const json_t *schema, place at);

static const an_rule *rule_at(an_schemas *c, an_terms terms, schema_at_fn *schema_at, place at) {
    const json_t *found[AN_MOST_TERMS];
    for (size_t i = 0; i < terms.count; i++) found[i] = schema_at(terms.schemas[i], at);
    return an_rule_for(c, found, terms.count);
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

void an_shape_array(an_schemas *c, an_terms terms, an_shape *shape) {
    an_read_counts(terms, "minItems", "maxItems", shape);
    size_t count = 0;
    for (size_t i = 0; i < terms.count; i++) count = an_max(count, json_array_size(first_items(terms.schemas[i])));
    const an_rule **items = an_schema_alloc(c, &c->arena, count, sizeof(an_rule *));
    for (; items && shape->item_count < count; shape->item_count++)
        items[shape->item_count] = rule_at(c, terms, item_schema, (place){.index = shape->item_count});
    shape->items = items;
    shape->others = rule_at(c, terms, item_schema, (place){.index = SIZE_MAX});
}

static const json_t *property_schema(const json_t *schema, place at) {
    const json_t *own = at.name ? json_object_get(json_object_get(schema, "properties"), at.name) : NULL;
    /* patternProperties, where it is passed over, leaves open which names are the additional ones. */
    return own || json_object_get(schema, "patternProperties") ? own : json_object_get(schema, "additionalProperties");
}

/* Adds to an object that says of each name whether it is required. */
static json_t *add_names(an_schemas *c, json_t *names, const json_t *schema) {
    const json_t *properties = json_object_get(schema, "properties"), *required = json_object_get(schema, "required");
    if (!an_schema_spend(c, 16 * (json_object_size(properties) + json_array_size(required)))) return names;
    for (void *at = json_object_iter((json_t *)properties); at; at = json_object_iter_next((json_t *)properties, at))
        if (!json_object_get(names, json_object_iter_key(at)))
            names = an_json_put(names, json_object_iter_key(at), json_false());
    for (size_t i = 0; i < json_array_size(required); i++)
        names = an_json_put(names, json_string_value(json_array_get(required, i)), json_true());
    return names;
}

static bool any_has(an_terms terms, const char *keyword) {
    for (size_t i = 0; i < terms.count; i++)
        if (json_object_get(terms.schemas[i], keyword)) return true;
    return false;
}

void an_shape_object(an_schemas *c, an_terms terms, an_shape *shape) {
    an_read_counts(terms, "minProperties", "maxProperties", shape);
    shape->others = rule_at(c, terms, property_schema, (place){0});
    shape->closed = c->closed && any_has(terms, "properties") && !any_has(terms, "additionalProperties") &&
                    !any_has(terms, "patternProperties");
    json_t *names = json_object();
    for (size_t i = 0; i < terms.count; i++) names = add_names(c, names, terms.schemas[i]);
    if (!names) an_schema_fail(c, ANNEAL_NO_MEMORY, "out of memory");
    an_word *words = an_schema_alloc(c, &c->arena, json_object_size(names), sizeof *words);
    for (void *at = json_object_iter(names); words && at; at = json_object_iter_next(names, at)) {
        const char *name = json_object_iter_key(at);
        an_word *word = &words[shape->word_count++];
        *word = an_word_of(c, name, strlen(name));
        if (!an_schema_spend(c, terms.count * word->length / 16)) break;
        word->required = json_is_true(json_object_iter_value(at));
        word->value = rule_at(c, terms, property_schema, (place){.name = name});
        shape->required_count += word->required;
    }
    if (words) qsort(words, shape->word_count, sizeof *words, an_compare_words);
    shape->words = words;
    json_decref(names);
}
