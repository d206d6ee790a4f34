/* tensors.h: named tensors whose bytes are shared, so that the store, a pipeline and a submission copy none. */
#pragma once

#include <stdatomic.h>

#include "ir/type.h"

enum { AN_LONGEST_NAME = 128 };

/* Never changed once shared. */
typedef struct {
    atomic_size_t users;
    size_t length;
    char data[];
} an_bytes;

/* With one user. NULL if memory ran out. */
an_bytes *an_bytes_new(size_t length);
/* Accepts NULL. */
void an_bytes_release(an_bytes *bytes);

typedef struct {
    char *name;      /* or NULL */
    an_type type;    /* a size may be AN_UNKNOWN only where there are no bytes */
    an_bytes *bytes; /* NULL in a description */
} an_item;

/* Copies the name and shares the bytes. */
an_code an_item_copy(an_item *to, const char *name, const an_item *from, an_error *error);
void an_item_free(an_item *item);

/* Start from {0}. */
typedef struct {
    an_item *at;
    size_t count, capacity;
} an_items;

/* Each adds a copy under that name; the second with new bytes, for the caller to fill. */
an_code an_items_add(an_items *items, const char *name, const an_item *from, an_error *error);
an_code an_items_add_new(an_items *items, const char *name, const an_type *type, void **data, an_error *error);
an_code an_items_add_all(an_items *items, const an_items *from, an_error *error);
uint64_t an_items_bytes(const an_items *items);
void an_items_free(an_items *items);

/* The tensors as the library takes them, pointing into the items. To be freed; NULL if memory ran out. */
anneal_tensor *an_items_to_public(const an_item *items, size_t count);

an_type an_port_type(const anneal_port *port);
/* Whether callers can pass and receive it. */
bool an_dtype_is_public(an_dtype dtype);
