#include "hub/cache.h"

#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/json.h"
#include "hub/environment.h"
#include "model/source/adapter.h"

enum { REF_LIMIT = 64, LISTING_LIMIT = 64 << 20 };

const an_hub_optional_file an_hub_optional_files[] = {
    {"tokenizer_config.json", true}, {"generation_config.json", true}, {"special_tokens_map.json", false},
    {"chat_template.jinja", false},  {"chat_template.json", false},    {0}};

an_code an_hub_repo_locate(const an_hub_name *name, an_hub_repo *out, an_error *error) {
    *out = (an_hub_repo){.name = *name};
    an_hub_path root;
    AN_TRY(an_hub_cache_root(&root, error));
    AN_TRY(an_hub_path_format(&out->folder, error, "%s/models--%s--%s", root.text, name->owner, name->model));
    return an_hub_path_format(&out->locks, error, "%s/.locks/models--%s--%s", root.text, name->owner, name->model);
}

an_code an_hub_repo_set_commit(an_hub_repo *repo, const char *commit, an_error *error) {
    if (!an_hub_is_hex(commit, AN_HUB_COMMIT))
        return an_fail(error, ANNEAL_INVALID, "the commit is '%s', expected 40 hexadecimal digits", commit);
    memcpy(repo->commit, commit, sizeof repo->commit);
    return an_hub_path_format(&repo->snapshot, error, "%s/snapshots/%s", repo->folder.text, commit);
}

static an_code ref_path(const an_hub_repo *repo, an_hub_path *out, an_error *error) {
    return an_hub_path_format(out, error, "%s/refs/%s", repo->folder.text, repo->name.revision);
}

bool an_hub_repo_read_ref(an_hub_repo *repo) {
    if (an_hub_repo_set_commit(repo, repo->name.revision, NULL) == ANNEAL_OK) return true;
    an_hub_path path;
    an_buffer ref;
    if (ref_path(repo, &path, NULL) != ANNEAL_OK || an_read_text(path.text, REF_LIMIT, &ref, NULL) != ANNEAL_OK)
        return false;
    ref.data[strcspn(ref.data, "\r\n")] = '\0';
    bool known = an_hub_repo_set_commit(repo, ref.data, NULL) == ANNEAL_OK;
    an_buffer_free(&ref);
    return known;
}

an_code an_hub_repo_write_ref(const an_hub_repo *repo, an_error *error) {
    if (strcmp(repo->name.revision, repo->commit) == 0) return ANNEAL_OK;
    an_hub_path path;
    AN_TRY(ref_path(repo, &path, error));
    return an_hub_path_write(&path, repo->commit, error);
}

static an_code read_json(const an_hub_path *path, json_t **out, an_error *error) {
    an_buffer text;
    AN_TRY(an_read_text(path->text, LISTING_LIMIT, &text, error));
    json_error_t fault;
    an_code code = an_json_parse(text.data, text.length, 0, out, &fault);
    an_buffer_free(&text);
    if (code == ANNEAL_NO_MEMORY) return an_no_memory(error);
    return *out ? ANNEAL_OK : an_fail(error, ANNEAL_INVALID, "%s:%d: %s", path->text, fault.line, fault.text);
}

static an_code collect_shards(json_t *weight_map, json_t *shards, an_error *error) {
    if (json_object_size(weight_map) == 0)
        return an_fail(error, ANNEAL_INVALID, AN_HUB_INDEX ": weight_map is missing or empty");
    const char *tensor;
    json_t *value;
    json_object_foreach(weight_map, tensor, value) {
        const char *shard = json_string_value(value);
        if (!shard || !an_hub_is_shard(shard))
            return an_fail(error, ANNEAL_INVALID,
                           AN_HUB_INDEX ": %s is in '%s', expected a plain .safetensors file name", tensor,
                           shard ? shard : "");
        if (json_object_set_new(shards, shard, json_null()) != 0) return an_no_memory(error);
    }
    return ANNEAL_OK;
}

an_code an_hub_repo_shards(const an_hub_repo *repo, json_t **out, an_error *error) {
    *out = NULL;
    an_hub_path path;
    json_t *index;
    AN_TRY(an_hub_path_format(&path, error, "%s/" AN_HUB_INDEX, repo->snapshot.text));
    AN_TRY(read_json(&path, &index, error));
    json_t *shards = json_object();
    an_code code = collect_shards(json_object_get(index, "weight_map"), shards, error);
    json_decref(index);
    if (code == ANNEAL_OK)
        *out = shards;
    else
        json_decref(shards);
    return code;
}

