/* store.h: a folder's tensors by name, from one safetensors file or from shards. */
#pragma once

#include "model/safetensors.h"

/* Start from {0}. */
typedef struct {
    an_tensor_list tensors; /* sorted by name */
    an_file **files;
    size_t file_count;
    const char *name; /* the file to blame for a tensor that is absent */
    bool whole;       /* if not, a problem has already explained why tensors may be absent */
} an_store;

void an_store_open(const an_source *source, an_store *store);
/* NULL if there is none. */
const an_tensor *an_store_find(const an_store *store, const char *name);
/* Closes the files, and leaves the store as {0}. */
void an_store_close(an_store *store);
