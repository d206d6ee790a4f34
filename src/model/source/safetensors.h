/* safetensors.h: the list of tensors in one file, checked against every rule of the format.
 *
 *   [ N: 64 bits, little-endian ][ N bytes of JSON: name -> dtype, shape, data_offsets ][ the tensors, back to back ]
 */
#pragma once

#include "model/source/directory.h"

typedef struct {
    const char *name;
    const char *dtype; /* as the format spells it */
    const uint64_t *dims;
    size_t rank;
    const char *file_name;
    const an_file *file;
    uint64_t offset, bytes; /* the offset is from the start of the file */
} an_safetensor;

bool an_safetensor_has_shape(const an_safetensor *tensor, const uint64_t *dims, size_t rank);

/* Start from {0}. */
typedef struct {
    an_safetensor *items;
    size_t count, capacity;
    an_arena arena; /* names and dimensions */
} an_safetensor_list;

/* Appends the file's tensors, which refer to `name` and `file`. Gives false if some could not be listed. Problems with
 * their layout alone, such as a file that was cut short, leave the list complete. */
bool an_safetensors_list(const an_model_dir *dir, const char *name, const an_file *file, an_safetensor_list *list);
