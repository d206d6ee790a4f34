/* npy.h: NumPy's file of one array. */
#pragma once

#include "ir/ir.h"

typedef struct {
    an_type type;
    void *data;          /* row-major; free it */
    char written_as[16]; /* NumPy's name for the file's element type, if numbers had to be rounded from it */
} an_npy_array;

/* Reads any byte order and layout, as elements of `dtype`. A number that the type cannot hold is an error, except that
 * floats are rounded. */
an_code an_npy_read(const char *path, an_dtype dtype, an_npy_array *out, an_error *error);
an_code an_npy_write(const char *path, const an_type *type, const void *data, an_error *error);
