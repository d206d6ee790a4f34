/* remote.h: asks the hub about a repository's files, and puts its refusals into words.
 *
 * The only route used is /ORG/NAME/resolve/REVISION/FILE, which every mirror serves. */
#pragma once

#include "hub/cache.h"
#include "hub/http.h"
#include "hub/options.h"

typedef struct {
    an_hub_repo repo;
    an_hub_http *http;
    const an_hub_options *options;
    bool never_retries; /* the caller can do without the answer */
    /* The endpoint has described a file of this commit. Only then does its plain 404 for another file mean that the
     * file is absent. */
    bool knows_commit;
} an_hub_session;

typedef struct {
    const char *name;
    char tag[AN_HUB_SHA256 + 1];
    int64_t size; /* -1 if the server does not say */
} an_hub_file;

/* ANNEAL_NOT_FOUND if there is no such file. The first call fixes the session's commit, so revisions cannot mix. */
an_code an_hub_describe(an_hub_session *session, const char *name, an_hub_file *out, an_error *error);
/* One request for the file, with `request.path` filled in. Any status but success is a failure. */
an_code an_hub_request(an_hub_session *session, const char *name, an_hub_http_request request, an_hub_http_reply *reply,
                       an_error *error);
/* After a failed request: if another try is worthwhile, tells the user, waits, counts it and returns true. */
bool an_hub_wait_to_retry(const an_hub_session *session, const an_hub_http_reply *reply, const an_error *error,
                          int *retries);
void an_hub_notice(const an_hub_session *session, const char *format, ...) AN_PRINTF(2);
