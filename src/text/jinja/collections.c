#include "text/jinja/collections.h"

#include "text/jinja/text.h"

/* ---- Lists ---- */

jinja_value an_jinja_iterate(jinja_run *run, jinja_value value) {
    jinja_value list = jinja_empty(JINJA_LIST);
    if (jinja_is_listed(value)) {
        list = value;
        list.kind = JINJA_LIST;
    } else if (value.kind == JINJA_DICT) {
        list = value.dict->keys;
    } else if (value.kind == JINJA_STRING) {
        for (size_t at = 0, next; at < value.length && jinja_ok(run); at = next) {
            next = an_jinja_next_character(value, at);
            an_jinja_push(run, &list, jinja_part(value, at, next));
        }
    } else if (value.kind != JINJA_UNDEFINED) {
        an_jinja_fail(run, ANNEAL_INVALID, "%s cannot be iterated", an_jinja_kind_name(value));
    }
    return list;
}

/* Merges the two sorted halves of `count` positions; the first half has `width` of them. */
static void merge(jinja_run *run, jinja_value keys, int sign, const uint32_t *from, uint32_t *to, size_t width,
                  size_t count) {
    size_t middle = an_min(width, count), left = 0, right = middle;
    for (size_t i = 0; i < count; i++) {
        bool take_left = right == count;
        if (left < middle && right < count)
            take_left = sign * an_jinja_order(run, jinja_at(keys, from[left]), jinja_at(keys, from[right])) <= 0;
        if (take_left)
            to[i] = from[left++];
        else
            to[i] = from[right++];
    }
}

jinja_value an_jinja_sort(jinja_run *run, jinja_value items, jinja_value keys, bool descending) {
    jinja_value sorted = jinja_empty(JINJA_LIST);
    size_t count = items.length;
    uint32_t *from = an_jinja_alloc(run, 2 * count * sizeof *from);
    if (!from) return sorted;
    uint32_t *to = from + count;
    for (uint32_t i = 0; i < count; i++) from[i] = i;
    for (size_t width = 1; width < count; width *= 2) {
        for (size_t at = 0; at < count; at += 2 * width)
            merge(run, keys, descending ? -1 : 1, from + at, to + at, width, an_min(2 * width, count - at));
        uint32_t *merged = to;
        to = from;
        from = merged;
    }
    for (size_t i = 0; i < count; i++) an_jinja_push(run, &sorted, jinja_at(items, from[i]));
    return sorted;
}

/* ---- Dicts ---- */

jinja_value an_jinja_dict(jinja_run *run) {
    jinja_dict *dict = an_jinja_alloc(run, sizeof *dict);
    if (!dict) return jinja_undefined();
    dict->keys = jinja_empty(JINJA_LIST);
    dict->values = jinja_empty(JINJA_LIST);
    return (jinja_value){.kind = JINJA_DICT, .dict = dict};
}

static size_t hash_key(jinja_run *run, jinja_value key) {
    /* 1, 1.0 and true are one key. */
    if (jinja_is_number(key)) return fabs(jinja_real(key)) < 1e18 ? (size_t)fabs(jinja_real(key)) : 0;
    if (key.kind == JINJA_LIST || key.kind == JINJA_DICT)
        an_jinja_fail(run, ANNEAL_INVALID, "%s cannot be a key", an_jinja_kind_name(key));
    if (key.kind != JINJA_STRING || !an_jinja_spend(run, key.length)) return 0;
    uint32_t hash = 2166136261U;
    const char *bytes = jinja_bytes(key);
    for (size_t i = 0; i < key.length; i++) hash = (hash ^ (uint8_t)bytes[i]) * 16777619U;
    return hash ^ (hash >> 16);
}

/* The key's slot, or the free one where it belongs. Each probe costs a step, which bounds the harm of collisions. */
static uint32_t *find_slot(jinja_run *run, const jinja_dict *dict, jinja_value key) {
    for (size_t at = hash_key(run, key);; at++) {
        uint32_t *slot = &dict->slots[at & (dict->slot_count - 1)];
        if (!*slot || !jinja_ok(run) || an_jinja_equal(run, jinja_at(dict->keys, *slot - 1), key)) return slot;
    }
}

static bool make_room(jinja_run *run, jinja_dict *dict) {
    if (2 * (size_t)dict->keys.length < dict->slot_count) return true;
    size_t count = an_max(2 * dict->slot_count, 8);
    uint32_t *slots = an_jinja_alloc(run, count * sizeof *slots);
    if (!slots) return false;
    dict->slots = slots;
    dict->slot_count = count;
    for (uint32_t i = 0; i < dict->keys.length; i++) *find_slot(run, dict, jinja_at(dict->keys, i)) = i + 1;
    return true;
}

