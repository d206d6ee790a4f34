#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LARGEST_TRANSFER = 1 << 30 }; /* macOS refuses a read or a write of 2 GiB */

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

/* It wraps for a time that is centuries away, which does no harm to a test for equality. */
static int64_t nanoseconds(struct timespec time) {
    return (int64_t)((uint64_t)time.tv_sec * 1000000000U + (uint64_t)time.tv_nsec);
}

static an_file_stamp stamp_of(const struct stat *status) {
    return (an_file_stamp){.device = (uint64_t)status->st_dev,
                           .inode = status->st_ino,
                           .size = (uint64_t)status->st_size,
                           .links = status->st_nlink,
                           .mode = status->st_mode,
                           .modified_ns = nanoseconds(status->st_mtim),
                           .changed_ns = nanoseconds(status->st_ctim)};
}

bool an_stamp_of_path(const char *path, an_file_stamp *out) {
    struct stat status;
    if (stat(path, &status) != 0) return false;
    *out = stamp_of(&status);
    return true;
}

bool an_was_rewritten(const an_file_stamp *before, const an_file_stamp *after) {
    if (before->size != after->size || before->modified_ns != after->modified_ns) return true;
    /* A copy can put the time of modification back, but not the time of change. A new link or mode also moves the time
     * of change, and rewrites nothing. */
    return before->changed_ns != after->changed_ns && before->links == after->links && before->mode == after->mode;
}

static an_code measure(an_file *file, an_error *error) {
    struct stat status;
    if (file->descriptor < 0 || fstat(file->descriptor, &status) != 0) return an_fail_errno(error, errno, file->path);
    if (!S_ISREG(status.st_mode)) return an_fail(error, ANNEAL_INVALID, "%s: not a regular file", file->path);
    file->size = (uint64_t)status.st_size;
    file->stamp = stamp_of(&status);
    return ANNEAL_OK;
}

/* A write changes the file's times before it changes any byte. So a check after reading finds every write that has
 * begun since the file was opened. */
an_code an_file_check_unchanged(const an_file *file, an_error *error) {
    struct stat status;
    if (fstat(file->descriptor, &status) != 0) return an_fail_errno(error, errno, file->path);
    an_file_stamp now = stamp_of(&status);
    if (!an_was_rewritten(&file->stamp, &now)) return ANNEAL_OK;
    return an_fail(error, ANNEAL_IO, "%s: " AN_FILE_CHANGED, file->path);
}

an_code an_file_open(const char *path, an_file **out, an_error *error) {
    *out = NULL;
    size_t path_size = strlen(path) + 1;
    an_file *file = malloc(sizeof *file + path_size);
    if (!file) return an_no_memory(error);
    memcpy(file->path, path, path_size);
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    an_code code = measure(file, error);
    if (code == ANNEAL_OK)
        *out = file;
    else
        an_file_close(file);
    return code;
}

void an_file_close(an_file *file) {
    if (file && file->descriptor >= 0) close(file->descriptor);
    free(file);
}

an_code an_file_read_unchecked(const an_file *file, uint64_t offset, void *to, size_t size, an_error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t got =
            pread(file->descriptor, (char *)to + done, an_min(size - done, LARGEST_TRANSFER), (off_t)(offset + done));
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) return an_fail_errno(error, errno, file->path);
        if (got == 0) {
            AN_TRY(an_file_check_unchanged(file, error));
            return an_fail(error, ANNEAL_IO, "%s: the file ends before byte %" PRIu64, file->path, offset + size);
        }
        done += (size_t)got;
    }
    return ANNEAL_OK;
}

an_code an_file_read(const an_file *file, uint64_t offset, void *to, size_t size, an_error *error) {
    AN_TRY(an_file_read_unchecked(file, offset, to, size, error));
    return an_file_check_unchanged(file, error);
}

static an_code read_whole(const an_file *file, size_t limit, an_buffer *out, an_error *error) {
    if (file->size > limit)
        return an_fail(error, ANNEAL_LIMIT, "%s: the file has %" PRIu64 " bytes, expected at most %zu", file->path,
                       file->size, limit);
    char start[3] = {0};
    AN_TRY(an_file_read(file, 0, start, an_min(file->size, sizeof start), error));
    size_t skip = memcmp(start, "\xEF\xBB\xBF", sizeof start) == 0 ? sizeof start : 0;
    size_t length = file->size - skip;
    if (!an_reserve(&out->data, &out->capacity, length + 1, 1)) return an_no_memory(error);
    out->length = length;
    out->data[length] = '\0';
    return an_file_read(file, skip, out->data, length, error);
}

an_code an_read_text(const char *path, size_t limit, an_buffer *out, an_error *error) {
    *out = (an_buffer){0};
    an_file *file;
    AN_TRY(an_file_open(path, &file, error));
    an_code code = read_whole(file, limit, out, error);
    an_file_close(file);
    if (code != ANNEAL_OK) an_buffer_free(out);
    return code;
}

an_code an_make_parents(const char *path, an_error *error) {
    char *folder = strdup(path);
    if (!folder) return an_no_memory(error);
    an_code code = ANNEAL_OK;
    char *first = *folder == '/' ? folder + 1 : folder;
    for (char *slash = strchr(first, '/'); slash && code == ANNEAL_OK; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        struct stat status;
        if (stat(folder, &status) != 0 && mkdir(folder, 0777) != 0 && errno != EEXIST)
            code = an_fail_errno(error, errno, folder);
        *slash = '/';
    }
    free(folder);
    return code;
}

/* Gives 0 or an errno. */
static int write_new(const char *path, const char *bytes, size_t size) {
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (descriptor < 0) return errno;
    int failure = 0;
    for (size_t done = 0; done < size && !failure;) {
        ssize_t put = write(descriptor, bytes + done, an_min(size - done, LARGEST_TRANSFER));
        if (put >= 0) done += (size_t)put;
        if (put < 0 && errno != EINTR) failure = errno;
    }
    /* Without this, a power cut after the rename could leave an empty file. */
    if (!failure && fsync(descriptor) != 0 && errno != EINVAL) failure = errno;
    if (close(descriptor) != 0 && !failure) failure = errno;
    return failure;
}

an_code an_write_file(const char *path, const void *bytes, size_t size, an_error *error) {
    AN_TRY(an_make_parents(path, error));
    an_buffer partial = {0};
    an_buffer_printf(&partial, "%s~%ld", path, (long)getpid());
    if (!partial.data) return an_no_memory(error);
    int failure = write_new(partial.data, bytes, size);
    if (!failure && rename(partial.data, path) != 0) failure = errno;
    if (failure) unlink(partial.data);
    an_buffer_free(&partial);
    return failure ? an_fail_errno(error, failure, path) : ANNEAL_OK;
}

bool an_path_stays_inside(const char *path) {
    const char *part = path;
    while (*part) {
        size_t length = strcspn(part, "/");
        if (an_text_is(part, length, "..")) return false;
        part += length;
        if (*part == '/') part++;
    }
    return path[0] && path[0] != '/';
}

char *an_path_join(const char *folder, const char *name) {
    an_buffer path = {0};
    size_t length = strlen(folder);
    an_buffer_printf(&path, "%s%s%s", folder, length && folder[length - 1] == '/' ? "" : "/", name);
    return path.data;
}

char *an_absolute_path(const char *path) {
    char here[4096];
    if (path[0] != '/' && getcwd(here, sizeof here)) return an_path_join(here, path);
    an_buffer copy = {0};
    an_buffer_add_text(&copy, path);
    return copy.data;
}
