/* route.h: the types of the route table, which both dispatches requests and writes /openapi.json. */
#pragma once

#include "server/http/exchange.h"

/* A route's traits. */
enum {
    AN_ROUTE_PUBLIC = 1,       /* it needs no key */
    AN_ROUTE_WORKS = 2,        /* it brings new work, so it is refused while draining */
    AN_ROUTE_BINARY_IN = 4,    /* its body may be other than JSON, so the handler parses that itself */
    AN_ROUTE_BINARY_OUT = 8,   /* its reply may be other than JSON */
    AN_ROUTE_ASYNC = 16,       /* it answers 202 */
    AN_ROUTE_CHAT = 32,        /* its body follows a chat protocol, and parts of it are passed on whole */
    AN_ROUTE_STREAMS = 64,     /* its reply may be sent as it is made */
    AN_ROUTE_SLASHES = 128,    /* its last parameter takes the rest of the path */
    AN_ROUTE_MAY_REFUSE = 256, /* it may answer 422, though it brings no work */
};

typedef struct an_http_route an_http_route;
struct an_http_route {
    const char *method; /* NULL ends a table */
    const char *path;   /* with at most two {parameters} */
    an_http_handler *handler;
    const char *id, *summary;
    const char *request, *response; /* schemas in the folder openapi; a route with no response gives a file */
    unsigned traits;
    const char *formats; /* what ?format= may be, between spaces */
    const char *query;   /* its other parameters, likewise */
};

/* What a protocol's clients expect of every route, and of a path that matches none. */
typedef struct an_http_protocol an_http_protocol;
struct an_http_protocol {
    /* The body for the call's failure, or NULL if memory ran out. */
    json_t *(*error_json)(const an_exchange *x);
    const char *error_schema; /* of that body, in the folder openapi */

    /* These two are NULL if none of its routes streams. */
    const char *stream_type;
    /* Adds the call's failure to a stream, in the form on which its clients raise an error. */
    void (*write_stream_error)(an_exchange *x);
};

/* The paths at and below `prefix` follow `protocol`. */
typedef struct {
    const char *prefix; /* whole segments; NULL ends a table, and takes every other path */
    const an_http_protocol *protocol;
} an_http_prefix;

/* In both tables the first match counts. */
typedef struct {
    const an_http_route *routes;
    const an_http_prefix *prefixes;
} an_http_routes;
