#include "service/core/table.h"

static void *pointer_of(const json_t *entry) { return (void *)(intptr_t)json_integer_value(entry); }

void *an_table_get(const an_table *table, const char *name) {
    return pointer_of(json_object_get(table->entries, name));
}

bool an_table_put(an_table *table, const char *name, void *value) {
    if (!table->entries) table->entries = json_object();
    return json_object_set_new_nocheck(table->entries, name, json_integer((intptr_t)value)) == 0;
}

void *an_table_take(an_table *table, const char *name) {
    void *value = an_table_get(table, name);
    if (value) json_object_del(table->entries, name);
    return value;
}

void *an_table_value(void *at) { return pointer_of(json_object_iter_value(at)); }
