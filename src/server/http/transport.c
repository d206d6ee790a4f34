/* transport.c: libmicrohttpd's callbacks, which take an exchange from its head through its body and its handler to the
 * last byte of the reply. */
#include "server/http/transport.h"

#include <errno.h>
#include <microhttpd.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/assert.h"
#include "base/clock.h"
#include "server/http/body.h"
#include "server/http/charge.h"
#include "server/http/connections.h"
#include "server/http/failure.h"
#include "server/http/guard.h"
#include "server/http/headers.h"
#include "server/http/json_body.h"
#include "server/http/query.h"
#include "server/http/route.h"
#include "server/http/router.h"
#include "server/http/settings.h"

/* The body of a caller who is not let in is read and dropped only up to this size. */
enum { SMALL_BODY = 1 << 20 };
/* A body of this size arrives in a moment, so it may pass uploads that crowd the connections. */
enum { QUICK_BODY = 256 << 10 };
enum { STREAM_BLOCK = 4096, POLL_MS = 25 };
enum { CLIENT_LEFT = 499 }; /* the status that is recorded when no reply was sent */

/* The library does not watch a connection while its handler runs. */
static bool has_left(void *client) {
    ssize_t got = recv(*(const int *)client, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT);
    return got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
}

/* ---- The stages of an exchange ---- */

static bool has_failed(const an_exchange *x) { return x->call.failure.error.code != ANNEAL_OK; }

static enum MHD_Result on_parameter(void *user, enum MHD_ValueKind kind, const char *name, const char *value) {
    (void)kind;
    return an_http_query_add(user, name, value) == ANNEAL_OK ? MHD_YES : MHD_NO;
}

static an_code read_head(an_exchange *x, const char *method, const char *path, uint64_t length) {
    AN_TRY(an_guard_check_site(x));
    AN_TRY(an_router_find(x, x->server->routes, method, path));
    x->call.span.method = x->route->method;
    x->call.span.route = x->route->path;
    if (!(x->route->traits & AN_ROUTE_PUBLIC)) AN_TRY(an_guard_check_key(x));
    AN_TRY(an_http_body_check_size(x, length));
    double milliseconds = INFINITY;
    AN_TRY(an_http_number_header(x, "X-Deadline-Ms", false, &milliseconds));
    x->call.deadline = an_now() + milliseconds / 1000;
    (void)MHD_get_connection_values(x->mhd, MHD_GET_ARGUMENT_KIND, on_parameter, x);
    AN_TRY(x->call.failure.error.code);
    return an_call_begin(&x->call, x->route->traits & AN_ROUTE_WORKS);
}

static an_code answer(an_exchange *x) {
    AN_TRY(an_call_check(&x->call));
    x->call.output_weight = 1 + an_http_reply_weight(x->format);
    AN_TRY(an_http_body_inflate(x));
    if (x->route->request && !(x->route->traits & AN_ROUTE_BINARY_IN)) AN_TRY(an_http_json_parse(x, x->body.length));
    x->status = x->route->traits & AN_ROUTE_ASYNC ? MHD_HTTP_ACCEPTED : MHD_HTTP_OK;
    AN_TRY(x->route->handler(x));
    AN_ASSERT(!x->more || x->route->traits & AN_ROUTE_STREAMS);
    return x->reply.failed ? an_exchange_no_memory(x) : ANNEAL_OK;
}

/* From here on the exchange holds only its reply, and what a stream has reserved. */
static void drop_request(an_exchange *x) {
    an_buffer_free(&x->body);
    json_decref(x->json);
    x->json = NULL;
    an_items_free(&x->inputs);
    an_items_free(&x->outputs);
    an_http_settle_charge(x, x->reply.length + x->reserved);
}

/* The stream and the span end before the last bytes go out, so that a client which has them finds the work gone and
 * recorded. */
static void end_stream(an_exchange *x) {
    x->more = NULL;
    if (x->close) x->close(x);
    x->reserved = 0; /* it stays charged until the reply takes its place */
}

static void end_span(an_exchange *x) {
    if (!x->call.span.ended_ns) an_call_end_span(&x->call, x->status ? x->status : CLIENT_LEFT);
}

/* A client that takes nothing is closed at its deadline, if that comes before the idle timeout. The library counts
 * whole seconds. */
static void limit_silence(const an_exchange *x, double deadline) {
    double seconds = fmax(fmin(ceil(deadline - an_now()), x->server->settings.idle_timeout), 1);
    (void)MHD_set_connection_option(x->mhd, MHD_CONNECTION_OPTION_TIMEOUT, (unsigned)seconds);
}

