#include "text/jinja/value.h"

#include <string.h>

const char *an_jinja_kind_name(jinja_value value) {
    static const char *const names[] = {
        [JINJA_UNDEFINED] = "an undefined value",
        [JINJA_NONE] = "none",
        [JINJA_BOOL] = "a boolean",
        [JINJA_INT] = "an integer",
        [JINJA_FLOAT] = "a float",
        [JINJA_STRING] = "a string",
        [JINJA_LIST] = "a list",
        [JINJA_TUPLE] = "a tuple",
        [JINJA_VIEW] = "a range or a dict's view",
        [JINJA_GENERATOR] = "a generator",
        [JINJA_DICT] = "a dict",
        [JINJA_NAMESPACE] = "a namespace",
        [JINJA_LOOP] = "the loop object",
        [JINJA_MACRO] = "a macro",
        [JINJA_BUILTIN] = "a function",
    };
    return names[value.kind];
}

jinja_value an_jinja_wrong_kind(jinja_run *run, const char *operation, jinja_value value) {
    if (value.kind == JINJA_UNDEFINED && value.missing) return jinja_invalid(run, "`%s` is undefined", value.missing);
    return jinja_invalid(run, "`%s` cannot take %s", operation, an_jinja_kind_name(value));
}

void an_jinja_push(jinja_run *run, jinja_value *list, jinja_value item) {
    if (!jinja_step(run)) return;
    jinja_list_store *store = list->list;
    if (!store || list->start + list->length != store->used || store->used == store->capacity) {
        size_t capacity = 2 * an_max(list->length, 1);
        jinja_list_store *grown = an_jinja_alloc(run, sizeof *grown + capacity * sizeof item);
        if (!grown) return;
        *grown = (jinja_list_store){(jinja_value *)(grown + 1), list->length, (uint32_t)capacity};
        if (store) memcpy(grown->items, store->items + list->start, list->length * sizeof item);
        store = grown;
        list->list = grown;
        list->start = 0;
    }
    store->items[store->used++] = item;
    list->length++;
}

jinja_value an_jinja_pair(jinja_run *run, jinja_value first, jinja_value second) {
    jinja_value pair = jinja_empty(JINJA_TUPLE);
    an_jinja_push(run, &pair, first);
    an_jinja_push(run, &pair, second);
    return pair;
}

bool an_jinja_truth(jinja_value value) {
    switch (value.kind) {
    case JINJA_UNDEFINED:
    case JINJA_NONE: return false;
    case JINJA_BOOL:
    case JINJA_INT: return value.integer != 0;
    case JINJA_FLOAT: return value.real != 0;
    case JINJA_STRING:
    case JINJA_LIST:
    case JINJA_TUPLE:
    case JINJA_VIEW: return value.length != 0;
    case JINJA_DICT: return value.dict->keys.length != 0;
    case JINJA_GENERATOR:
    case JINJA_NAMESPACE:
    case JINJA_LOOP:
    case JINJA_MACRO:
    case JINJA_BUILTIN: break;
    }
    return true;
}
