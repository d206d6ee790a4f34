#include "service/core/listen.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum { SPARE_FILES = 64 };

static an_code allow_connections(int32_t connections, an_error *error) {
    struct rlimit files;
    rlim_t needed = (rlim_t)connections + SPARE_FILES;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur >= 2 * needed) return ANNEAL_OK;
    /* Each may open another, to Redis or to a worker. */
    files.rlim_cur = files.rlim_max < 2 * needed ? files.rlim_max : 2 * needed;
    if (files.rlim_cur >= needed && setrlimit(RLIMIT_NOFILE, &files) == 0) return ANNEAL_OK;
    return an_fail(error, ANNEAL_LIMIT,
                   "%d connections need %d open files, which is past this process's limit: lower --max-connections",
                   connections, connections + SPARE_FILES);
}

bool an_is_loopback(const struct sockaddr *address) {
    if (address->sa_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == 127;
    const struct in6_addr *own = &((const struct sockaddr_in6 *)address)->sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(own) || (IN6_IS_ADDR_V4MAPPED(own) && own->s6_addr[12] == 127);
}

static void note_address(an_listener *l, const char *host, int32_t port) {
    l->port = port;
    (void)snprintf(l->address, sizeof l->address, strchr(host, ':') ? "[%.256s]:%d" : "%.256s:%d", host, port);
}

static an_code listen_at(const char *host, const struct addrinfo *address, an_listener *l, an_error *error) {
    struct sockaddr_in6 bound; /* an IPv4 address has its port in the same place */
    int made = socket(address->ai_family, SOCK_STREAM, 0);
    if (made < 0 || fcntl(made, F_SETFD, FD_CLOEXEC) != 0 ||
        setsockopt(made, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(made, address->ai_addr, address->ai_addrlen) != 0 || listen(made, SOMAXCONN) != 0 ||
        getsockname(made, (struct sockaddr *)&bound, &(socklen_t){sizeof bound}) != 0) {
        const char *reason = strerror(errno);
        if (made >= 0) close(made);
        return an_fail(error, ANNEAL_IO, "cannot listen on %s: %s", l->address, reason);
    }
    l->socket = made;
    l->loopback = an_is_loopback(address->ai_addr);
    note_address(l, host, ntohs(bound.sin6_port));
    return ANNEAL_OK;
}

an_code an_listen(const char *host, int32_t port, int32_t connections, an_listener *out, an_error *error) {
    *out = (an_listener){.socket = -1};
    AN_TRY(allow_connections(connections, error));
    note_address(out, host, port);
    struct addrinfo *found;
    int failure =
        getaddrinfo(host, strrchr(out->address, ':') + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure) return an_fail(error, ANNEAL_INVALID, "the host '%.100s': %s", host, gai_strerror(failure));
    /* More clients can reach "localhost" by IPv4 than by IPv6. */
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next) chosen = chosen->ai_next;
    an_code code = listen_at(host, chosen, out, error);
    freeaddrinfo(found);
    return code;
}
