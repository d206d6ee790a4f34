/* transport.h: serves a listening socket. Each connection has a thread, so a handler may wait for its turn. */
#pragma once

#include "server/http/server_internal.h"

/* Takes over the socket. */
an_code an_http_start(an_server *server, int socket, an_error *error);
/* Closes every connection, and waits for their threads. */
void an_http_stop(an_server *server);
