#include "mil/package.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "mil/decode/model.h"

/* The weights lie beside the model's file, so even a large model's is a few megabytes. */
enum { LARGEST_MANIFEST = 1 << 20, LARGEST_MODEL = 256 << 20 };

static an_code add_root_path(const json_t *manifest, an_buffer *out, an_error *error) {
    const char *root = json_string_value(json_object_get(manifest, "rootModelIdentifier"));
    if (!root) return an_fail(error, ANNEAL_INVALID, "rootModelIdentifier is missing or is not a string");
    const json_t *item = json_object_get(json_object_get(manifest, "itemInfoEntries"), root);
    if (!item) return an_fail(error, ANNEAL_INVALID, "itemInfoEntries lacks the root model, \"%.80s\"", root);
    const char *path = json_string_value(json_object_get(item, "path"));
    if (!path || !*path) return an_fail(error, ANNEAL_INVALID, "the root model has no path");
    if (!an_path_stays_inside(path))
        return an_fail(error, ANNEAL_INVALID, "the root model's path must be relative and free of \"..\": %s", path);
    an_buffer_printf(out, "Data/%s", path);
    return out->failed ? an_no_memory(error) : ANNEAL_OK;
}

static an_code read_manifest(const char *path, an_buffer *root_path, an_error *error) {
    an_buffer text;
    AN_TRY(an_read_text(path, LARGEST_MANIFEST, &text, error));
    json_t *manifest;
    json_error_t fault;
    an_code code = an_json_parse(text.data, text.length, JSON_REJECT_DUPLICATES, &manifest, &fault);
    an_buffer_free(&text);
    if (code == ANNEAL_NO_MEMORY) return an_no_memory(error);
    if (code != ANNEAL_OK) return an_fail(error, code, "%s:%d:%d: %s", path, fault.line, fault.column, fault.text);
    code = add_root_path(manifest, root_path, error);
    json_decref(manifest);
    if (code != ANNEAL_OK) an_error_prefix(error, "%s", path);
    return code;
}

/* The path of the file that holds the model, to be freed. */
static an_code find_model(const char *folder, char **out, an_error *error) {
    char *manifest = an_path_join(folder, "Manifest.json");
    an_buffer inside = {0};
    an_code code = manifest ? read_manifest(manifest, &inside, error) : an_no_memory(error);
    *out = code == ANNEAL_OK ? an_path_join(folder, inside.data) : NULL;
    free(manifest);
    an_buffer_free(&inside);
    return code == ANNEAL_OK && !*out ? an_no_memory(error) : code;
}

static an_code read_model(const char *path, an_program **out, an_error *error) {
    an_buffer bytes;
    AN_TRY(an_read_text(path, LARGEST_MODEL, &bytes, error));
    an_code code = an_mil_decode(bytes.data, bytes.length, path, out, error);
    an_buffer_free(&bytes);
    return code;
}

an_code an_mil_read_package(const char *folder, an_program **out, an_error *error) {
    *out = NULL;
    char *path;
    AN_TRY(find_model(folder, &path, error));
    an_code code = read_model(path, out, error);
    free(path);
    return code;
}
