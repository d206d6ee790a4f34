/* exchange.h: one request and its reply, and the server that they belong to. */
#pragma once

#include <pthread.h>
#include <stdio.h>

#include "base/json.h"
#include "server/door.h"
#include "service/core/call.h"
#include "service/tensors/tensors.h"

typedef struct {
    char host[256]; /* an IPv6 address keeps its brackets */
    long port;
    bool secure;
} an_origin;

struct an_server {
    an_server_settings settings; /* with the port that was bound */
    an_service *service;
    struct MHD_Daemon *daemon;
    an_door *door;
    char url[300], machine_name[256];
    an_origin public_origin; /* its host is "" if there is none */
    an_buffer openapi;

    atomic_bool draining;
    atomic_size_t unfinished; /* exchanges that began before draining did */
    atomic_size_t body_bytes;

    pthread_mutex_t tailscale_lock;
    json_t *tailscale;
    double tailscale_read_at;
};

typedef struct {
    const char *bytes;
    size_t length;
} an_span;

typedef struct an_route an_route;
typedef enum { AN_AS_DATA, AN_AS_VALUES, AN_AS_REF, AN_AS_RAW } an_format;
typedef enum { AN_OPENAI, AN_KSERVE, AN_ANTHROPIC, AN_OLLAMA } an_dialect; /* ours is OpenAI's */

typedef struct an_exchange an_exchange;
struct an_exchange {
    an_call call;
    an_server *server;
    struct MHD_Connection *connection;
    an_visitor *visitor;
    int socket;
    an_arena arena;
    bool awaited;    /* counted in `unfinished` */
    size_t charged;  /* counted in `body_bytes` */
    size_t reserved; /* the part of that which the call reserved, and which a stream keeps */

    /* The request */
    const an_route *route; /* or NULL */
    an_dialect dialect;
    const char *name, *version; /* the path's first and second parameters, or NULL */
    json_t *query;
    an_format format;
    an_buffer body;
    uint64_t received;
    json_t *json;
    an_span *lifted; /* long strings, which stay in `body` */
    size_t lifted_count, lifted_capacity;
    an_items inputs, outputs; /* for a route to fill; they are freed with the body */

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
    size_t sent; /* of `reply` */
};

#define an_exhausted(x) an_no_memory(AN_ERROR(&(x)->call))

/* ---- http.c ---- */

/* Takes over the socket. */
an_code an_http_start(an_server *server, int socket, an_error *error);
void an_http_stop(an_server *server);
/* NULL if the request has none. */
const char *an_header(const an_exchange *x, const char *name);
/* Of a header that may be repeated. */
const char *an_last_header(const an_exchange *x, const char *name);
/* `*out` is unchanged if the request has none. */
an_code an_number_header(an_exchange *x, const char *name, bool whole, double *out);

/* ---- guard.c ---- */

/* Checks the settings that say who may call, and fills in the names that the server answers to. */
an_code an_guard_prepare(an_server *server, bool loopback, an_error *error);
an_code an_check_site(an_exchange *x);
an_code an_check_key(an_exchange *x);
/* Reads an http or https address, which may have a path. */
bool an_read_origin(const char *url, an_origin *out);

/* ---- body.c ---- */

/* Counts memory against the server's budget. */
an_code an_charge(an_exchange *x, size_t bytes);
/* As an_call's count_bytes. */
an_code an_count_reserved(an_call *call, int64_t bytes);
/* The most that a reply in this format takes for each byte of a tensor. */
double an_reply_weight(an_format format);
/* Charges for writing so many bytes of tensors in the exchange's format. */
an_code an_charge_reply(an_exchange *x, uint64_t bytes);
/* Counts exactly so many bytes from now on, whether or not they fit. */
void an_settle_charge(an_exchange *x, size_t bytes);
an_code an_check_body_size(an_exchange *x, uint64_t bytes);
an_code an_add_to_body(an_exchange *x, const char *bytes, size_t length);
/* Undoes the Content-Encoding. */
an_code an_inflate_body(an_exchange *x);

/* ---- parse.c ---- */

enum { AN_DEEPEST = 64, AN_MOST_VALUES = 1 << 22, AN_MOST_CONTAINERS = 1 << 18 };

/* Sets `json` from the first `length` bytes of the body, which it overwrites. Nothing at all stands for {}. For
 * a chat route it is plain JSON, with integers as integers and every string in place. */
an_code an_parse_body(an_exchange *x, size_t length);
/* The text of a string in `json`, followed by a zero. json_string_value would give a placeholder for a long one. */
an_span an_request_text(const an_exchange *x, const json_t *string);

/* ---- reply.c ---- */

void an_add_header(an_exchange *x, const char *name, const char *format, ...) AN_PRINTF(3);
/* These add to the reply, and release the value. A NULL value, or a lack of memory, is reported when the reply is sent.
 */
an_code an_write(an_exchange *x, json_t *value);
/* An object with at least one field, short of its closing brace. */
void an_write_open(an_exchange *x, json_t *object);
/* Unless an array or an object has just begun. */
void an_write_comma(an_exchange *x);
static inline an_code an_write_plain(an_exchange *x, const char *text) {
    an_buffer_add_text(&x->reply, text);
    return ANNEAL_OK;
}
/* The inside of OpenAI's {"error": ...}. */
json_t *an_failure_json(const an_failure *failure);
/* Replaces the reply with the call's failure. */
void an_write_failure(an_exchange *x);
/* Adds a server-sent event. `name` may be NULL. */
void an_write_event(an_exchange *x, const char *name, json_t *data);
/* Adds the failure to a stream, in the form on which its clients raise an error. */
void an_write_late_failure(an_exchange *x);
an_dialect an_dialect_of(const char *path);
