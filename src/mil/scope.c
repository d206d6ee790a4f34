#include "mil/scope.h"

#include <stdlib.h>
#include <string.h>

#include "base/assert.h"

struct an_scope_entry {
    an_value *value;
    size_t length;  /* of its name */
    size_t earlier; /* the position of the entry before it in its bucket plus one, or 0 */
    uint64_t hash;
};

/* The seed differs from run to run, so a file cannot be written to fill one bucket. */
static uint64_t hash_name(const char *name, size_t length) {
    uint64_t hash = (uintptr_t)&hash_name;
    for (size_t i = 0; i < length; i++) {
        hash = (hash ^ (unsigned char)name[i]) * 0x9E3779B97F4A7C15U;
        hash ^= hash >> 32;
    }
    return hash;
}

static size_t *bucket(const an_scope *scope, uint64_t hash) {
    return &scope->buckets[hash & (scope->bucket_count - 1)];
}

an_value *an_scope_find(const an_scope *scope, const char *name, size_t length) {
    uint64_t hash = hash_name(name, length);
    for (size_t at = scope->count ? *bucket(scope, hash) : 0; at; at = scope->entries[at - 1].earlier) {
        const struct an_scope_entry *entry = &scope->entries[at - 1];
        if (entry->hash == hash && entry->length == length && memcmp(entry->value->name, name, length) == 0)
            return entry->value;
    }
    return NULL;
}

static void chain(an_scope *scope, size_t position) {
    size_t *latest = bucket(scope, scope->entries[position].hash);
    scope->entries[position].earlier = *latest;
    *latest = position + 1;
}

static bool grow(an_scope *scope) {
    size_t count = an_max(256, 4 * scope->bucket_count);
    size_t *buckets = calloc(count, sizeof *buckets);
    if (!buckets) return false;
    free(scope->buckets);
    scope->buckets = buckets;
    scope->bucket_count = count;
    for (size_t i = 0; i < scope->count; i++) chain(scope, i);
    return true;
}

bool an_scope_define(an_scope *scope, an_value *value) {
    if (!an_reserve(&scope->entries, &scope->capacity, scope->count + 1, sizeof *scope->entries)) return false;
    if (scope->count == scope->bucket_count && !grow(scope)) return false;
    size_t length = strlen(value->name);
    scope->entries[scope->count] =
        (struct an_scope_entry){.value = value, .length = length, .hash = hash_name(value->name, length)};
    chain(scope, scope->count);
    scope->count++;
    return true;
}

void an_scope_forget(an_scope *scope, size_t mark) {
    AN_ASSERT(mark <= scope->count);
    while (scope->count > mark) {
        scope->count--;
        const struct an_scope_entry *entry = &scope->entries[scope->count];
        *bucket(scope, entry->hash) = entry->earlier;
    }
}

void an_scope_free(an_scope *scope) {
    free(scope->entries);
    free(scope->buckets);
    *scope = (an_scope){0};
}
