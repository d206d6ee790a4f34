/* http.c: the only file that knows libmicrohttpd. Each connection has a thread, so a route may wait for its turn. */
#include <errno.h>
#include <microhttpd.h>
#include <poll.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "server/routes.h"

/* A stranger's body is read and dropped only up to this size. */
enum { SMALL_BODY = 1 << 20, STREAM_BLOCK = 4096, CLIENT_LEFT = 499, MS_BETWEEN_LOOKS = 25 };

/* One of this size comes in a moment. */
enum { QUICK_BODY = 256 << 10 };

const char *an_header(const an_exchange *x, const char *name) {
    return MHD_lookup_connection_value(x->connection, MHD_HEADER_KIND, name);
}

static enum MHD_Result on_header(void *user, enum MHD_ValueKind kind, const char *name, const char *value) {
    (void)kind;
    const char **wanted = user; /* its name, and its value */
    if (strcasecmp(name, wanted[0]) == 0) wanted[1] = value;
    return MHD_YES;
}

const char *an_last_header(const an_exchange *x, const char *name) {
    const char *wanted[] = {name, NULL};
    (void)MHD_get_connection_values(x->connection, MHD_HEADER_KIND, on_header, (void *)wanted);
    return wanted[1];
}

an_code an_number_header(an_exchange *x, const char *name, bool whole, double *out) {
    const char *text = an_header(x, name);
    if (!text) return ANNEAL_OK;
    char *end;
    *out = strtod(text, &end);
    if (end > text && end <= text + strspn(text, whole ? "0123456789" : "0123456789.eE+-") &&
        !end[strspn(end, " \t")] && *out >= 0)
        return ANNEAL_OK;
    return an_malformed(&x->call, name, "it is \"%.40s\", expected a %snumber from 0 up", text, whole ? "whole " : "");
}

/* A blocked connection is not watched by the library. */
static bool has_left(void *client) {
    ssize_t got = recv(*(const int *)client, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT);
    return got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
}

/* ---- The stages of an exchange ---- */

static bool has_failed(const an_exchange *x) { return x->call.failure.error.code != ANNEAL_OK; }

static enum MHD_Result on_parameter(void *user, enum MHD_ValueKind kind, const char *name, const char *value) {
    (void)kind;
    return an_read_parameter(user, name, value) == ANNEAL_OK ? MHD_YES : MHD_NO;
}

static an_code read_head(an_exchange *x, const char *method, const char *path, uint64_t length) {
    AN_TRY(an_check_site(x));
    AN_TRY(an_find_route(x, method, path));
    x->call.span.method = x->route->method, x->call.span.route = x->route->path;
    if (!(x->route->traits & AN_PUBLIC)) AN_TRY(an_check_key(x));
    AN_TRY(an_check_body_size(x, length));
    double milliseconds = INFINITY;
    AN_TRY(an_number_header(x, "X-Deadline-Ms", false, &milliseconds));
    x->call.deadline = an_now() + milliseconds / 1000;
    (void)MHD_get_connection_values(x->connection, MHD_GET_ARGUMENT_KIND, on_parameter, x);
    AN_TRY(x->call.failure.error.code);
    return an_call_begin(&x->call, x->route->traits & AN_WORKS);
}

static an_code answer(an_exchange *x) {
    AN_TRY(an_call_check(&x->call));
    x->call.output_weight = 1 + an_reply_weight(x->format);
    AN_TRY(an_inflate_body(x));
    if (x->route->request && !(x->route->traits & AN_BINARY_IN)) AN_TRY(an_parse_body(x, x->body.length));
    x->status = x->route->traits & AN_ACCEPTS ? MHD_HTTP_ACCEPTED : MHD_HTTP_OK;
    AN_TRY(x->route->answer(x));
    return x->reply.failed ? an_exhausted(x) : ANNEAL_OK;
}

/* From here on the exchange holds only its reply, and what a stream has reserved. */
static void drop_request(an_exchange *x) {
    an_buffer_free(&x->body);
    json_decref(x->json);
    x->json = NULL;
    an_items_free(&x->inputs);
    an_items_free(&x->outputs);
    an_settle_charge(x, x->reply.length + x->reserved);
}

/* These two come before the last bytes go out, so that a client which has them finds the work gone and recorded. */
static void end_stream(an_exchange *x) {
    x->more = NULL;
    if (x->close) x->close(x);
    x->reserved = 0; /* it stays charged until the reply takes its place */
}

static void end_span(an_exchange *x) {
    if (!x->call.span.ended_ns) an_span_end(&x->call, x->status ? x->status : CLIENT_LEFT);
}

/* A client that takes nothing is closed at its deadline, if that comes before the idle timeout. The library counts
 * whole seconds. */
static void limit_silence(const an_exchange *x, double deadline) {
    double seconds = fmax(fmin(ceil(deadline - an_now()), x->server->settings.idle_timeout), 1);
    (void)MHD_set_connection_option(x->connection, MHD_CONNECTION_OPTION_TIMEOUT, (unsigned)seconds);
}

