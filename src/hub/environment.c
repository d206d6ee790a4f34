#include "hub/environment.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/file.h"
#include "base/process.h"

enum { TOKEN_FILE_LIMIT = 16 << 10, DEFAULT_TIMEOUT_S = 60, LONGEST_TIMEOUT_S = 86400 };

const char *an_hub_variable(const char *first, const char *second) {
    const char *value = an_environment_variable(first);
    return value || !second ? value : an_environment_variable(second);
}

static bool is_on(const char *variable) {
    static const char *const words[] = {"1", "on", "yes", "true"};
    const char *value = getenv(variable);
    for (size_t i = 0; value && i < AN_COUNT(words); i++)
        if (strcasecmp(value, words[i]) == 0) return true;
    return false;
}

/* Joins the parts. A leading tilde is expanded, since no shell has done so for a value in an .env file. */
static an_code expand(const char *start, const char *middle, const char *end, an_hub_path *out, an_error *error) {
    if (start[0] != '~' || (start[1] && start[1] != '/'))
        return an_hub_path_format(out, error, "%s%s%s", start, middle, end);
    const char *home = an_hub_variable("HOME", NULL);
    const struct passwd *account = home ? NULL : getpwuid(getuid());
    if (account) home = account->pw_dir;
    if (!home) return an_fail(error, ANNEAL_NOT_FOUND, "there is no home folder for the model cache; set HF_HOME");
    return an_hub_path_format(out, error, "%s%s%s%s", home, start + 1, middle, end);
}

/* `chosen` if there is one, else `entry` under HF_HOME. */
static an_code locate(const char *chosen, const char *entry, an_hub_path *out, an_error *error) {
    if (chosen) return expand(chosen, "", "", out, error);
    const char *home = an_hub_variable("HF_HOME", NULL), *caches = an_hub_variable("XDG_CACHE_HOME", NULL);
    if (home) return expand(home, "/", entry, out, error);
    return expand(caches ? caches : "~/.cache", "/huggingface/", entry, out, error);
}

an_code an_hub_cache_root(an_hub_path *out, an_error *error) {
    return locate(an_hub_variable("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), "hub", out, error);
}

an_code an_hub_endpoint(an_hub_path *out, an_error *error) {
    const char *endpoint = an_hub_variable("HF_ENDPOINT", NULL);
    if (!endpoint) endpoint = "https://huggingface.co";
    if (strncmp(endpoint, "https://", strlen("https://")) != 0 && strncmp(endpoint, "http://", strlen("http://")) != 0)
        return an_fail(error, ANNEAL_INVALID, "HF_ENDPOINT is '%s', expected an http:// or https:// address", endpoint);
    size_t length = strlen(endpoint);
    while (endpoint[length - 1] == '/') length--;
    return an_hub_path_format(out, error, "%.*s", (int)length, endpoint);
}

static an_code write_header(const char *token, an_buffer *out, an_error *error) {
    static const char space[] = " \t\r\n";
    token += strspn(token, space);
    size_t length = 0;
    while (token[length] > ' ' && token[length] <= '~') length++;
    /* A line break inside it would begin another header. The message must not show it. */
    if (token[length + strspn(token + length, space)])
        return an_fail(error, ANNEAL_INVALID,
                       "the Hugging Face token is not one word of ASCII; check HF_TOKEN or the token file");
    if (length) an_buffer_printf(out, "Authorization: Bearer %.*s", (int)length, token);
    return out->failed ? an_no_memory(error) : ANNEAL_OK;
}

an_code an_hub_authorization(an_buffer *out, an_error *error) {
    *out = (an_buffer){0};
    if (is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return ANNEAL_OK;
    const char *token = an_hub_variable("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
    if (token) return write_header(token, out, error);
    an_hub_path path;
    an_buffer file = {0};
    an_code code = locate(an_hub_variable("HF_TOKEN_PATH", NULL), "token", &path, error);
    if (code == ANNEAL_OK) code = an_read_text(path.text, TOKEN_FILE_LIMIT, &file, error);
    if (code == ANNEAL_OK) code = write_header(file.data, out, error);
    an_buffer_free(&file);
    return code == ANNEAL_NOT_FOUND ? ANNEAL_OK : code;
}

const char *an_hub_offline(void) {
    if (is_on("HF_HUB_OFFLINE")) return "HF_HUB_OFFLINE";
    return is_on("TRANSFORMERS_OFFLINE") ? "TRANSFORMERS_OFFLINE" : NULL;
}

long an_hub_timeout(void) {
    const char *text = an_hub_variable("HF_HUB_DOWNLOAD_TIMEOUT", NULL);
    long seconds = text ? strtol(text, NULL, 10) : 0;
    return seconds > 0 ? (long)an_min((size_t)seconds, LONGEST_TIMEOUT_S) : DEFAULT_TIMEOUT_S;
}
