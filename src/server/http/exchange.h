/* exchange.h: one request and its reply. The transport makes it, and a route's handler reads and fills it. */
#pragma once

#include "base/json.h"
#include "service/core/call.h"
#include "service/tensors/tensors.h"

/* Bytes that belong to something else. */
typedef struct {
    const char *bytes;
    size_t length;
} an_http_slice;

/* How a reply gives tensors, as ?format= chooses. */
typedef enum { AN_HTTP_AS_DATA, AN_HTTP_AS_VALUES, AN_HTTP_AS_REF, AN_HTTP_AS_RAW } an_http_format;

typedef struct an_exchange an_exchange;
struct an_exchange {
    an_call call; /* it comes first, so that the service's callbacks can find the exchange */
    struct an_server *server;
    struct MHD_Connection *mhd;
    struct an_http_connection *connection;
    int socket;
    an_arena arena;
    bool awaited;    /* draining waits for it, so it is counted in the server's `unfinished` */
    size_t charged;  /* bytes that are counted in the server's `body_bytes` */
    size_t reserved; /* the part of those that the call reserved, and that a stream keeps */

    /* The request */
    const struct an_http_route *route;       /* NULL if none matches */
    const struct an_http_protocol *protocol; /* never NULL, since a failure needs its form */
    const char *name, *version;              /* the path's first and second parameters, or NULL */
    json_t *query;
    an_http_format format;
    an_buffer body;
    uint64_t received;
    json_t *json;
    an_http_slice *lifted; /* the long strings of `json`, which stay in `body` */
    size_t lifted_count, lifted_capacity;
    an_items inputs, outputs; /* for a handler to fill; they are freed with the body */

    /* The reply */
    unsigned status;
    const char *content_type;
    an_buffer reply;
    struct {
        const char *name;
        char value[200];
    } headers[4];
    size_t header_count;

    /* For a reply that is sent as it is made. `more` waits, perhaps adds to `reply`, and says whether to ask again. The
     * request is gone by then. `close` is called once, however the exchange ends. */
    bool (*more)(an_exchange *x);
    void (*close)(an_exchange *x);
    void *stream_state;
    size_t sent; /* bytes of `reply` */
};

/* Answers one route: it writes the reply, or fails. */
typedef an_code an_http_handler(an_exchange *x);

#define an_exchange_no_memory(x) an_no_memory(AN_ERROR(&(x)->call))
