/* cache.h: one repository's place in the cache. The layout is huggingface_hub's:
 *
 *   .locks/models--ORG--NAME/TAG.lock    held with flock while the blob is fetched
 *   models--ORG--NAME/
 *     blobs/TAG                          a file's content, named by its hash; TAG.incomplete until that is checked
 *     snapshots/COMMIT/FILE              a link to ../../blobs/TAG; only the files that someone asked for
 *     refs/REVISION                      the commit that the revision last meant
 *     .no_exist/COMMIT/FILE              an empty file: the repository has no such file
 *     trees/COMMIT.json                  the repository's listing, if Python has fetched it */
#pragma once

#include <jansson.h>

#include "hub/name.h"
#include "hub/path.h"

#define AN_HUB_CONFIG "config.json"
#define AN_HUB_TOKENIZER "tokenizer.json"
#define AN_HUB_WEIGHTS "model.safetensors"
#define AN_HUB_INDEX "model.safetensors.index.json"

typedef struct {
    const char *name;
    bool usual; /* nearly every model has it, so if the cache lacks it, it was probably just never fetched */
} an_hub_optional_file;

/* The other files that anneal reads if a model has them, ended by one with no name. */
extern const an_hub_optional_file an_hub_optional_files[];

typedef struct {
    an_hub_name name;
    an_hub_path folder, locks;
    char commit[AN_HUB_COMMIT + 1]; /* this and `snapshot` are empty until the commit is known */
    an_hub_path snapshot;
} an_hub_repo;

/* Touches no file. */
an_code an_hub_repo_locate(const an_hub_name *name, an_hub_repo *out, an_error *error);
an_code an_hub_repo_set_commit(an_hub_repo *repo, const char *commit, an_error *error);
/* Sets the commit from the cache. False if the cache does not know the revision. */
bool an_hub_repo_read_ref(an_hub_repo *repo);
an_code an_hub_repo_write_ref(const an_hub_repo *repo, an_error *error);

/* The shards that the snapshot's index names, checked, as the keys of an object to be released. */
an_code an_hub_repo_shards(const an_hub_repo *repo, json_t **out, an_error *error);
/* Whether the snapshot has the config, the tokenizer and, unless `text_only`, the weights. */
bool an_hub_repo_has_core(const an_hub_repo *repo, bool text_only);

typedef enum {
    AN_HUB_SETTLED, /* the snapshot has the file, or the repository is known not to */
    AN_HUB_UNKNOWN, /* nobody has asked the hub */
    AN_HUB_MISSING, /* the repository has it, or most likely does */
} an_hub_gap;       /* from best to worst */

/* The worst gap among the optional files. `names`, which may be NULL, gets those files that have it. */
an_hub_gap an_hub_repo_gaps(const an_hub_repo *repo, an_buffer *names);
/* Whether the snapshot can be used with no request. If so, `*bytes` is the size of the files that anneal reads. */
bool an_hub_repo_is_usable(const an_hub_repo *repo, uint64_t *bytes);
/* Whether the snapshot has the file, or the cache has the mark that the repository does not. */
bool an_hub_repo_has_asked(const an_hub_repo *repo, const char *file);
