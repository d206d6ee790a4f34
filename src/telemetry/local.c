#include "telemetry/local.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OLDER_FILES = 4, REOPEN = -1 };

static int rotate(const char *path) {
    for (int i = OLDER_FILES; i > 0; i--) {
        char from[4200], to[4200];
        (void)snprintf(from, sizeof from, i > 1 ? "%s.%d" : "%s", path, i - 1);
        (void)snprintf(to, sizeof to, "%s.%d", path, i);
        if (rename(from, to) != 0 && errno != ENOENT) return errno;
    }
    return 0;
}

/* Gives 0, an errno, or REOPEN if the file has been rotated. */
static int append(const an_local_sink *sink, int file, const an_buffer *lines) {
    struct stat opened, named;
    if (flock(file, LOCK_EX) != 0 || fstat(file, &opened) != 0) return errno;
    if (stat(sink->path, &named) != 0 || named.st_ino != opened.st_ino) return REOPEN;
    if (opened.st_size && (uint64_t)opened.st_size + lines->length > sink->file_bytes) {
        int failure = rotate(sink->path);
        return failure ? failure : REOPEN;
    }
    for (size_t done = 0; done < lines->length;) {
        ssize_t put = write(file, lines->data + done, lines->length - done);
        int failure = errno;
        if (put < 0) return ftruncate(file, opened.st_size) == 0 ? failure : errno; /* leave no half line */
        done += (size_t)put;
    }
    return 0;
}

bool an_local_sink_write(an_local_sink *sink, const an_buffer *lines) {
    int failure = lines->failed ? ENOMEM : REOPEN;
    while (failure == REOPEN) {
        int file = open(sink->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
        failure = file < 0 ? errno : append(sink, file, lines);
        if (file >= 0) close(file);
    }
    if (failure) an_error_set_errno(&sink->failure, failure, sink->path);
    return !failure;
}
