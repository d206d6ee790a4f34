/* shards.h: a folder's tensors by name, from one safetensors file or from several with an index. */
#pragma once

#include "model/source/safetensors.h"

/* Start from {0}. */
typedef struct {
    an_safetensor_list tensors; /* sorted by name */
    an_file **files;
    size_t file_count;
    const char *name; /* of the one file, or of the index */
    bool complete;    /* if not, a problem has already explained why tensors may be absent */
} an_shards;

void an_shards_open(const an_model_dir *dir, an_shards *shards);
/* NULL if there is none. */
const an_safetensor *an_shards_find(const an_shards *shards, const char *name);
/* Closes the files, and leaves `shards` as {0}. */
void an_shards_close(an_shards *shards);
