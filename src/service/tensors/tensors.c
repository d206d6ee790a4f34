#include "service/tensors/tensors.h"

#include <stdlib.h>

#include "api/program.h"

an_bytes *an_bytes_new(size_t length) {
    an_bytes *bytes = malloc(sizeof *bytes + length);
    if (!bytes) return NULL;
    atomic_init(&bytes->users, 1);
    bytes->length = length;
    return bytes;
}

void an_bytes_release(an_bytes *bytes) {
    if (bytes && atomic_fetch_sub(&bytes->users, 1) == 1) free(bytes);
}

an_code an_item_copy(an_item *to, const char *name, const an_item *from, an_error *error) {
    char *own = name ? strdup(name) : NULL;
    if (name && !own) return an_no_memory(error);
    *to = (an_item){own, from->type, from->bytes};
    if (to->bytes) atomic_fetch_add(&to->bytes->users, 1);
    return ANNEAL_OK;
}

void an_item_free(an_item *item) {
    free(item->name);
    an_bytes_release(item->bytes);
    *item = (an_item){0};
}

an_code an_items_add(an_items *items, const char *name, const an_item *from, an_error *error) {
    if (!an_reserve(&items->at, &items->capacity, items->count + 1, sizeof *items->at)) return an_no_memory(error);
    AN_TRY(an_item_copy(&items->at[items->count], name, from, error));
    items->count++;
    return ANNEAL_OK;
}

an_code an_items_add_new(an_items *items, const char *name, const an_type *type, void **data, an_error *error) {
    AN_TRY(an_items_add(items, name, &(an_item){.type = *type}, error));
    an_bytes *bytes = an_bytes_new(an_type_bytes(type));
    items->at[items->count - 1].bytes = bytes;
    *data = bytes ? bytes->data : NULL;
    return bytes ? ANNEAL_OK : an_no_memory(error);
}

an_code an_items_add_all(an_items *items, const an_items *from, an_error *error) {
    for (size_t i = 0; i < from->count; i++) AN_TRY(an_items_add(items, from->at[i].name, &from->at[i], error));
    return ANNEAL_OK;
}

uint64_t an_items_bytes(const an_items *items) {
    uint64_t total = 0;
    for (size_t i = 0; i < items->count; i++) total += items->at[i].bytes ? items->at[i].bytes->length : 0;
    return total;
}

void an_items_free(an_items *items) {
    for (size_t i = 0; i < items->count; i++) an_item_free(&items->at[i]);
    free(items->at);
    *items = (an_items){0};
}

anneal_tensor *an_items_to_public(const an_item *items, size_t count) {
    anneal_tensor *tensors = calloc(count + 1, sizeof *tensors);
    if (!tensors) return NULL;
    for (size_t i = 0; i < count; i++) {
        const an_item *item = &items[i];
        tensors[i] = (anneal_tensor){
            item->name,      an_dtype_to_public(item->type.dtype),   item->type.rank,
            item->type.dims, item->bytes ? item->bytes->data : NULL, item->bytes ? item->bytes->length : 0};
    }
    return tensors;
}

an_type an_port_type(const anneal_port *port) { return an_ports_type_of(port); }

bool an_dtype_is_public(an_dtype dtype) { return an_dtype_from_public(an_dtype_to_public(dtype)) == dtype; }