/* Waits until the socket can take more. The library's own wait would keep the stream's slots past its deadline. */
static an_code await_reader(an_exchange *x) {
    double until = an_now() + x->server->settings.idle_timeout;
    while (poll(&(struct pollfd){.fd = x->socket, .events = POLLOUT}, 1, POLL_MS) <= 0) {
        AN_TRY(an_call_check(&x->call));
        if (an_now() > until) return an_refuse(&x->call, AN_ABANDONED, "the client has stopped reading");
    }
    return ANNEAL_OK;
}

static ssize_t read_stream(void *exchange, uint64_t position, char *to, size_t room) {
    (void)position;
    an_exchange *x = exchange;
    if (x->more) {
        /* Waiting for a token is not being idle. */
        (void)MHD_set_connection_option(x->mhd, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
        if (await_reader(x) != ANNEAL_OK) return MHD_CONTENT_READER_END_WITH_ERROR;
        if (x->sent == x->reply.length) {
            x->sent = 0;
            x->reply.length = 0;
        }
        while (x->more && !x->reply.length && !x->reply.failed) {
            if (x->more(x)) continue;
            end_stream(x);
            end_span(x);
            an_http_settle_charge(x, x->reply.length);
        }
        limit_silence(x, x->call.deadline);
    }
    if (x->reply.failed) return MHD_CONTENT_READER_END_WITH_ERROR;
    size_t length = an_min(room, x->reply.length - x->sent);
    if (!length) return MHD_CONTENT_READER_END_OF_STREAM;
    memcpy(to, x->reply.data + x->sent, length);
    x->sent += length;
    return (ssize_t)length;
}

static struct MHD_Response *make_response(an_exchange *x) {
    if (x->more) return MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK, read_stream, x, NULL);
    struct MHD_Response *response =
        MHD_create_response_from_buffer(x->reply.length, x->reply.data, MHD_RESPMEM_MUST_FREE);
    if (response) x->reply = (an_buffer){0};
    return response;
}

static enum MHD_Result send_reply(an_exchange *x, an_code code) {
    if (isfinite(x->call.deadline)) limit_silence(x, x->call.deadline);
    if (code != ANNEAL_OK || !x->more) end_stream(x);
    if (code != ANNEAL_OK) an_http_write_failure(x);
    if (!x->more) end_span(x);
    drop_request(x);
    struct MHD_Response *response = x->reply.failed ? NULL : make_response(x);
    if (!response) return MHD_NO;
    bool whole = MHD_add_response_header(response, "Content-Type", x->content_type) &&
                 MHD_add_response_header(response, "X-Content-Type-Options", "nosniff") &&
                 MHD_add_response_header(response, "X-Request-Id", x->call.span.trace.span);
    for (size_t i = 0; i < x->header_count; i++)
        whole = whole && MHD_add_response_header(response, x->headers[i].name, x->headers[i].value);
    enum MHD_Result result = whole ? MHD_queue_response(x->mhd, x->status, response) : MHD_NO;
    MHD_destroy_response(response);
    return result;
}

/* An early reply closes the connection, and a client that is still sending may never see it. So a refused request's
 * body is read and dropped, unless the client waits for permission or the body is too large for that. */
static enum MHD_Result begin(an_exchange *x, const char *method, const char *path) {
    x->awaited = !atomic_load(&x->server->draining);
    if (x->awaited) atomic_fetch_add(&x->server->unfinished, 1);
    x->content_type = "application/json";
    x->protocol = an_router_protocol(x->server->routes, path);
    /* What the caller wrote stays out of the log and the labels. */
    an_call_begin_span(&x->call, an_http_header(x, "traceparent"), "OTHER", "/unknown");
    const char *declared = an_http_header(x, "Content-Length");
    uint64_t length = declared ? strtoull(declared, NULL, 10) : 0;
    an_code code = read_head(x, method, path, length);
    bool has_room = an_http_connection_begin_request(x->connection, length <= QUICK_BODY, x->call.deadline);
    if (code == ANNEAL_OK && !has_room && !(x->route->traits & AN_ROUTE_PUBLIC))
        code = an_refuse(&x->call, AN_BUSY, "all of the server's %d connections are in use",
                         x->server->settings.max_connections);
    if (code == ANNEAL_OK) return MHD_YES;
    an_reason reason = an_reason_of(&x->call.failure);
    bool shut_out = reason == AN_UNAUTHORISED || reason == AN_FORBIDDEN;
    uint64_t most = shut_out ? SMALL_BODY : an_max(x->server->settings.max_body, SMALL_BODY);
    if (length <= most && !an_http_header(x, "Expect")) return MHD_YES;
    return an_http_connection_begin_reply(x->connection) ? send_reply(x, code) : MHD_NO;
}

