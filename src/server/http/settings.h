/* settings.h: where a server listens, who may call it, and its limits on callers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* It is opaque outside src/server. */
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
