#include "hub/path.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

an_code an_hub_path_format(an_hub_path *out, an_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(out->text, sizeof out->text, format, arguments);
    va_end(arguments);
    if (length >= 0 && (size_t)length < sizeof out->text) return ANNEAL_OK;
    return an_fail(error, ANNEAL_LIMIT, "%.100s...: longer than %zu bytes", out->text, sizeof out->text - 1);
}

int64_t an_hub_path_size(const an_hub_path *path) {
    struct stat status;
    return stat(path->text, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : -1;
}

an_code an_hub_path_write(const an_hub_path *path, const char *text, an_error *error) {
    return an_write_file(path->text, text, strlen(text), error);
}

an_code an_hub_path_link(const an_hub_path *path, const char *target, an_error *error) {
    an_hub_path draft;
    AN_TRY(an_make_parents(path->text, error));
    AN_TRY(an_hub_path_format(&draft, error, "%s~%ld", path->text, (long)getpid()));
    (void)unlink(draft.text); /* left by a killed process that had this id */
    if (symlink(target, draft.text) == 0 && rename(draft.text, path->text) == 0) return ANNEAL_OK;
    an_code code = an_fail_errno(error, errno, path->text);
    (void)unlink(draft.text);
    return code;
}