static an_code keep_piece(an_exchange *x, const char *bytes, size_t length) {
    AN_TRY(an_call_check(&x->call));
    return an_http_body_add(x, bytes, length);
}

/* After a failure the rest of the body is dropped, and the connection is closed once that reaches twice the limit. */
static enum MHD_Result receive(an_exchange *x, const char *bytes, size_t length) {
    x->received += length;
    an_http_connection_receive(x->connection, length);
    if (!has_failed(x) && keep_piece(x, bytes, length) != ANNEAL_OK) drop_request(x);
    return x->received / 2 <= an_max(x->server->settings.max_body, SMALL_BODY) ? MHD_YES : MHD_NO;
}

/* ---- The library's callbacks ---- */

static int socket_of(struct MHD_Connection *connection) {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static void on_connection(void *server, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode what) {
    if (what == MHD_CONNECTION_NOTIFY_STARTED)
        *context = an_http_connection_add(((an_server *)server)->connections, socket_of(connection));
    else
        an_http_connection_remove(*context);
}

/* NULL if memory ran out, now or when the connection was opened. */
static an_exchange *new_exchange(an_server *server, struct MHD_Connection *mhd) {
    an_http_connection *connection = MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    an_exchange *x = connection ? calloc(1, sizeof *x) : NULL;
    if (!x) return NULL;
    x->server = server;
    x->mhd = mhd;
    x->connection = connection;
    x->socket = socket_of(mhd);
    x->call.service = server->service;
    x->call.client = &x->socket;
    x->call.has_left = has_left;
    x->call.count_bytes = an_http_charge_reserved;
    x->call.deadline = INFINITY;
    return x;
}

/* Called after the head, for each piece of the body, and at the end. */
static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *path, const char *method,
                                  const char *version, const char *piece, size_t *size, void **context) {
    (void)version;
    an_exchange *x = *context;
    if (!x) {
        x = new_exchange(server, connection);
        *context = x;
        return x ? begin(x, method, path) : MHD_NO;
    }
    size_t length = *size;
    *size = 0;
    if (length) return receive(x, piece, length);
    if (!an_http_connection_begin_reply(x->connection)) return MHD_NO;
    return send_reply(x, has_failed(x) ? x->call.failure.error.code : answer(x));
}

static void on_end(void *server, struct MHD_Connection *connection, void **context,
                   enum MHD_RequestTerminationCode why) {
    (void)server;
    (void)connection;
    (void)why;
    an_exchange *x = *context;
    if (!x) return;
    if (!x->call.span.ended_ns && !has_failed(x)) (void)an_refuse(&x->call, AN_ABANDONED, "the client has left");
    end_stream(x);
    end_span(x);
    an_call_end(&x->call);
    an_buffer_free(&x->reply);
    drop_request(x);
    if (isfinite(x->call.deadline)) limit_silence(x, INFINITY);
    an_http_connection_end_reply(x->connection);
    json_decref(x->query);
    free(x->lifted);
    an_arena_free(&x->arena);
    if (x->awaited) atomic_fetch_sub(&x->server->unfinished, 1);
    free(x);
    *context = NULL;
}

/* The router splits a path before it is decoded, so the library must leave the escapes alone. */
/* NOLINTNEXTLINE(readability-non-const-parameter): the library's signature */
static size_t keep_escapes(void *user, struct MHD_Connection *connection, char *text) {
    (void)user;
    (void)connection;
    return strlen(text);
}

an_code an_http_start(an_server *server, int socket, an_error *error) {
    const an_server_settings *settings = &server->settings;
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, socket, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, settings->max_connections + AN_HTTP_SPARE_CONNECTIONS, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, settings->idle_timeout, NULL},
        {MHD_OPTION_THREAD_STACK_SIZE, AN_STACK_BYTES, NULL},
        {MHD_OPTION_END, 0, NULL},
    };
    server->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, on_request, server,
        MHD_OPTION_ARRAY, options, MHD_OPTION_NOTIFY_COMPLETED, on_end, server, MHD_OPTION_NOTIFY_CONNECTION,
        on_connection, server, MHD_OPTION_UNESCAPE_CALLBACK, keep_escapes, NULL, MHD_OPTION_END);
    return server->daemon ? ANNEAL_OK : an_fail(error, ANNEAL_IO, "the HTTP server cannot start: %s", strerror(errno));
}

void an_http_stop(an_server *server) { MHD_stop_daemon(server->daemon); }
