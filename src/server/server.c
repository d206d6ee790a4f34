/* server.c: from settings to a listening socket, and the way back down. */
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "server/routes.h"

enum { SPARE_FILES = 64 };
static const double FAREWELL_SECONDS = 2; /* for work that was ended to send its 503 */

an_server_settings an_server_defaults(void) {
    return (an_server_settings){.host = "127.0.0.1",
                                .port = 8080,
                                .max_body = 256 << 20,
                                .body_memory = 1 << 30,
                                .max_connections = 1024,
                                .idle_timeout = 60};
}

static an_code allow_connections(int32_t connections, an_error *error) {
    struct rlimit files;
    rlim_t needed = (rlim_t)connections + SPARE_FILES;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur >= needed) return ANNEAL_OK;
    files.rlim_cur = needed;
    if (setrlimit(RLIMIT_NOFILE, &files) == 0) return ANNEAL_OK;
    return an_fail(error, ANNEAL_LIMIT,
                   "%d connections need %d open files, which is past this process's limit: lower --max-connections",
                   connections, connections + SPARE_FILES);
}

static bool is_loopback(const struct sockaddr *address) {
    if (address->sa_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == 127;
    return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

static void note_address(an_server *server) {
    const char *host = server->settings.host;
    (void)snprintf(server->url, sizeof server->url, strchr(host, ':') ? "http://[%.256s]:%d" : "http://%.256s:%d", host,
                   server->settings.port);
}

static an_code listen_at(an_server *server, const struct addrinfo *address, an_error *error) {
    AN_TRY(an_guard_prepare(server, is_loopback(address->ai_addr), error));
    struct sockaddr_in6 bound; /* an IPv4 address has its port in the same place */
    int listener = socket(address->ai_family, SOCK_STREAM, 0);
    if (listener < 0 || fcntl(listener, F_SETFD, FD_CLOEXEC) != 0 ||
        setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(listener, address->ai_addr, address->ai_addrlen) != 0 || listen(listener, SOMAXCONN) != 0 ||
        getsockname(listener, (struct sockaddr *)&bound, &(socklen_t){sizeof bound}) != 0) {
        const char *reason = strerror(errno);
        if (listener >= 0) close(listener);
        return an_fail(error, ANNEAL_IO, "cannot listen on %s: %s", server->url, reason);
    }
    server->settings.port = ntohs(bound.sin6_port);
    note_address(server);
    AN_TRY(an_build_openapi(server, error));
    return an_http_start(server, listener, error);
}

static an_code start(an_server *server, an_error *error) {
    AN_TRY(allow_connections(server->settings.max_connections, error));
    note_address(server);
    char port[12];
    (void)snprintf(port, sizeof port, "%d", server->settings.port);
    struct addrinfo *found;
    int failure = getaddrinfo(server->settings.host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure)
        return an_fail(error, ANNEAL_INVALID, "--host '%.100s': %s", server->settings.host, gai_strerror(failure));
    /* More clients can reach "localhost" by IPv4 than by IPv6. */
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next) chosen = chosen->ai_next;
    an_code code = listen_at(server, chosen, error);
    freeaddrinfo(found);
    return code;
}

an_code an_server_start(an_service *service, const an_server_settings *settings, an_server **out, an_error *error) {
    an_server *server = *out = calloc(1, sizeof *server);
    if (!server) return an_no_memory(error);
    server->settings = *settings;
    server->service = service;
    server->tailscale_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    an_code code = start(server, error);
    if (code == ANNEAL_OK) return code;
    an_server_free(server);
    *out = NULL;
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
    for (double until = an_now() + FAREWELL_SECONDS; !an_server_is_drained(server) && an_now() < until;)
        (void)poll(NULL, 0, 10);
    if (server->daemon) an_http_stop(server);
    json_decref(server->tailscale);
    pthread_mutex_destroy(&server->tailscale_lock);
    an_buffer_free(&server->openapi);
    free(server);
}
