#include "hub/name.h"

#include <stdio.h>
#include <string.h>

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

static bool ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* The hub's own rule. "--" is out because it stands for the slash in the cache's folder names. */
static bool take_part(const char *text, size_t length, char *part) {
    if (length == 0 || length > AN_HUB_NAME_PART || strspn(text, NAME_LETTERS) < length) return false;
    memcpy(part, text, length);
    part[length] = '\0';
    return !strchr(".-", part[0]) && !strchr(".-", part[length - 1]) && !strstr(part, "--") && !strstr(part, "..");
}

/* Slashes are allowed, as in refs/pr/1, but no part may be empty or begin with a dot. */
static bool is_revision(const char *text) {
    size_t length = strlen(text);
    return length > 0 && length <= AN_HUB_REVISION && strspn(text, NAME_LETTERS "/+") == length &&
           !strchr("./", text[0]) && text[length - 1] != '/' && !strstr(text, "//") && !strstr(text, "/.");
}

an_code an_hub_name_parse(const char *text, an_hub_name *out, an_error *error) {
    size_t slash = strcspn(text, "/"), at = strcspn(text, "@");
    if (slash >= at || !take_part(text, slash, out->owner) ||
        !take_part(text + slash + 1, at - slash - 1, out->model) || ends_with(out->model, ".git"))
        return an_fail(error, ANNEAL_INVALID, "not a Hugging Face name; expected org/name[@revision]");
    const char *revision = text[at] ? text + at + 1 : "main";
    if (!is_revision(revision))
        return an_fail(error, ANNEAL_INVALID, "not a Hugging Face name; expected a branch, tag or commit after '@'");
    (void)snprintf(out->revision, sizeof out->revision, "%s", revision);
    return ANNEAL_OK;
}

bool an_hub_is_hex(const char *text, size_t digits) {
    return strlen(text) == digits && strspn(text, "0123456789abcdef") == digits;
}

bool an_hub_is_shard(const char *text) {
    size_t length = strlen(text);
    return length <= AN_HUB_REVISION && strspn(text, NAME_LETTERS) == length && text[0] != '.' &&
           ends_with(text, ".safetensors");
}
