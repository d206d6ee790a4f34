#include "text/constraint/schema/settle.h"

#include "text/constraint/schema/containers.h"
#include "text/constraint/schema/merge.h"
#include "text/constraint/schema/numbers.h"
#include "text/constraint/schema/words.h"

enum { DEEPEST_PROOF = 8 };

/* ---- Which shapes some finite value has ---- */

static bool is_possible_array(const an_schema_shape *array) {
    for (uint32_t i = 0; i < array->least && i <= array->item_count; i++)
        if (!an_schema_item_rule(array, i)->possible) return false;
    return array->least <= array->most;
}

static bool is_possible_object(const an_schema_shape *object) {
    uint32_t available = 0;
    for (const an_schema_word *word = object->words; word < object->words + object->word_count; word++) {
        if (word->required && !word->value->possible) return false;
        if (word->value->possible) available++;
    }
    return an_max(object->least, object->required_count) <= object->most &&
           (available >= object->least || object->others->possible);
}

/* Gives whether the rule has just been found to be possible. */
static bool learn(an_schemas *c, an_schema_rule *rule) {
    bool learnt = false;
    for (an_schema_shape *shape = rule->shapes; shape < rule->shapes + rule->count; shape++) {
        if (!an_schema_spend(c, 1 + shape->word_count + shape->item_count)) return false;
        if (!shape->possible && shape->kind >= AN_IS_ARRAY)
            shape->possible = shape->kind == AN_IS_ARRAY ? is_possible_array(shape) : is_possible_object(shape);
        if (!shape->possible || rule->possible) continue;
        rule->possible = true;
        learnt = true;
    }
    return learnt;
}

/* ---- oneOf, which is anyOf if its branches have no value in common. False here means only "not proved". ---- */

static bool rules_are_disjoint(an_schemas *c, const an_schema_rule *a, const an_schema_rule *b, int depth);

static bool magnitudes_are_disjoint(const an_schema_magnitudes *a, const an_schema_magnitudes *b) {
    return !a->possible || !b->possible || an_schema_compare_decimals(a->most, b->least) < 0 ||
           an_schema_compare_decimals(b->most, a->least) < 0;
}

static bool strings_are_disjoint(an_schemas *c, const an_schema_shape *a, const an_schema_shape *b) {
    if (!a->words || !b->words) return false;
    for (uint32_t i = 0; i < a->word_count; i++)
        if (!an_schema_spend(c, a->words[i].length / 16) || an_schema_find_word(b, &a->words[i])) return false;
    return true;
}

/* Whether `a` must have a property that `b` does not allow in that form. */
static bool is_discriminated(an_schemas *c, const an_schema_shape *a, const an_schema_shape *b, int depth) {
    for (const an_schema_word *word = a->words; word < a->words + a->word_count; word++) {
        if (!word->required || !an_schema_spend(c, word->length / 16)) continue;
        const an_schema_word *other = an_schema_find_word(b, word);
        if (rules_are_disjoint(c, word->value, other ? other->value : b->others, depth + 1)) return true;
    }
    return false;
}

static bool shapes_are_disjoint(an_schemas *c, const an_schema_shape *a, const an_schema_shape *b, int depth) {
    if (!an_schema_spend(c, 1 + a->word_count + b->word_count)) return false;
    if (!a->possible || !b->possible || a->kind != b->kind || a->most < b->least || b->most < a->least) return true;
    switch (a->kind) {
    case AN_IS_NUMBER:
        return magnitudes_are_disjoint(&a->signs[0], &b->signs[0]) &&
               magnitudes_are_disjoint(&a->signs[1], &b->signs[1]);
    case AN_IS_STRING: return strings_are_disjoint(c, a, b);
    case AN_IS_OBJECT: return is_discriminated(c, a, b, depth) || is_discriminated(c, b, a, depth);
    case AN_IS_NULL:
    case AN_IS_TRUE:
    case AN_IS_FALSE:
    case AN_IS_ARRAY:
    case AN_JSON_KINDS: break;
    }
    return false;
}

static bool all_are_disjoint(an_schemas *c, const an_schema_shape *a, size_t a_count, const an_schema_shape *b,
                             size_t b_count, int depth) {
    for (size_t i = 0; i < a_count; i++)
        for (size_t j = 0; j < b_count; j++)
            if (!shapes_are_disjoint(c, &a[i], &b[j], depth)) return false;
    return true;
}

static bool rules_are_disjoint(an_schemas *c, const an_schema_rule *a, const an_schema_rule *b, int depth) {
    return depth < DEEPEST_PROOF && all_are_disjoint(c, a->shapes, a->count, b->shapes, b->count, depth);
}

static void check_one_of(an_schemas *c, const an_schema_one_of *one) {
    const an_schema_shape *shapes = one->rule->shapes;
    const size_t *starts = one->starts;
    for (size_t i = 1; i < one->count; i++)
        if (!all_are_disjoint(c, shapes + starts[0], starts[i] - starts[0], shapes + starts[i],
                              starts[i + 1] - starts[i], 0))
            an_schema_fail(c, ANNEAL_UNSUPPORTED,
                           "the keyword \"oneOf\" can be enforced only if its branches differ in type, in range or "
                           "in a required constant; use \"anyOf\"");
}

void an_schema_settle(an_schemas *c) {
    /* Backwards, since a rule is made before those inside it. */
    for (bool learnt = true; learnt;) {
        learnt = false;
        for (size_t i = c->job_count; i > 0; i--)
            if (learn(c, c->jobs[i - 1].rule)) learnt = true;
    }
    for (size_t i = 0; i < c->one_of_count; i++) check_one_of(c, &c->one_ofs[i]);
    for (size_t i = 0; i < c->job_count && c->code == ANNEAL_OK; i++) {
        an_schema_rule *rule = c->jobs[i].rule;
        an_schema_merge_strings(c, rule);
        for (an_schema_shape *shape = rule->shapes; shape < rule->shapes + rule->count; shape++) {
            if (shape->kind == AN_IS_OBJECT) an_schema_order_properties(c, shape);
            if (shape > rule->shapes && shape[-1].kind == shape->kind) c->branches++;
        }
    }
}
