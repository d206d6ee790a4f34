/* file.h: reading and writing files. They are read, never mapped, so one that shrinks or is rewritten while it is open
 * gives an error, and not a signal. Symbolic links are followed. Every message begins with the path. */
#pragma once

#include "base/memory.h"

#define AN_FILE_CHANGED "the file changed while it was in use: load it again when nothing is writing to it"

/* Which file it is, and enough to tell when it has been written to. */
typedef struct {
    uint64_t device, inode, size, links, mode;
    int64_t modified_ns, changed_ns;
} an_file_stamp;

/* False if there is no such file. */
bool an_stamp_of_path(const char *path, an_file_stamp *out);
static inline bool an_is_same_file(const an_file_stamp *a, const an_file_stamp *b) {
    return a->device == b->device && a->inode == b->inode;
}
/* Whether one file was written to between two stamps. Deleting it, or putting another in its place, does not count. */
bool an_was_rewritten(const an_file_stamp *before, const an_file_stamp *after);

typedef struct {
    int descriptor;
    uint64_t size;
    an_file_stamp stamp; /* when it was opened */
    char path[];
} an_file;

/* Refuses anything but a regular file. */
an_code an_file_open(const char *path, an_file **out, an_error *error);
void an_file_close(an_file *file);
/* Reads exactly `size` bytes, as they were when it was opened, or fails. Several threads may read one file at once. */
an_code an_file_read(const an_file *file, uint64_t offset, void *to, size_t size, an_error *error);
/* Its two halves, for many small reads. Their bytes may be trusted only after one check that follows them all. */
an_code an_file_read_unchecked(const an_file *file, uint64_t offset, void *to, size_t size, an_error *error);
an_code an_file_check_unchanged(const an_file *file, an_error *error);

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
