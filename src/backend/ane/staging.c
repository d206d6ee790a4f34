/* staging.c: the files that Apple's compiler reads. Each folder lies in anneal's "staging" folder, or has a link there,
 * so that the next process finds it if this one is killed. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "backend/ane/device.h"

#define LINK "staging/elsewhere"
enum { DEEPEST = 16 };

/* Not proof against an attacker; the check of every loaded program is what guards against a collision. */
an_fingerprint an_fingerprint_of(const an_ane_program *program) {
    uint64_t lanes[4] = {1, 2, 3, 4};
    for (const an_buffer *part = &program->text; part; part = part == &program->text ? &program->weights : NULL)
        for (size_t at = 0; at < part->length; at += sizeof lanes) {
            uint64_t words[4] = {0};
            memcpy(words, part->data + at, an_min(sizeof words, part->length - at));
            for (size_t i = 0; i < 4; i++) {
                lanes[i] = (lanes[i] ^ words[i]) * 0x9E3779B97F4A7C15U;
                lanes[i] = (lanes[i] ^ lanes[i] >> 32) + part->length;
            }
        }
    an_fingerprint print;
    for (size_t i = 0; i < 4; i++) (void)snprintf(print.text + 16 * i, 17, "%016" PRIx64, lanes[i]);
    return print;
}

/* Links are removed, never followed. */
static void remove_tree(int parent, const char *name, int depth) {
    int folder = depth < DEEPEST ? openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
    DIR *entries = folder >= 0 ? fdopendir(folder) : NULL;
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (!an_is_among(entry->d_name, ". ..")) remove_tree(folder, entry->d_name, depth + 1);
    if (entries)
        closedir(entries);
    else if (folder >= 0)
        close(folder);
    (void)unlinkat(parent, name, folder >= 0 ? AT_REMOVEDIR : 0);
}

/* In the framework's folder, only what staging puts there. */
static void remove_linked(void) {
    static const char *const names[] = {"model.mil", "net.plist", "data", "weights"};
    char *link, target[PATH_MAX] = {0};
    if (an_state_path(LINK, &link, NULL) != ANNEAL_OK) return;
    int folder = readlink(link, target, sizeof target - 1) > 0
                     ? open(target, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
                     : -1;
    for (size_t i = 0; folder >= 0 && i < AN_COUNT(names); i++) remove_tree(folder, names[i], 0);
    if (folder >= 0) {
        close(folder);
        (void)rmdir(target);
    }
    (void)unlink(link);
    free(link);
}

static an_code link_to(const char *folder, an_error *error) {
    char *link;
    AN_TRY(an_state_path(LINK, &link, error));
    an_code code = an_make_parents(link, error);
    if (code == ANNEAL_OK && symlink(folder, link) != 0) code = an_fail_errno(error, errno, link);
    free(link);
    return code;
}

an_code an_stage_at(an_ane_program *program, const char *folder) {
    static unsigned staged; /* the courier's; equal programs must not share a folder */
    an_error *error = &program->outcome;
    if (folder) {
        AN_TRY(link_to(folder, error));
        program->folder = strdup(folder);
        program->linked = true;
        return program->folder ? ANNEAL_OK : an_no_memory(error);
    }
    char name[96];
    (void)snprintf(name, sizeof name, "staging/%s-%u", an_fingerprint_of(program).text, staged++);
    return an_state_path(name, &program->folder, error);
}

static an_code stage_file(an_ane_program *program, const char *name, const an_buffer *content) {
    char *path = an_path_join(program->folder, name);
    an_code code =
        path ? an_write_file(path, content->data, content->length, &program->outcome) : an_no_memory(&program->outcome);
    free(path);
    return code;
}

an_code an_stage_files(an_ane_program *program) {
    AN_TRY(stage_file(program, "model.mil", &program->text));
    return program->weights.length ? stage_file(program, program->route->weights, &program->weights) : ANNEAL_OK;
}

void an_unstage(an_ane_program *program) {
    if (program->linked)
        remove_linked();
    else if (program->folder)
        remove_tree(AT_FDCWD, program->folder, 0);
    free(program->folder);
    program->folder = NULL;
    program->linked = false;
}

void an_sweep_staging(void) {
    char *folder;
    remove_linked();
    if (an_state_path("staging", &folder, NULL) == ANNEAL_OK) remove_tree(AT_FDCWD, folder, 0);
    free(folder);
}
