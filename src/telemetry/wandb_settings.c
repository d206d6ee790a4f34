#include "telemetry/wandb_settings.h"

#include <ctype.h>
#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/file.h"
#include "base/process.h"

enum { LONGEST_FILE = 1 << 20 };

/* ---- Text ---- */

typedef struct {
    const char *start, *end;
} span;

static span trim(const char *start, const char *end) {
    while (start < end && isspace((unsigned char)*start)) start++;
    while (end > start && isspace((unsigned char)end[-1])) end--;
    return (span){start, end};
}

static size_t length_of(span s) { return (size_t)(s.end - s.start); }

static bool is_word(span s, const char *word) {
    return length_of(s) == strlen(word) && strncasecmp(s.start, word, length_of(s)) == 0;
}

/* Python's configparser also takes a value from [DEFAULT], unless the section has its own. */
bool an_wandb_find_setting(const char *text, const char *section, const char *name, an_buffer *out) {
    enum place { NOWHERE, OTHER, INHERITED, OWN }; /* a value in a later one wins */
    enum place place = section ? NOWHERE : OWN, found_in = OTHER;
    span found = {0};
    while (*text) {
        const char *start = text, *end = start + strcspn(start, "\r\n");
        text = *end ? end + 1 : end;
        span line = trim(start, end);
        if (!length_of(line) || *line.start == '#' || *line.start == ';') continue;
        const char *bracket = *line.start == '[' ? memchr(line.start, ']', length_of(line)) : NULL;
        if (section && bracket) {
            size_t length = (size_t)(bracket - line.start - 1);
            place = an_text_is(line.start + 1, length, "DEFAULT") ? INHERITED : OTHER;
            if (an_text_is(line.start + 1, length, section)) place = OWN;
            continue;
        }
        const char *sign = line.start + strcspn(line.start, "=:\r\n");
        if (sign >= line.end && line.start > start) continue; /* the rest of a value of several lines */
        if (sign >= line.end || place == NOWHERE) return false;
        if (place == OTHER || place < found_in || !is_word(trim(line.start, sign), name)) continue;
        found = trim(sign + 1, line.end);
        found_in = place;
    }
    if (found.start) an_buffer_add(out, found.start, length_of(found));
    return true;
}

/* ---- Places ---- */

static an_code look_in(const char *path, const char *section, const char *name, an_buffer *out, an_error *error) {
    if (access(path, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR)) return ANNEAL_OK;
    an_buffer text = {0};
    an_code code = an_read_text(path, LONGEST_FILE, &text, error);
    if (code == ANNEAL_OK && text.length &&
        (memchr(text.data, 0, text.length) || !an_wandb_find_setting(text.data, section, name, out)))
        code = an_fail(error, ANNEAL_INVALID, "%s: W&B's settings cannot be read from it", path);
    an_buffer_free(&text);
    return code;
}

/* As Python expands "~" and "~user". Nothing is added if there is no such user. */
static void add_home(an_buffer *path, const char *user, size_t length) {
    if (!length && an_environment_variable("HOME")) return an_buffer_add_text(path, an_environment_variable("HOME"));
    char name[256], room[4096];
    struct passwd entry, *found = NULL;
    (void)snprintf(name, sizeof name, "%.*s", (int)length, user);
    if (length)
        (void)getpwnam_r(name, &entry, room, sizeof room, &found);
    else
        (void)getpwuid_r(getuid(), &entry, room, sizeof room, &found);
    if (found) an_buffer_add_text(path, found->pw_dir);
}

static an_code look_in_global_file(const char *name, an_buffer *out, an_error *error) {
    const char *folder =
        an_environment_variable("WANDB_CONFIG_DIR") ? an_environment_variable("WANDB_CONFIG_DIR") : "~/.config/wandb";
    an_buffer path = {0};
    size_t tilde = *folder == '~' ? strcspn(folder, "/") : 0;
    if (tilde) add_home(&path, folder + 1, tilde - 1);
    an_buffer_printf(&path, "%s/settings", folder + tilde);
    an_code code = path.failed ? an_no_memory(error) : look_in(path.data, "default", name, out, error);
    an_buffer_free(&path);
    return code;
}

static bool is_on_sagemaker(void) {
    return getenv("SM_TRAINING_ENV") || access("/opt/ml/input/config/hyperparameters.json", F_OK) == 0;
}

/* The package reads the workspace's file before WANDB_DIR, so that variable does not move it. */
an_code an_wandb_setting(const char *name, an_buffer *out, an_error *error) {
    char variable[64];
    (void)snprintf(variable, sizeof variable, "WANDB_%s", name);
    for (char *at = variable; *at; at++) *at = (char)toupper((unsigned char)*at);
    if (is_on_sagemaker()) AN_TRY(look_in("secrets.env", NULL, variable, out, error));
    if (!out->data && an_environment_variable(variable)) an_buffer_add_text(out, an_environment_variable(variable));
    const char *workspace = access(".wandb", F_OK) == 0 ? ".wandb/settings" : "wandb/settings";
    if (!out->data) AN_TRY(look_in(workspace, "default", name, out, error));
    if (!out->data) AN_TRY(look_in_global_file(name, out, error));
    return out->failed ? an_no_memory(error) : ANNEAL_OK;
}
