#include "mil/read.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/json.h"
#include "mil/bind.h"
#include "mil/package.h"
#include "mil/parse/program.h"

enum { LARGEST_METADATA = 16 << 20 };

static bool folder_has(const char *folder, const char *name) {
    char *path = an_path_join(folder, name);
    struct stat status;
    bool found = path && lstat(path, &status) == 0;
    free(path);
    return found;
}

static an_code read_text(const char *path, an_program **out, an_diagnostics *list, an_error *error) {
    an_buffer text;
    AN_TRY(an_read_text(path, AN_LONGEST_MIL, &text, error));
    an_code code = an_mil_parse(text.data, text.length, path, out, list, error);
    an_buffer_free(&text);
    return code;
}

/* A folder need not have the file, and without a default the user is asked to name a function. */
static an_code read_default_function(const char *folder, an_program *program, an_error *error) {
    char *path = an_path_join(folder, "metadata.json");
    an_buffer text = {0};
    json_t *metadata = NULL;
    json_error_t fault;
    if (path && an_read_text(path, LARGEST_METADATA, &text, NULL) == ANNEAL_OK)
        (void)an_json_parse(text.data, text.length, 0, &metadata, &fault);
    const char *name = json_string_value(json_object_get(json_array_get(metadata, 0), AN_DEFAULT_FUNCTION));
    const an_func *func = name ? an_program_func(program, name) : NULL;
    if (func) program->default_func = func->name;
    an_code code = ANNEAL_OK;
    if (name && !func)
        code = an_fail(error, ANNEAL_INVALID, "%s names the default function %.80s, which is missing", path, name);
    json_decref(metadata);
    an_buffer_free(&text);
    free(path);
    return code;
}

static an_code read_folder(const char *folder, an_program **out, an_diagnostics *list, an_error *error) {
    if (folder_has(folder, "model.mil")) {
        char *path = an_path_join(folder, "model.mil");
        an_code code = path ? read_text(path, out, list, error) : an_no_memory(error);
        free(path);
        if (code == ANNEAL_OK && (*out)->funcs->next) code = read_default_function(folder, *out, error);
        return code;
    }
    if (folder_has(folder, "Manifest.json")) return an_mil_read_package(folder, out, error);
    if (folder_has(folder, "model.espresso.net"))
        return an_fail(error, ANNEAL_UNSUPPORTED, "%s: this is a neural network in the older format, not an ML program",
                       folder);
    if (folder_has(folder, "model0"))
        return an_fail(error, ANNEAL_UNSUPPORTED, "%s: this is a pipeline; name one of its stages, such as model0",
                       folder);
    return an_fail(error, ANNEAL_NOT_FOUND, "%s: the folder has neither model.mil nor Manifest.json", folder);
}

/* "@model_path" is the folder of the file that holds the program. */
static an_code bind_weights(an_program *program, an_diagnostics *list, an_error *error) {
    const char *slash = strrchr(program->path, '/');
    const char *folder =
        slash ? an_arena_copy(&program->arena, program->path, (size_t)(slash + 1 - program->path)) : ".";
    if (!folder) return an_no_memory(error);
    an_diagnostics own = {0};
    an_mil_bind_folder(program, folder, list ? list : &own);
    an_code code =
        list && list->out_of_memory ? an_no_memory(error) : an_diagnostics_result(&own, program, false, error);
    an_diagnostics_free(&own);
    return code;
}

an_code an_mil_read(const char *path, an_program **out, an_diagnostics *list, an_error *error) {
    *out = NULL;
    struct stat status;
    if (stat(path, &status) != 0) return an_fail_errno(error, errno, path);
    an_code code = S_ISDIR(status.st_mode) ? read_folder(path, out, list, error) : read_text(path, out, list, error);
    if (code == ANNEAL_OK) code = bind_weights(*out, list, error);
    if (code == ANNEAL_OK) return code;
    an_program_free(*out);
    *out = NULL;
    return code;
}
