/* listen.h: a listening socket, for the server and for a worker. */
#pragma once

#include "base/error.h"

typedef struct {
    int socket;
    int32_t port; /* the one that was bound */
    bool loopback;
    char address[280]; /* HOST:PORT */
} an_listener;

/* A port of 0 takes any that is free. It also makes sure that the process may open so many connections. */
an_code an_listen(const char *host, int32_t port, int32_t connections, an_listener *out, an_error *error);

struct sockaddr;
bool an_is_loopback(const struct sockaddr *address);
