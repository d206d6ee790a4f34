/* connections.h: the open connections, and how long each may keep the server waiting for its request.
 *
 * A connection may fall --idle-timeout seconds behind, and catches up with the bytes of a body. One that falls further
 * behind, or whose deadline passes, is closed by a thread that does nothing else. At the limit on connections, the one
 * that is furthest behind is closed to make room for a new one. */
#pragma once

#include "base/error.h"
#include "server/http/settings.h"

/* Connections past the limit, for those that are being closed or that only ask for /health. */
enum { AN_HTTP_SPARE_CONNECTIONS = 64 };

typedef struct an_http_connections an_http_connections;
typedef struct an_http_connection an_http_connection;

an_code an_http_connections_new(const an_server_settings *settings, an_http_connections **out, an_error *error);
/* After the last connection has been removed. Accepts NULL. */
void an_http_connections_free(an_http_connections *all);

/* NULL if memory ran out. */
an_http_connection *an_http_connection_add(an_http_connections *all, int socket);
/* Before its socket is closed. Accepts NULL. */
void an_http_connection_remove(an_http_connection *connection);

/* A request's head has come. False if the connections are past the limit, and none of the others can be closed. */
bool an_http_connection_begin_request(an_http_connection *connection, bool is_small, double deadline);
void an_http_connection_receive(an_http_connection *connection, size_t bytes);
/* The server is about to answer, so the client is no longer timed. False if the connection has been closed. */
bool an_http_connection_begin_reply(an_http_connection *connection);
/* The reply has been sent. */
void an_http_connection_end_reply(an_http_connection *connection);
