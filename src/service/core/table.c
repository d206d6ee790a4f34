#include "service/core/table.h"

#include <errno.h>
#include <stdio.h>
#include <sys/random.h>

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

an_code an_new_name(an_random_name *out, an_error *error) {
    uint8_t bytes[sizeof out->text / 2];
    if (getentropy(bytes, sizeof bytes) != 0) return an_fail_errno(error, errno, "the system's random numbers");
    for (size_t i = 0; i < sizeof bytes; i++) (void)snprintf(out->text + 2 * i, 3, "%02x", bytes[i]);
    return ANNEAL_OK;
}
