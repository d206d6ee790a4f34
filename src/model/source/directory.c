#include "model/source/directory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/json.h"

enum { LARGEST_TEXT = 16 << 20 };

static char *locate(const an_model_dir *dir, const char *name) {
    char *path = an_path_join(dir->path, name);
    if (!path) an_problems_add(dir->problems, ANNEAL_NO_MEMORY, name, "out of memory");
    return path;
}

/* A problem names its file already, so the path that begins the message is dropped. */
static void report(const an_model_dir *dir, const char *name, const char *path, const an_error *error) {
    size_t length = strlen(path);
    bool prefixed = strncmp(error->message, path, length) == 0 && strncmp(error->message + length, ": ", 2) == 0;
    an_problems_add(dir->problems, error->code, name, "%s", error->message + (prefixed ? length + 2 : 0));
}

bool an_model_dir_has(const an_model_dir *dir, const char *name) {
    char *path = locate(dir, name);
    struct stat status;
    bool found = path && (lstat(path, &status) == 0 || (errno != ENOENT && errno != ENOTDIR));
    free(path);
    return found;
}

bool an_model_dir_read(const an_model_dir *dir, const char *name, const an_file *file, uint64_t offset, void *to,
                       size_t size) {
    an_error error;
    if (an_file_read(file, offset, to, size, &error) == ANNEAL_OK) return true;
    report(dir, name, file->path, &error);
    return false;
}

static bool check_not_lfs_pointer(const an_model_dir *dir, const char *name, const an_file *file) {
    static const char pointer[] = "version https://git-lfs";
    char start[sizeof pointer] = {0};
    if (!an_model_dir_read(dir, name, file, 0, start, an_min(file->size, sizeof start - 1))) return false;
    if (strcmp(start, pointer) != 0) return true;
    an_problems_add(dir->problems, ANNEAL_INVALID, name,
                    "found a Git LFS pointer, expected the file itself: run `git lfs pull` in the folder");
    return false;
}

static bool note_opened(const an_model_dir *dir, const char *name, const an_file *file) {
    an_opened_files *files = dir->opened;
    if (!files) return true;
    if (!an_reserve(&files->items, &files->capacity, files->count + 1, sizeof *files->items)) {
        an_problems_add(dir->problems, ANNEAL_NO_MEMORY, name, "out of memory");
        return false;
    }
    char *path = locate(dir, name);
    if (!path) return false;
    files->items[files->count++] = (struct an_opened_file){.path = path, .stamp = file->stamp};
    return true;
}

an_code an_opened_files_check(const an_opened_files *files, bool replaced_too, an_error *error) {
    for (size_t i = 0; i < files->count; i++) {
        const struct an_opened_file *file = &files->items[i];
        an_file_stamp now;
        bool same = an_stamp_of_path(file->path, &now) && an_is_same_file(&file->stamp, &now);
        bool changed = same ? an_was_rewritten(&file->stamp, &now) : replaced_too;
        if (changed) return an_fail(error, ANNEAL_IO, "%s: " AN_FILE_CHANGED, file->path);
    }
    return ANNEAL_OK;
}

void an_opened_files_free(an_opened_files *files) {
    for (size_t i = 0; i < files->count; i++) free(files->items[i].path);
    free(files->items);
    *files = (an_opened_files){0};
}

an_file *an_model_dir_open(const an_model_dir *dir, const char *name) {
    char *path = locate(dir, name);
    if (!path) return NULL;
    an_file *file;
    an_error error;
    if (an_file_open(path, &file, &error) != ANNEAL_OK) {
        report(dir, name, path, &error);
    } else if (!check_not_lfs_pointer(dir, name, file) || !note_opened(dir, name, file)) {
        an_file_close(file);
        file = NULL;
    }
    free(path);
    return file;
}

bool an_model_dir_text(const an_model_dir *dir, const char *name, an_buffer *out) {
    an_file *file = an_model_dir_open(dir, name);
    if (!file) return false;
    an_error error;
    bool read = an_read_text(file->path, LARGEST_TEXT, out, &error) == ANNEAL_OK;
    if (!read) report(dir, name, file->path, &error);
    an_file_close(file);
    return read;
}

json_t *an_model_dir_json(const an_model_dir *dir, const char *name) {
    an_buffer text;
    if (!an_model_dir_text(dir, name, &text)) return NULL;
    json_error_t error;
    json_t *value;
    size_t flags = JSON_DECODE_INT_AS_REAL | JSON_DECODE_ANY;
    an_code code = an_json_parse(text.data, text.length, flags | JSON_REJECT_DUPLICATES, &value, &error);
    if (code == ANNEAL_INVALID && json_error_code(&error) == json_error_duplicate_key) {
        an_problems_add(dir->problems, ANNEAL_OK, name, "line %d: %s; the last one counts", error.line, error.text);
        code = an_json_parse(text.data, text.length, flags, &value, &error);
    }
    an_buffer_free(&text);
    if (json_is_object(value)) return value;
    if (value)
        an_problems_add(dir->problems, ANNEAL_INVALID, name, "found another kind of JSON value, expected an object");
    else
        an_problems_add(dir->problems, code, name, "not valid JSON: line %d, column %d: %s", error.line, error.column,
                        error.text);
    json_decref(value);
    return NULL;
}