/* Left to the library, this wait would keep the stream's slots past its deadline. */
static an_code await_reader(an_exchange *x) {
    double until = an_now() + x->server->settings.idle_timeout;
    while (poll(&(struct pollfd){.fd = x->socket, .events = POLLOUT}, 1, MS_BETWEEN_LOOKS) <= 0) {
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
        (void)MHD_set_connection_option(x->connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
        if (await_reader(x) != ANNEAL_OK) return MHD_CONTENT_READER_END_WITH_ERROR;
        if (x->sent == x->reply.length) x->sent = x->reply.length = 0;
        while (x->more && !x->reply.length && !x->reply.failed) {
            if (x->more(x)) continue;
            end_stream(x);
            end_span(x);
            an_settle_charge(x, x->reply.length);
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
    if (code != ANNEAL_OK) an_write_failure(x);
    if (!x->more) end_span(x);
    drop_request(x);
    struct MHD_Response *response = x->reply.failed ? NULL : make_response(x);
    if (!response) return MHD_NO;
    bool whole = MHD_add_response_header(response, "Content-Type", x->content_type) &&
                 MHD_add_response_header(response, "X-Content-Type-Options", "nosniff") &&
                 MHD_add_response_header(response, "X-Request-Id", x->call.span.trace.span);
    for (size_t i = 0; whole && i < x->header_count; i++)
        whole = MHD_add_response_header(response, x->headers[i].name, x->headers[i].value);
    enum MHD_Result result = whole ? MHD_queue_response(x->connection, x->status, response) : MHD_NO;
    MHD_destroy_response(response);
    return result;
}

/* An early reply closes the connection, and a client that is still sending may never see it. So a refused request's
 * body is read and dropped, unless the client waits for permission or the body is too large for that. */
static enum MHD_Result begin(an_exchange *x, const char *method, const char *path) {
    x->awaited = !atomic_load(&x->server->draining);
    atomic_fetch_add(&x->server->unfinished, x->awaited);
    x->content_type = "application/json";
    x->dialect = an_dialect_of(path);
    /* What the caller wrote stays out of the log and the labels. */
    an_span_begin(&x->call, an_header(x, "traceparent"), "OTHER", "/unknown");
    const char *declared = an_header(x, "Content-Length");
    uint64_t length = declared ? strtoull(declared, NULL, 10) : 0;
    an_code code = read_head(x, method, path, length);
    bool has_room = an_visitor_begin(x->visitor, length <= QUICK_BODY, x->call.deadline);
    if (code == ANNEAL_OK && !has_room && !(x->route->traits & AN_PUBLIC))
        code = an_refuse(&x->call, AN_BUSY, "all of the server's %d connections are in use",
                         x->server->settings.max_connections);
    if (code == ANNEAL_OK) return MHD_YES;
    an_reason reason = an_reason_of(&x->call.failure);
    bool stranger = reason == AN_UNAUTHORISED || reason == AN_FORBIDDEN;
    uint64_t most = stranger ? SMALL_BODY : an_max(x->server->settings.max_body, SMALL_BODY);
    if (length <= most && !an_header(x, "Expect")) return MHD_YES;
    return an_visitor_serve(x->visitor) ? send_reply(x, code) : MHD_NO;
}

static enum MHD_Result receive(an_exchange *x, const char *bytes, size_t length) {
    x->received += length;
    an_visitor_receive(x->visitor, length);
    if (!has_failed(x) && (an_call_check(&x->call) != ANNEAL_OK || an_add_to_body(x, bytes, length) != ANNEAL_OK))
        drop_request(x);
    return x->received / 2 <= an_max(x->server->settings.max_body, SMALL_BODY) ? MHD_YES : MHD_NO;
}

static int socket_of(struct MHD_Connection *connection) {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static void on_connection(void *server, struct MHD_Connection *connection, void **visitor,
                          enum MHD_ConnectionNotificationCode what) {
    if (what == MHD_CONNECTION_NOTIFY_STARTED)
        *visitor = an_visitor_arrive(((an_server *)server)->door, socket_of(connection));
    else
        an_visitor_depart(*visitor);
}

/* Called after the head, for each piece of the body, and at the end. */
static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *path, const char *method,
                                  const char *version, const char *piece, size_t *size, void **context) {
    (void)version;
    an_exchange *x = *context;
    if (!x) {
        an_visitor *visitor = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
        if (!visitor || !(x = *context = calloc(1, sizeof *x))) return MHD_NO;
        x->visitor = visitor;
        x->server = server;
        x->call.service = x->server->service;
        x->connection = connection;
        x->socket = socket_of(connection);
        x->call.client = &x->socket;
        x->call.has_left = has_left;
        x->call.count_bytes = an_count_reserved;
        x->call.deadline = INFINITY;
        return begin(x, method, path);
    }
    size_t length = *size;
    *size = 0;
    if (length) return receive(x, piece, length);
    if (!an_visitor_serve(x->visitor)) return MHD_NO;
    return send_reply(x, has_failed(x) ? x->call.failure.error.code : answer(x));
}

static void on_end(void *server, struct MHD_Connection *connection, void **context,
                   enum MHD_RequestTerminationCode why) {
    (void)server, (void)connection, (void)why;
    an_exchange *x = *context;
    if (!x) return;
    if (!x->call.span.ended_ns && !has_failed(x)) (void)an_refuse(&x->call, AN_ABANDONED, "the client has left");
    end_stream(x);
    end_span(x);
    an_call_end(&x->call);
    an_buffer_free(&x->reply);
    drop_request(x);
    if (isfinite(x->call.deadline)) limit_silence(x, INFINITY);
    an_visitor_rest(x->visitor);
    json_decref(x->query);
    free(x->lifted);
    an_arena_free(&x->arena);
    atomic_fetch_sub(&x->server->unfinished, x->awaited);
    free(x);
    *context = NULL;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the library's signature */
static size_t keep_escapes(void *user, struct MHD_Connection *connection, char *text) {
    (void)user, (void)connection;
    return strlen(text);
}

an_code an_http_start(an_server *server, int socket, an_error *error) {
    const an_server_settings *settings = &server->settings;
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, socket, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, settings->max_connections + AN_SPARE_CONNECTIONS, NULL},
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