/* Also adds the file's size to `*bytes`. */
static bool has_file(const an_hub_repo *repo, const char *file, uint64_t *bytes) {
    an_hub_path path;
    if (an_hub_path_format(&path, NULL, "%s/%s", repo->snapshot.text, file) != ANNEAL_OK) return false;
    int64_t size = an_hub_path_size(&path);
    if (size > 0) *bytes += (uint64_t)size;
    return size >= 0;
}

static bool has_weights(const an_hub_repo *repo, uint64_t *bytes) {
    if (has_file(repo, AN_HUB_WEIGHTS, bytes)) return true;
    json_t *shards, *unused;
    if (an_hub_repo_shards(repo, &shards, NULL) != ANNEAL_OK) return false;
    bool all = true;
    const char *shard;
    json_object_foreach(shards, shard, unused) all = all && has_file(repo, shard, bytes);
    json_decref(shards);
    return all;
}

static bool has_core(const an_hub_repo *repo, bool text_only, uint64_t *bytes) {
    return has_file(repo, AN_HUB_CONFIG, bytes) && has_file(repo, AN_HUB_TOKENIZER, bytes) &&
           (text_only || has_weights(repo, bytes));
}

bool an_hub_repo_has_core(const an_hub_repo *repo, bool text_only) { return has_core(repo, text_only, &(uint64_t){0}); }

/* ---- Optional files. Other tools fetch only those that they need, so absence from a snapshot proves nothing. ---- */

bool an_hub_repo_has_asked(const an_hub_repo *repo, const char *file) {
    an_hub_path mark;
    return has_file(repo, file, &(uint64_t){0}) ||
           (an_hub_path_format(&mark, NULL, "%s/.no_exist/%s/%s", repo->folder.text, repo->commit, file) == ANNEAL_OK &&
            an_hub_path_size(&mark) >= 0);
}

/* `listing` is the repository's files, or NULL if they are not known. */
static an_hub_gap gap_of(const an_hub_repo *repo, const json_t *listing, const an_hub_optional_file *file) {
    if (an_hub_repo_has_asked(repo, file->name)) return AN_HUB_SETTLED;
    if (listing) return json_object_get(listing, file->name) ? AN_HUB_MISSING : AN_HUB_SETTLED;
    return file->usual ? AN_HUB_MISSING : AN_HUB_UNKNOWN;
}

static void add_gap(an_hub_gap gap, const char *name, an_hub_gap *worst, an_buffer *names) {
    if (gap == AN_HUB_SETTLED || gap < *worst) return;
    if (names && gap > *worst) an_buffer_free(names);
    if (names) an_buffer_printf(names, "%s%s", names->length ? ", " : "", name);
    *worst = gap;
}

an_hub_gap an_hub_repo_gaps(const an_hub_repo *repo, an_buffer *names) {
    an_hub_path path;
    json_t *tree = NULL;
    if (an_hub_path_format(&path, NULL, "%s/trees/%s.json", repo->folder.text, repo->commit) == ANNEAL_OK)
        (void)read_json(&path, &tree, NULL);
    const json_t *listing = json_object_get(tree, "files");
    an_hub_gap worst = AN_HUB_SETTLED;
    for (const an_hub_optional_file *file = an_hub_optional_files; file->name; file++)
        add_gap(gap_of(repo, listing, file), file->name, &worst, names);
    /* An adapter is too rare to be worth a request of its own. */
    if (json_object_get(listing, AN_ADAPTER_CONFIG) && !an_hub_repo_has_asked(repo, AN_ADAPTER_CONFIG))
        add_gap(AN_HUB_MISSING, AN_ADAPTER_CONFIG, &worst, names);
    json_decref(tree);
    return worst;
}

bool an_hub_repo_is_usable(const an_hub_repo *repo, uint64_t *bytes) {
    *bytes = 0;
    for (const an_hub_optional_file *file = an_hub_optional_files; file->name; file++)
        (void)has_file(repo, file->name, bytes);
    return has_core(repo, false, bytes) && an_hub_repo_gaps(repo, NULL) != AN_HUB_MISSING;
}
