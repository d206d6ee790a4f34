/* file.h: files. They are read, never mapped, so one that shrinks gives an error instead of a signal.
 * Symbolic links are followed. Every message begins with the path. */
#pragma once

#include "base/memory.h"

typedef struct {
    int descriptor;
    uint64_t size;
    char path[];
} an_file;

/* Refuses anything but a regular file. */
an_code an_file_open(const char *path, an_file **out, an_error *error);
void an_file_close(an_file *file);
/* Reads exactly `size` bytes. Several threads may read one file at once. */
an_code an_file_read(const an_file *file, uint64_t offset, void *to, size_t size, an_error *error);

/* A whole file of at most `limit` bytes, less any UTF-8 byte order mark. Free it with an_buffer_free. */
an_code an_read_text(const char *path, size_t limit, an_buffer *out, an_error *error);

/* Makes the folders on the way to `path` that are missing. */
an_code an_make_parents(const char *path, an_error *error);
/* Makes or replaces a file, and its folders. After a failure the old one is as it was. */
an_code an_write_file(const char *path, const void *bytes, size_t size, an_error *error);

/* Whether a path is relative, not empty and free of "..". Only its text is judged: symbolic links are followed, since a
 * Hugging Face snapshot is made of them. */
bool an_path_stays_inside(const char *path);
/* The same place, whatever the working folder later is. To be freed; NULL if memory ran out. */
char *an_absolute_path(const char *path);
/* "folder/name", to be freed; NULL if memory ran out. */
char *an_path_join(const char *folder, const char *name);
