#include "hub/cache.h"

#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/json.h"
#include "hub/environment.h"

enum { REF_LIMIT = 64, LISTING_LIMIT = 64 << 20 };

const char *const an_hub_optional_files[] = {"tokenizer_config.json",   "generation_config.json",
                                             "special_tokens_map.json", "chat_template.jinja",
                                             "chat_template.json",      NULL};

an_code an_hub_repo_locate(const an_hub_name *name, an_hub_repo *out, an_error *error) {
    *out = (an_hub_repo){.name = *name};
    an_path root;
    AN_TRY(an_hub_cache_root(&root, error));
    AN_TRY(an_path_format(&out->folder, error, "%s/models--%s--%s", root.text, name->owner, name->model));
    return an_path_format(&out->locks, error, "%s/.locks/models--%s--%s", root.text, name->owner, name->model);
}

an_code an_hub_repo_set_commit(an_hub_repo *repo, const char *commit, an_error *error) {
    if (!an_hub_is_hex(commit, AN_HUB_COMMIT))
        return an_fail(error, ANNEAL_INVALID, "the commit is '%s', expected 40 hexadecimal digits", commit);
    memcpy(repo->commit, commit, sizeof repo->commit);
    return an_path_format(&repo->snapshot, error, "%s/snapshots/%s", repo->folder.text, commit);
}

static an_code ref_path(const an_hub_repo *repo, an_path *out, an_error *error) {
    return an_path_format(out, error, "%s/refs/%s", repo->folder.text, repo->name.revision);
}

bool an_hub_repo_read_ref(an_hub_repo *repo) {
    if (an_hub_repo_set_commit(repo, repo->name.revision, NULL) == ANNEAL_OK) return true;
    an_path path;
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
    an_path path;
    AN_TRY(ref_path(repo, &path, error));
    return an_path_write(&path, repo->commit, error);
}

static an_code read_json(const an_path *path, json_t **out, an_error *error) {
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
    an_path path;
    json_t *index;
    AN_TRY(an_path_format(&path, error, "%s/" AN_HUB_INDEX, repo->snapshot.text));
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

static bool has_file(const an_hub_repo *repo, const char *file, uint64_t *bytes) {
    an_path path;
    int64_t size =
        an_path_format(&path, NULL, "%s/%s", repo->snapshot.text, file) == ANNEAL_OK ? an_path_size(&path) : -1;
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

/* Only the listing can tell, without a request, that an absent file exists upstream. */
static bool has_optional_files(const an_hub_repo *repo, uint64_t *bytes) {
    an_path path;
    json_t *tree = NULL;
    if (an_path_format(&path, NULL, "%s/trees/%s.json", repo->folder.text, repo->commit) == ANNEAL_OK)
        (void)read_json(&path, &tree, NULL);
    bool all = true;
    for (const char *const *file = an_hub_optional_files; *file; file++)
        if (!has_file(repo, *file, bytes) && json_object_get(json_object_get(tree, "files"), *file)) all = false;
    json_decref(tree);
    return all;
}

bool an_hub_repo_is_complete(const an_hub_repo *repo, bool text_only, uint64_t *bytes) {
    *bytes = 0;
    return has_file(repo, AN_HUB_CONFIG, bytes) && has_file(repo, AN_HUB_TOKENIZER, bytes) &&
           has_optional_files(repo, bytes) && (text_only || has_weights(repo, bytes));
}
