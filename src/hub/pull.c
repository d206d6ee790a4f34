/* pull.c: a model's files come smallest first, with a check after each stage, so that one which anneal cannot run is
 * refused before gigabytes move. */
#include "hub/pull.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "hub/download.h"
#include "hub/environment.h"
#include "model/folder.h"
#include "model/source/adapter.h"

/* With `found`, it is no failure if the repository lacks the file. */
static an_code fetch(an_hub_session *session, const char *name, bool *found, an_error *error) {
    an_hub_file file;
    an_code code = an_hub_describe(session, name, &file, error);
    if (found) *found = code == ANNEAL_OK;
    if (found && code == ANNEAL_NOT_FOUND) return ANNEAL_OK;
    return code == ANNEAL_OK ? an_hub_download(session, &file, error) : code;
}

/* The snapshot may hold nothing else yet, so only what is said of the config counts. */
static an_code check_config(const an_hub_repo *repo, an_error *error) {
    anneal_report *report;
    an_code code = anneal_validate(repo->snapshot.text, &report, error);
    if (!report) return code;
    code = ANNEAL_OK;
    for (size_t i = 0; i < report->problem_count && code == ANNEAL_OK; i++) {
        const anneal_problem *problem = report->problems[i];
        if (problem->code == ANNEAL_UNSUPPORTED && strcmp(problem->file, AN_HUB_CONFIG) == 0)
            code = an_fail(error, ANNEAL_UNSUPPORTED, "%s: %s", problem->file, problem->message);
    }
    anneal_report_free(report);
    return code;
}

static an_code check_folder(const an_hub_repo *repo, bool text_only, an_error *error) {
    an_problems problems = {0};
    an_folder_free(an_folder_open(repo->snapshot.text, text_only, &problems));
    an_code code = an_problems_result(&problems, error);
    an_problems_free(&problems);
    if (code != ANNEAL_OK) an_error_prefix(error, "%s", repo->snapshot.text);
    return code;
}

/* An adapter's config is fetched too, so that the snapshot is refused just as the whole repository would be. */
static an_code check_for_adapter(an_hub_session *session, an_error *error) {
    bool found;
    AN_TRY(fetch(session, AN_ADAPTER_CONFIG, &found, error));
    if (!found || (session->options->text_only && an_hub_repo_has_asked(&session->repo, AN_HUB_CONFIG)))
        return ANNEAL_OK;
    an_problems problems = {0};
    (void)an_adapter_refuse(&(an_model_dir){.path = session->repo.snapshot.text, .problems = &problems});
    an_code code = an_problems_result(&problems, error);
    an_problems_free(&problems);
    return code;
}

static an_code fetch_config(an_hub_session *session, an_error *error) {
    an_code code = fetch(session, AN_HUB_CONFIG, NULL, error);
    an_error adapter;
    if (code == ANNEAL_NOT_FOUND && check_for_adapter(session, &adapter) == ANNEAL_UNSUPPORTED) {
        *error = adapter;
        return adapter.code;
    }
    AN_TRY(code);
    AN_TRY(check_config(&session->repo, error));
    return check_for_adapter(session, error);
}

static an_code fetch_text(an_hub_session *session, an_error *error) {
    AN_TRY(fetch_config(session, error));
    bool found;
    for (const an_hub_optional_file *file = an_hub_optional_files; file->name; file++)
        AN_TRY(fetch(session, file->name, &found, error));
    /* Last, so that a snapshot which has it has all the rest. */
    AN_TRY(fetch(session, AN_HUB_TOKENIZER, NULL, error));
    return check_folder(&session->repo, true, error);
}

static an_code fetch_weights(an_hub_session *session, an_error *error) {
    bool found;
    AN_TRY(fetch(session, AN_HUB_WEIGHTS, &found, error));
    if (found) return ANNEAL_OK;
    AN_TRY(fetch(session, AN_HUB_INDEX, &found, error));
    if (!found)
        return an_fail(error, ANNEAL_UNSUPPORTED,
                       "the repository has neither " AN_HUB_WEIGHTS " nor " AN_HUB_INDEX
                       "; anneal reads only safetensors weights");
    json_t *shards, *unused;
    AN_TRY(an_hub_repo_shards(&session->repo, &shards, error));
    an_code code = ANNEAL_OK;
    const char *shard;
    json_object_foreach(shards, shard, unused) {
        if (code == ANNEAL_OK) code = fetch(session, shard, NULL, error);
    }
    json_decref(shards);
    return code;
}

static an_code fetch_model(an_hub_session *session, an_error *error) {
    AN_TRY(fetch_text(session, error));
    if (!session->options->text_only) {
        AN_TRY(fetch_weights(session, error));
        AN_TRY(check_folder(&session->repo, false, error));
    }
    return an_hub_repo_write_ref(&session->repo, error);
}

static an_code give_path(const char *path, char **out, an_error *error) {
    *out = strdup(path);
    return *out ? ANNEAL_OK : an_no_memory(error);
}

