#include "hub/remote.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/assert.h"

enum { MAX_RETRIES = 4, LONGEST_WAIT_S = 60 };

void an_hub_notice(const an_hub_session *session, const char *format, ...) {
    char message[sizeof(an_error) + 100];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (session->options->notice) session->options->notice(message, session->options->user);
}

bool an_hub_wait_to_retry(const an_hub_session *session, const an_hub_http_reply *reply, const an_error *error,
                          int *retries) {
    if (!reply->worth_retrying || session->never_retries || *retries == MAX_RETRIES) return false;
    /* 0, 1, 3 and 7 seconds, unless the server names a time. */
    unsigned seconds = reply->retry_after_s >= 0 ? (unsigned)an_min((size_t)reply->retry_after_s, LONGEST_WAIT_S)
                                                 : (1U << *retries) - 1;
    *retries += 1;
    an_hub_notice(session, "%s; trying again in %u s", error->message, seconds);
    sleep(seconds);
    return true;
}

static an_code explain(const an_hub_session *session, const char *file, const an_hub_http_reply *reply,
                       an_error *error) {
    const an_hub_name *name = &session->repo.name;
    const char *endpoint = an_hub_http_endpoint(session->http), *kind = reply->error_code;
    const char *token = an_hub_http_has_token(session->http) ? "check that your token is valid and has access"
                                                             : "set HF_TOKEN to a token that has access";
    char said[sizeof reply->error_message + 32];
    (void)snprintf(said, sizeof said, "HTTP %ld%s%s", reply->status, reply->error_message[0] ? ": " : "",
                   reply->error_message);
    bool missing = reply->status == 404, first = !session->repo.commit[0];

    if (strcmp(kind, "GatedRepo") == 0)
        return an_fail(error, ANNEAL_IO, "the model is gated: accept its terms at %s/%s/%s, and %s", endpoint,
                       name->owner, name->model, token);
    if (strcmp(kind, "RevisionNotFound") == 0)
        return an_fail(error, ANNEAL_INVALID, "the repository has no branch, tag or commit named '%s'", name->revision);
    /* So as not to reveal private names, the hub answers 401 for a name that does not exist. */
    if (strcmp(kind, "RepoNotFound") == 0 || (first && (reply->status == 401 || (missing && !*kind))))
        return an_fail(error, ANNEAL_INVALID, "%s has no such model (%s); check the spelling, or if it is private, %s",
                       endpoint, said, token);
    if (missing) return an_fail(error, ANNEAL_NOT_FOUND, "the repository has no %s", file);
    if (reply->status == 401 || reply->status == 403)
        return an_fail(error, ANNEAL_IO,
                       "%s refused access to %s (%s). If the model is private or gated, %s. If a proxy or mirror "
                       "blocks it, download it elsewhere and give its folder",
                       endpoint, file, said, token);
    return an_fail(error, ANNEAL_IO, "%s could not serve %s (%s)", endpoint, file, said);
}

static an_code file_route(const an_hub_repo *repo, const char *file, an_hub_path *out, an_error *error) {
    /* These two are the only characters in a checked revision that need encoding. */
    char revision[3 * AN_HUB_REVISION + 1], *to = revision;
    const char *plain = repo->commit[0] ? repo->commit : repo->name.revision;
    AN_ASSERT(*plain && strlen(plain) <= AN_HUB_REVISION);
    for (const char *from = plain; *from; from++) to += snprintf(to, 4, strchr("/+", *from) ? "%%%02X" : "%c", *from);
    return an_hub_path_format(out, error, "/%s/%s/resolve/%s/%s", repo->name.owner, repo->name.model, revision, file);
}

an_code an_hub_request(an_hub_session *session, const char *name, an_hub_http_request request, an_hub_http_reply *reply,
                       an_error *error) {
    an_hub_path route;
    *reply = (an_hub_http_reply){0};
    AN_TRY(file_route(&session->repo, name, &route, error));
    request.path = route.text;
    AN_TRY(an_hub_http_send(session->http, &request, reply, error));
    bool described = !request.write && reply->status < 400 && reply->linked_tag[0];
    return described || reply->status == 200 || reply->status == 206 ? ANNEAL_OK : explain(session, name, reply, error);
}

static an_code refuse_body(const an_hub_http_reply *reply, const char *bytes, size_t length, void *user,
                           an_error *error) {
    (void)reply;
    (void)bytes;
    (void)length;
    (void)user;
    return an_fail(error, ANNEAL_CANCELLED, "the body is not wanted");
}

/* The reply to a HEAD has no body, which is where a proxy gives its reason. A GET fetches that. */
static void find_reason(an_hub_session *session, const char *name, const an_hub_http_reply *refusal, an_error *error) {
    if (refusal->status != 403 || refusal->error_code[0] || refusal->error_message[0]) return;
    an_hub_http_reply reply;
    an_error fuller;
    an_code code = an_hub_request(session, name, (an_hub_http_request){.write = refuse_body}, &reply, &fuller);
    if (code != ANNEAL_OK && reply.status == refusal->status) *error = fuller;
}

/* Marks in the cache that the repository lacks the file, which Python's client reads too. If the mark cannot be
 * written, the hub is just asked again next time. */
static void record_absence(const an_hub_repo *repo, const char *name) {
    an_hub_path marker;
    an_error ignored;
    if (an_hub_path_format(&marker, &ignored, "%s/.no_exist/%s/%s", repo->folder.text, repo->commit, name) == ANNEAL_OK)
        (void)an_hub_path_write(&marker, "", &ignored);
}

an_code an_hub_describe(an_hub_session *session, const char *name, an_hub_file *out, an_error *error) {
    an_hub_http_reply reply;
    an_code code;
    int retries = 0;
    do code = an_hub_request(session, name, (an_hub_http_request){0}, &reply, error);
    while (code != ANNEAL_OK && an_hub_wait_to_retry(session, &reply, error, &retries));
    if (code != ANNEAL_OK) {
        find_reason(session, name, &reply, error);
        if (session->knows_commit && code == ANNEAL_NOT_FOUND) record_absence(&session->repo, name);
        return code;
    }
    session->knows_commit = true;
    if (!session->repo.commit[0] && !reply.commit[0])
        return an_fail(error, ANNEAL_INVALID, "%s does not answer like a Hugging Face hub: it named no commit",
                       an_hub_http_endpoint(session->http));
    if (!session->repo.commit[0]) AN_TRY(an_hub_repo_set_commit(&session->repo, reply.commit, error));
    const char *tag = reply.linked_tag[0] ? reply.linked_tag : reply.tag;
    if (!an_hub_is_hex(tag, AN_HUB_COMMIT) && !an_hub_is_hex(tag, AN_HUB_SHA256))
        return an_fail(error, ANNEAL_INVALID, "%s: the server's tag is '%s', expected a SHA-1 or SHA-256 hash", name,
                       tag);
    *out = (an_hub_file){.name = name, .size = reply.linked_size >= 0 ? reply.linked_size : reply.size};
    memcpy(out->tag, tag, strlen(tag) + 1);
    return ANNEAL_OK;
}
