/* table.h: pointers by name, in the order that they were added, on jansson's hash table. Start from {0}. */
#pragma once

#include "base/json.h"

typedef struct {
    json_t *entries;
} an_table;

/* NULL if there is none. */
void *an_table_get(const an_table *table, const char *name);
/* Adds or replaces. False, with nothing changed, if memory ran out. */
bool an_table_put(an_table *table, const char *name, void *value);
/* Gives what it removed, or NULL. */
void *an_table_take(an_table *table, const char *name);

static inline size_t an_table_count(const an_table *table) { return json_object_size(table->entries); }
/* A position is NULL at the end, and lasts until its own entry is taken. */
static inline void *an_table_first(const an_table *table) { return json_object_iter(table->entries); }
static inline void *an_table_next(const an_table *table, void *at) { return json_object_iter_next(table->entries, at); }
static inline const char *an_table_name(void *at) { return json_object_iter_key(at); }
void *an_table_value(void *at);
/* The values stay the caller's to free. */
static inline void an_table_free(an_table *table) { json_decref(table->entries); }
