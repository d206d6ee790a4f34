/* server_internal.h: what the exchanges of one server share. */
#pragma once

#include <stdatomic.h>

#include "base/memory.h"
#include "server/http/connections.h"
#include "server/http/route.h"
#include "server/http/settings.h"
#include "server/http/url.h"
#include "service/service.h"

struct an_server {
    an_server_settings settings; /* with the port that was bound */
    an_service *service;
    const an_http_routes *routes;
    struct MHD_Daemon *daemon;
    an_http_connections *connections;
    char url[300], machine_name[256];
    an_url_origin public_origin; /* its host is "" if there is none */

    atomic_bool draining;
    atomic_size_t unfinished; /* exchanges that began before draining did */
    atomic_size_t body_bytes; /* of all requests and replies in flight */

    /* For the routes that describe the server */
    an_buffer openapi;
    struct an_tailscale *tailscale;
};
