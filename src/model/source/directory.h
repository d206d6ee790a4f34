/* directory.h: the files of one folder. Whatever goes wrong in reading one becomes a problem under its name. */
#pragma once

#include <jansson.h>

#include "base/file.h"
#include "base/problems.h"

/* The files that were opened, as they were then. Start from {0}. */
typedef struct {
    struct an_opened_file {
        char *path;
        an_file_stamp stamp;
    } * items;
    size_t count, capacity;
} an_opened_files;

/* Fails for a file that has been rewritten since. With `replaced_too`, also for one that was replaced or deleted. */
an_code an_opened_files_check(const an_opened_files *files, bool replaced_too, an_error *error);
void an_opened_files_free(an_opened_files *files);

typedef struct {
    const char *path;
    an_problems *problems;
    an_opened_files *opened; /* where each file that is opened is noted, or NULL */
} an_model_dir;

/* It is true for a broken link too, so that an optional file that was lost is reported and not ignored. */
bool an_model_dir_has(const an_model_dir *dir, const char *name);

/* These give NULL, or false, exactly when they added an error. */
an_file *an_model_dir_open(const an_model_dir *dir, const char *name);
bool an_model_dir_read(const an_model_dir *dir, const char *name, const an_file *file, uint64_t offset, void *to,
                       size_t size);
bool an_model_dir_text(const an_model_dir *dir, const char *name, an_buffer *out);
/* A file that holds one object. Every number in it is a real, since Python writes integers of any size. */
json_t *an_model_dir_json(const an_model_dir *dir, const char *name);
