/* door.h: the open connections, and how long each may keep the server waiting for its request.
 *
 * A connection has --idle-timeout in hand, and earns it back with the bytes of a body. One that runs out, or whose
 * deadline passes, is closed. At the limit on connections, the one that is furthest behind gives way to a new one. */
#pragma once

#include "server/server.h"

/* Past the limit, for those that are on their way out or that only ask for /health. */
enum { AN_SPARE_CONNECTIONS = 64 };

typedef struct an_door an_door;
typedef struct an_visitor an_visitor;

an_code an_door_new(const an_server_settings *settings, an_door **out, an_error *error);
/* After the last visitor has gone. Accepts NULL. */
void an_door_free(an_door *door);

/* NULL if memory ran out. */
an_visitor *an_visitor_arrive(an_door *door, int socket);
/* Before its socket is closed. Accepts NULL. */
void an_visitor_depart(an_visitor *visitor);

/* A request's head has come. False if the connections are past the limit, and none of the others can give way. */
bool an_visitor_begin(an_visitor *visitor, bool is_small, double deadline);
void an_visitor_receive(an_visitor *visitor, size_t bytes);
/* The server has the next word. False if the connection has been closed. */
bool an_visitor_serve(an_visitor *visitor);
/* The reply has been sent. */
void an_visitor_rest(an_visitor *visitor);
