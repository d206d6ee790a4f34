/* scope.h: the values that are visible by name while a function is read. Start from {0}. */
#pragma once

#include "ir/ir.h"

typedef struct {
    struct an_scope_entry *entries; /* in the order of definition */
    size_t count, capacity;
    size_t *buckets; /* each the position of its latest entry plus one, or 0 */
    size_t bucket_count;
} an_scope;

/* The latest value of that name, or NULL. */
an_value *an_scope_find(const an_scope *scope, const char *name, size_t length);
/* False if memory ran out. */
bool an_scope_define(an_scope *scope, an_value *value);
/* Forgets what was defined since the mark was taken, as the end of a block does. */
static inline size_t an_scope_mark(const an_scope *scope) { return scope->count; }
void an_scope_forget(an_scope *scope, size_t mark);
/* Leaves it empty and fit for use. */
void an_scope_free(an_scope *scope);
