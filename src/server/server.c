/* server.c: from settings to a listening socket, and the way back down. */
#include "server/server.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "server/admin/openapi.h"
#include "server/admin/tailscale.h"
#include "server/http/connections.h"
#include "server/http/guard.h"
#include "server/http/server_internal.h"
#include "server/http/transport.h"
#include "server/routes.h"
#include "service/core/listen.h"

static const double LAST_REPLIES_SECONDS = 2; /* for work that was ended to send its 503 */

an_server_settings an_server_defaults(void) {
    return (an_server_settings){.host = "127.0.0.1",
                                .port = 8080,
                                .max_body = 256 << 20,
                                .body_memory = 1 << 30,
                                .max_connections = 1024,
                                .idle_timeout = 60};
}

static an_code start(an_server *server, an_error *error) {
    an_listener listener;
    AN_TRY(an_listen(server->settings.host, server->settings.port, server->settings.max_connections, &listener, error));
    server->settings.port = listener.port;
    (void)snprintf(server->url, sizeof server->url, "http://%s", listener.address);
    an_code code = an_guard_prepare(server, listener.loopback, error);
    if (code == ANNEAL_OK)
        code = an_openapi_build(server->routes, server->settings.api_key != NULL, &server->openapi, error);
    if (code == ANNEAL_OK) code = an_tailscale_new(&server->settings, &server->tailscale, error);
    if (code == ANNEAL_OK) code = an_http_connections_new(&server->settings, &server->connections, error);
    if (code == ANNEAL_OK) return an_http_start(server, listener.socket, error);
    close(listener.socket);
    return code;
}

an_code an_server_start(an_service *service, const an_server_settings *settings, an_server **out, an_error *error) {
    *out = NULL;
    an_server *server = calloc(1, sizeof *server);
    if (!server) return an_no_memory(error);
    server->settings = *settings;
    server->service = service;
    server->routes = &an_server_routes;
    an_code code = start(server, error);
    if (code == ANNEAL_OK)
        *out = server;
    else
        an_server_free(server);
    return code;
}

const char *an_server_url(const an_server *server) { return server->url; }

void an_server_drain(an_server *server) {
    an_service_drain(server->service);
    atomic_store(&server->draining, true);
}

bool an_server_is_drained(an_server *server) {
    return !atomic_load(&server->unfinished) && !an_service_usage(server->service).pending;
}

void an_server_free(an_server *server) {
    if (!server) return;
    an_server_drain(server);
    an_service_stop(server->service);
    double until = an_now() + LAST_REPLIES_SECONDS;
    while (!an_server_is_drained(server) && an_now() < until) (void)poll(NULL, 0, 10);
    if (server->daemon) an_http_stop(server);
    an_http_connections_free(server->connections);
    an_tailscale_free(server->tailscale);
    an_buffer_free(&server->openapi);
    free(server);
}
