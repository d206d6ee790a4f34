/* struct_json.h: a struct as JSON and back, from one table of its fields, so that both directions agree. */
#pragma once

#include "base/json.h"

typedef enum {
    AN_FLAG_FIELD,
    AN_WHOLE_FIELD,    /* of 1, 4 or 8 bytes */
    AN_REAL_FIELD,     /* a float or a double; it need not be finite */
    AN_TEXT_FIELD,     /* a pointer, which is read as "" if absent */
    AN_OPTIONAL_FIELD, /* a pointer to text, or NULL */
    AN_CHARS_FIELD,    /* an array that holds text */
    AN_SIZED_FIELD,    /* a pointer to text, with a length */
    AN_LIST_FIELD,     /* a pointer to items, with a count */
} an_struct_field_kind;

typedef struct an_struct_field an_struct_field;
struct an_struct_field {
    const char *name; /* NULL ends a table */
    an_struct_field_kind kind;
    size_t offset, size; /* the size is the field's, or an item's */
    size_t count_offset; /* of a size_t */
    const an_struct_field *items;
};

#define AN_FIELD(type, kind, name)                                                                                     \
    { #name, AN_##kind##_FIELD, offsetof(type, name), sizeof(((type *)0)->name), 0, NULL }
#define AN_SIZED(type, name, length)                                                                                   \
    { #name, AN_SIZED_FIELD, offsetof(type, name), 1, offsetof(type, length), NULL }
#define AN_LIST(type, name, count, items)                                                                              \
    { #name, AN_LIST_FIELD, offsetof(type, name), sizeof(*((type *)0)->name), offsetof(type, count), items }

/* NULL if memory ran out. */
json_t *an_struct_to_json(const an_struct_field *fields, const void *from);
/* Numbers that are absent stay as they are, and unknown fields are passed over, so versions can differ. What `to` then
 * points to is in the arena. False if memory ran out. */
bool an_struct_from_json(const an_struct_field *fields, const json_t *from, void *to, an_arena *arena);
