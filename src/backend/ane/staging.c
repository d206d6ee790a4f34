#include "backend/ane/staging.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/own_folders.h"

#define LINK "staging/elsewhere"
enum { DEEPEST = 16 };

/* Links are removed, never followed. */
static void remove_tree(int parent, const char *name, int depth) {
    int folder = depth < DEEPEST ? openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
    DIR *entries = folder >= 0 ? fdopendir(folder) : NULL;
    if (entries) {
        for (const struct dirent *entry = readdir(entries); entry; entry = readdir(entries))
            if (!an_is_among(entry->d_name, ". ..")) remove_tree(folder, entry->d_name, depth + 1);
        closedir(entries);
    } else if (folder >= 0) {
        close(folder);
    }
    (void)unlinkat(parent, name, folder >= 0 ? AT_REMOVEDIR : 0);
}

/* The framework's folder is not ours, so only the files that staging and compiling put there are removed. */
static void remove_linked(void) {
    static const char *const names[] = {"model.mil", "net.plist", "data", "weights"};
    char *link, target[PATH_MAX] = {0};
    if (an_state_path(LINK, &link, NULL) != ANNEAL_OK) return;
    int folder = readlink(link, target, sizeof target - 1) > 0
                     ? open(target, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
                     : -1;
    if (folder >= 0) {
        for (size_t i = 0; i < AN_COUNT(names); i++) remove_tree(folder, names[i], 0);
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

an_code an_ane_stage_at(an_ane_program *program, const char *folder) {
    static unsigned staged; /* counted on the device's thread, so that equal programs do not share a folder */
    an_error *error = &program->outcome;
    if (folder) {
        AN_TRY(link_to(folder, error));
        program->folder = strdup(folder);
        program->linked = true;
        return program->folder ? ANNEAL_OK : an_no_memory(error);
    }
    char name[96];
    (void)snprintf(name, sizeof name, "staging/%s-%u", program->fingerprint.text, staged);
    staged++;
    return an_state_path(name, &program->folder, error);
}

static an_code stage_file(an_ane_program *program, const char *name, const an_buffer *content) {
    char *path = an_path_join(program->folder, name);
    an_code code =
        path ? an_write_file(path, content->data, content->length, &program->outcome) : an_no_memory(&program->outcome);
    free(path);
    return code;
}

an_code an_ane_stage_files(an_ane_program *program) {
    AN_TRY(stage_file(program, "model.mil", &program->text));
    return program->weights.length ? stage_file(program, program->route->weights, &program->weights) : ANNEAL_OK;
}

void an_ane_unstage(an_ane_program *program) {
    if (program->linked)
        remove_linked();
    else if (program->folder)
        remove_tree(AT_FDCWD, program->folder, 0);
    free(program->folder);
    program->folder = NULL;
    program->linked = false;
}

void an_ane_sweep_staging(void) {
    char *folder;
    remove_linked();
    if (an_state_path("staging", &folder, NULL) == ANNEAL_OK) remove_tree(AT_FDCWD, folder, 0);
    free(folder);
}