static an_code online(an_hub_session *session, an_code (*work)(an_hub_session *, an_error *), an_error *error) {
    const char *offline = an_hub_offline();
    if (offline) return an_fail(error, ANNEAL_UNAVAILABLE, "cannot download while %s is set", offline);
    AN_TRY(an_hub_http_new(&session->http, error));
    an_code code = work(session, error);
    an_hub_http_free(session->http);
    return code;
}

static an_code pull(const an_hub_name *name, const an_hub_options *options, char **out, an_error *error) {
    an_hub_session session = {.options = options};
    AN_TRY(an_hub_repo_locate(name, &session.repo, error));
    AN_TRY(online(&session, fetch_model, error));
    return give_path(session.repo.snapshot.text, out, error);
}

/* ---- Another tool's snapshot ---- */

static an_code fetch_unless_asked(an_hub_session *session, const char *name, an_error *error) {
    return an_hub_repo_has_asked(&session->repo, name) ? ANNEAL_OK : fetch(session, name, &(bool){0}, error);
}

/* The config comes first, since an endpoint that lacks the whole commit would say that each file is absent. */
static an_code fetch_the_rest(an_hub_session *session, an_error *error) {
    enum { BRIEF_S = 3 };
    an_hub_file config;
    if (session->never_retries) an_hub_http_limit_wait(session->http, BRIEF_S);
    AN_TRY(an_hub_describe(session, AN_HUB_CONFIG, &config, error));
    AN_TRY(fetch_unless_asked(session, AN_ADAPTER_CONFIG, error));
    for (const an_hub_optional_file *file = an_hub_optional_files; file->name; file++)
        AN_TRY(fetch_unless_asked(session, file->name, error));
    return ANNEAL_OK;
}

/* Fetches the optional files that a snapshot lacks. It keeps to the snapshot's own commit, so no weights are
 * downloaded. */
static an_code complete(const an_hub_repo *repo, const an_hub_options *options, an_error *error) {
    an_hub_gap gap = an_hub_repo_gaps(repo, NULL);
    an_hub_session session = {.repo = *repo, .options = options, .never_retries = gap == AN_HUB_UNKNOWN};
    an_code code = gap == AN_HUB_SETTLED ? ANNEAL_OK : online(&session, fetch_the_rest, error);
    if (code == ANNEAL_OK || code == ANNEAL_NO_MEMORY) return code;
    an_buffer names = {0};
    gap = an_hub_repo_gaps(repo, &names);
    if (names.failed) {
        code = an_no_memory(error);
    } else if (gap == AN_HUB_MISSING) {
        an_error why = *error;
        an_error_set(
            error, code,
            "the cached copy lacks %s: run 'anneal pull' on it when the hub can be reached, or give the folder "
            "%s to use it as it is (%s)",
            names.data, repo->snapshot.text, why.message);
    } else {
        if (gap == AN_HUB_UNKNOWN)
            an_hub_notice(&session, "going on without %s, which the model may have (%s)", names.data, error->message);
        code = ANNEAL_OK;
    }
    an_buffer_free(&names);
    return code;
}

/* ---- Interface ---- */

an_code an_hub_pull(const char *name, const an_hub_options *options, char **out, an_error *error) {
    *out = NULL;
    an_hub_name parsed;
    an_code code = an_hub_name_parse(name, &parsed, error);
    if (code == ANNEAL_OK) code = pull(&parsed, options, out, error);
    if (code != ANNEAL_OK) an_error_prefix(error, "%s", name);
    return code;
}

an_code an_hub_resolve(const char *model, const an_hub_options *options, char **out, an_error *error) {
    *out = NULL;
    struct stat status;
    if (stat(model, &status) == 0) return give_path(model, out, error);
    if (errno != ENOENT && errno != ENOTDIR) return an_fail_errno(error, errno, model);
    an_hub_name name;
    if (an_hub_name_parse(model, &name, error) != ANNEAL_OK)
        return an_fail(error, ANNEAL_NOT_FOUND, "%s: no such folder, and %s", model, error->message);
    an_hub_repo repo;
    AN_TRY(an_hub_repo_locate(&name, &repo, error));
    if (an_hub_repo_read_ref(&repo) && an_hub_repo_has_core(&repo, options->text_only)) {
        an_code code = complete(&repo, options, error);
        if (code != ANNEAL_OK) an_error_prefix(error, "%s", model);
        return code == ANNEAL_OK ? give_path(repo.snapshot.text, out, error) : code;
    }
    an_code code = pull(&name, options, out, error);
    if (code != ANNEAL_OK) an_error_prefix(error, "%s is not a folder and not in the cache", model);
    return code;
}

char *an_hub_find_cached(const char *name) {
    an_hub_name parsed;
    an_hub_repo repo;
    an_error error;
    bool found = an_hub_name_parse(name, &parsed, &error) == ANNEAL_OK &&
                 an_hub_repo_locate(&parsed, &repo, &error) == ANNEAL_OK && an_hub_repo_read_ref(&repo) &&
                 an_hub_repo_is_usable(&repo, &(uint64_t){0});
    return found ? strdup(repo.snapshot.text) : NULL;
}