jinja_value *an_jinja_get(jinja_run *run, jinja_value dict, jinja_value key) {
    if (!jinja_ok(run) || !dict.dict || !dict.dict->slot_count) return NULL;
    uint32_t position = *find_slot(run, dict.dict, key);
    return position && jinja_ok(run) ? &dict.dict->values.list->items[position - 1] : NULL;
}

void an_jinja_set(jinja_run *run, jinja_value dict, jinja_value key, jinja_value value) {
    jinja_value *old = an_jinja_get(run, dict, key);
    if (old) *old = value;
    if (old || !jinja_ok(run) || !dict.dict || !make_room(run, dict.dict)) return;
    uint32_t *slot = find_slot(run, dict.dict, key);
    an_jinja_push(run, &dict.dict->keys, key);
    an_jinja_push(run, &dict.dict->values, value);
    *slot = dict.dict->keys.length;
}

jinja_value an_jinja_entries(jinja_run *run, jinja_value dict) {
    jinja_value entries = jinja_empty(JINJA_LIST);
    for (size_t i = 0; i < dict.dict->keys.length; i++)
        an_jinja_push(run, &entries, an_jinja_pair(run, jinja_at(dict.dict->keys, i), jinja_at(dict.dict->values, i)));
    return entries;
}

/* ---- Comparing ---- */

static int order_numbers(jinja_value a, jinja_value b) {
    if (jinja_is_integer(a) && jinja_is_integer(b)) return (a.integer > b.integer) - (a.integer < b.integer);
    return (jinja_real(a) > jinja_real(b)) - (jinja_real(a) < jinja_real(b));
}

/* UTF-8 sorts by byte as it does by code point. */
static int order_strings(jinja_run *run, jinja_value a, jinja_value b) {
    size_t common = an_min(a.length, b.length);
    int order = an_jinja_spend(run, common) ? memcmp(jinja_bytes(a), jinja_bytes(b), common) : 0;
    return order ? (order > 0) - (order < 0) : (a.length > b.length) - (a.length < b.length);
}

static size_t common_items(jinja_run *run, jinja_value a, jinja_value b) {
    size_t count = 0;
    while (count < an_min(a.length, b.length) && an_jinja_equal(run, jinja_at(a, count), jinja_at(b, count))) count++;
    return count;
}

static bool equal_dicts(jinja_run *run, jinja_value a, jinja_value b) {
    for (size_t i = 0; i < a.dict->keys.length; i++) {
        const jinja_value *other = an_jinja_get(run, b, jinja_at(a.dict->keys, i));
        if (!other || !an_jinja_equal(run, jinja_at(a.dict->values, i), *other)) return false;
    }
    return a.dict->keys.length == b.dict->keys.length;
}

static bool equal_values(jinja_run *run, jinja_value a, jinja_value b) {
    if (jinja_is_number(a) && jinja_is_number(b)) return order_numbers(a, b) == 0;
    if (a.kind != b.kind) return false;
    switch (a.kind) {
    case JINJA_STRING: return a.length == b.length && order_strings(run, a, b) == 0;
    case JINJA_LIST:
    case JINJA_TUPLE:
    case JINJA_VIEW:
    case JINJA_GENERATOR: return a.length == b.length && common_items(run, a, b) == a.length;
    case JINJA_DICT: return a.dict == b.dict || equal_dicts(run, a, b);
    case JINJA_NAMESPACE: return a.dict == b.dict;
    case JINJA_LOOP: return a.loop == b.loop;
    case JINJA_MACRO: return a.macro == b.macro;
    case JINJA_BUILTIN: return a.builtin == b.builtin;
    case JINJA_UNDEFINED:
    case JINJA_NONE:
    case JINJA_BOOL:
    case JINJA_INT:
    case JINJA_FLOAT: break; /* numbers were compared above */
    }
    return true;
}

bool an_jinja_equal(jinja_run *run, jinja_value a, jinja_value b) {
    if (!an_jinja_enter(run)) return false;
    bool equal = equal_values(run, a, b);
    jinja_leave(run);
    return equal;
}

static int order_values(jinja_run *run, jinja_value a, jinja_value b) {
    if (jinja_is_number(a) && jinja_is_number(b)) return order_numbers(a, b);
    if (a.kind == b.kind && a.kind == JINJA_STRING) return order_strings(run, a, b);
    if (a.kind == b.kind && (a.kind == JINJA_LIST || a.kind == JINJA_TUPLE)) {
        size_t at = common_items(run, a, b);
        if (at < an_min(a.length, b.length)) return an_jinja_order(run, jinja_at(a, at), jinja_at(b, at));
        return (a.length > b.length) - (a.length < b.length);
    }
    an_jinja_fail(run, ANNEAL_INVALID, "%s and %s have no order", an_jinja_kind_name(a), an_jinja_kind_name(b));
    return 0;
}

int an_jinja_order(jinja_run *run, jinja_value a, jinja_value b) {
    if (!an_jinja_enter(run)) return 0;
    int order = order_values(run, a, b);
    jinja_leave(run);
    return order;
}
