/* server.h: a service over HTTP. A route decodes a request, calls the service and encodes the answer. */
#pragma once

#include "service/core/service.h"

typedef struct an_server an_server;

typedef struct {
    const char *host;
    int32_t port; /* 0 for any that is free */
    const char *api_key;
    bool allow_unauthenticated;
    const char *allowed_hosts; /* names, between commas */
    const char *public_endpoint;
    uint64_t max_body;
    uint64_t body_memory; /* for all requests and replies in flight */
    int32_t max_connections;
    int32_t idle_timeout; /* seconds */
} an_server_settings;

an_server_settings an_server_defaults(void);

/* Gives ANNEAL_INVALID for a fault in the settings. Their strings and the service must outlive the server. */
an_code an_server_start(an_service *service, const an_server_settings *settings, an_server **out, an_error *error);
/* Where it listens, as http://HOST:PORT. */
const char *an_server_url(const an_server *server);
/* Refuses new work, but still answers questions, such as those about a submission. */
void an_server_drain(an_server *server);
/* Whether all that was accepted before draining began is done and sent. */
bool an_server_is_drained(an_server *server);
/* Ends the work that is left, and closes every connection. Accepts NULL. */
void an_server_free(an_server *server);
