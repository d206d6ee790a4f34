#include "hub/list.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "hub/cache.h"
#include "hub/environment.h"

#define PREFIX "models--"

typedef struct {
    an_hub_models *models;
    bool validates;
    size_t first;       /* the repository's first entry in `models` */
    an_hub_path id;     /* org/name */
    an_hub_path folder; /* the repository's */
} walk;

typedef an_code (*visit_fn)(walk *state, const char *parent, const char *entry, an_error *error);

/* A missing folder is an empty one. */
static an_code each_entry(walk *state, const char *folder, visit_fn visit, an_error *error) {
    DIR *listing = opendir(folder);
    if (!listing) return errno == ENOENT || errno == ENOTDIR ? ANNEAL_OK : an_fail_errno(error, errno, folder);
    an_code code = ANNEAL_OK;
    for (const struct dirent *entry = readdir(listing); entry && code == ANNEAL_OK; entry = readdir(listing))
        if (entry->d_name[0] != '.') code = visit(state, folder, entry->d_name, error);
    closedir(listing);
    return code;
}

static const char *keep(an_hub_models *models, const char *text) {
    return an_arena_copy(&models->text, text, strlen(text));
}

static an_code add_if_valid(const walk *state, const char *name, const an_hub_repo *repo, uint64_t bytes,
                            an_error *error) {
    an_hub_models *models = state->models;
    anneal_report *report = NULL;
    an_code code = state->validates ? anneal_validate(repo->snapshot.text, &report, error) : ANNEAL_OK;
    if (code != ANNEAL_OK) {
        anneal_report_free(report);
        return code == ANNEAL_NO_MEMORY ? code : ANNEAL_OK;
    }
    an_hub_model model = {.name = keep(models, name),
                          .commit = keep(models, repo->commit),
                          .folder = keep(models, repo->snapshot.text),
                          .architecture = keep(models, report ? report->architecture : ""),
                          .parameters = report ? report->parameters : 0,
                          .bytes = bytes};
    anneal_report_free(report);
    if (!model.name || !model.commit || !model.folder || !model.architecture ||
        !an_reserve(&models->items, &models->capacity, models->count + 1, sizeof model))
        return an_no_memory(error);
    models->items[models->count++] = model;
    return ANNEAL_OK;
}

static an_code add_revision(walk *state, const char *revision, an_error *error) {
    an_hub_path text;
    AN_TRY(an_hub_path_format(&text, error, "%s@%s", state->id.text, revision));
    an_hub_name name;
    an_hub_repo repo;
    uint64_t bytes;
    if (an_hub_name_parse(text.text, &name, NULL) != ANNEAL_OK) return ANNEAL_OK;
    AN_TRY(an_hub_repo_locate(&name, &repo, error));
    if (!an_hub_repo_read_ref(&repo) || !an_hub_repo_is_usable(&repo, &bytes)) return ANNEAL_OK;
    return add_if_valid(state, strcmp(revision, "main") == 0 ? state->id.text : text.text, &repo, bytes, error);
}

/* A revision with slashes is a file in nested folders. Its greatest length bounds the recursion. */
static an_code visit_ref(walk *state, const char *parent, const char *entry, an_error *error) {
    an_hub_path path;
    AN_TRY(an_hub_path_format(&path, error, "%s/%s", parent, entry));
    const char *revision = path.text + strlen(state->folder.text) + strlen("/refs/");
    if (strlen(revision) > AN_HUB_REVISION) return ANNEAL_OK;
    return an_hub_path_size(&path) >= 0 ? add_revision(state, revision, error)
                                        : each_entry(state, path.text, visit_ref, error);
}

static an_code visit_snapshot(walk *state, const char *parent, const char *commit, an_error *error) {
    (void)parent;
    for (size_t i = state->first; i < state->models->count; i++)
        if (strcmp(state->models->items[i].commit, commit) == 0) return ANNEAL_OK;
    return add_revision(state, commit, error);
}

static an_code visit_repository(walk *state, const char *root, const char *entry, an_error *error) {
    if (strncmp(entry, PREFIX, strlen(PREFIX)) != 0) return ANNEAL_OK;
    const char *owner = entry + strlen(PREFIX), *split = strstr(owner, "--");
    if (!split) return ANNEAL_OK;
    an_hub_path refs, snapshots;
    state->first = state->models->count;
    AN_TRY(an_hub_path_format(&state->id, error, "%.*s/%s", (int)(split - owner), owner, split + 2));
    AN_TRY(an_hub_path_format(&state->folder, error, "%s/%s", root, entry));
    AN_TRY(an_hub_path_format(&refs, error, "%s/refs", state->folder.text));
    AN_TRY(an_hub_path_format(&snapshots, error, "%s/snapshots", state->folder.text));
    AN_TRY(each_entry(state, refs.text, visit_ref, error));
    return each_entry(state, snapshots.text, visit_snapshot, error);
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const an_hub_model *)a)->name, ((const an_hub_model *)b)->name);
}

static an_code list(an_hub_models *out, bool validates, an_error *error) {
    *out = (an_hub_models){0};
    an_hub_path root;
    AN_TRY(an_hub_cache_root(&root, error));
    walk state = {.models = out, .validates = validates};
    an_code code = each_entry(&state, root.text, visit_repository, error);
    if (code != ANNEAL_OK) an_hub_models_free(out);
    if (out->count) qsort(out->items, out->count, sizeof *out->items, by_name);
    return code;
}

an_code an_hub_list(an_hub_models *out, an_error *error) { return list(out, true, error); }
an_code an_hub_list_unchecked(an_hub_models *out, an_error *error) { return list(out, false, error); }

void an_hub_models_free(an_hub_models *models) {
    free(models->items);
    an_arena_free(&models->text);
    *models = (an_hub_models){0};
}
