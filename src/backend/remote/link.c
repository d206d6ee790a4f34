#include "backend/remote/link.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"

enum { POLL_MS = 10, PIECE = 1 << 16 };
static const double CONNECT_S = 5;

const char *an_link_read_address(const char *text, an_link_address *out) {
    bool bracketed = text[0] == '[';
    const char *host = bracketed ? text + 1 : text;
    size_t length = strcspn(host, bracketed ? "]" : ":/");
    const char *port = host + length;
    if (*port == ']') port++;
    if (*port != ':') return NULL;
    port++;
    size_t digits = strspn(port, "0123456789");
    if (!length || length >= sizeof out->host || !digits || digits > 5 || strtol(port, NULL, 10) > 65535) return NULL;
    *out = (an_link_address){"", ""};
    memcpy(out->host, host, length);
    memcpy(out->port, port, digits);
    return port + digits;
}

static void set_option(int socket, int level, int name, int value) {
    (void)setsockopt(socket, level, name, &value, sizeof value);
}

/* Keep-alives find, in about half a minute, a machine that has gone without a word. */
void an_link_adopt(an_link *link, int socket) {
    link->socket = socket;
    (void)fcntl(socket, F_SETFD, FD_CLOEXEC);
    (void)fcntl(socket, F_SETFL, O_NONBLOCK);
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 5);
    set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 3);
#ifdef __APPLE__
    set_option(socket, IPPROTO_TCP, TCP_KEEPALIVE, 15);
    set_option(socket, SOL_SOCKET, SO_NOSIGPIPE, 1);
#else
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 15);
#endif
}

void an_link_close(an_link *link) {
    if (link->socket >= 0) close(link->socket);
    link->socket = -1;
}

bool an_link_has_news(const an_link *link) {
    return link->socket < 0 || poll(&(struct pollfd){link->socket, POLLIN, 0}, 1, 0) > 0;
}

static an_code await(const an_link *link, short event, double seconds, an_error *error) {
    double until = an_now() + seconds;
    while (poll(&(struct pollfd){link->socket, event, 0}, 1, POLL_MS) <= 0) {
        if (link->interrupted && link->interrupted(link->user)) return an_fail(error, ANNEAL_CANCELLED, "cancelled");
        if (an_now() >= until) return an_fail(error, ANNEAL_IO, "there was no answer for %g s", seconds);
    }
    return ANNEAL_OK;
}

static an_code connect_to(an_link *link, const struct addrinfo *to, an_error *error) {
    int made = socket(to->ai_family, SOCK_STREAM, 0);
    if (made < 0) return an_fail_errno(error, errno, "cannot connect");
    an_link_adopt(link, made);
    if (connect(made, to->ai_addr, to->ai_addrlen) != 0 && errno != EINPROGRESS)
        return an_fail_errno(error, errno, "cannot connect");
    AN_TRY(await(link, POLLOUT, fmin(CONNECT_S, link->timeout_s), error));
    int failure = 0;
    (void)getsockopt(made, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    return failure ? an_fail_errno(error, failure, "cannot connect") : ANNEAL_OK;
}

an_code an_link_connect(an_link *link, const an_link_address *address, an_error *error) {
    struct addrinfo *found;
    int failure = getaddrinfo(address->host, address->port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure) return an_fail(error, ANNEAL_IO, "%s", gai_strerror(failure));
    an_code code = ANNEAL_IO;
    for (const struct addrinfo *to = found; to; to = to->ai_next) {
        code = connect_to(link, to, error);
        if (code != ANNEAL_OK) an_link_close(link);
        if (code == ANNEAL_OK || code == ANNEAL_CANCELLED) break;
    }
    freeaddrinfo(found);
    return code;
}

/* ---- Frames ---- */

enum { HEADER_BYTES = 8, SLOWEST_BYTES_PER_SECOND = 8192 };

/* A peer that sends a byte now and then must not keep its connection for ever. */
static an_code transfer(const an_link *link, bool sending, char *bytes, size_t length, an_error *error) {
#ifdef __APPLE__
    enum { QUIETLY = 0 };
#else
    enum { QUIETLY = MSG_NOSIGNAL };
#endif
    double until = an_now() + link->timeout_s + (double)length / SLOWEST_BYTES_PER_SECOND;
    while (length) {
        if (an_now() > until) return an_fail(error, ANNEAL_IO, "the other end is too slow");
        ssize_t moved = sending ? send(link->socket, bytes, length, QUIETLY) : recv(link->socket, bytes, length, 0);
        if (moved == 0 || (moved < 0 && errno != EAGAIN && errno != EINTR))
            return an_fail(error, ANNEAL_IO, "the connection was lost");
        if (moved < 0) {
            AN_TRY(await(link, sending ? POLLOUT : POLLIN, link->timeout_s, error));
            continue;
        }
        bytes += moved;
        length -= (size_t)moved;
    }
    return ANNEAL_OK;
}

/* After a failure nobody knows where the next frame begins. */
static an_code close_on_failure(an_link *link, an_code code) {
    if (code != ANNEAL_OK) an_link_close(link);
    return code;
}

an_code an_link_send(an_link *link, const an_buffer *packet, an_error *error) {
    if (packet->failed) return close_on_failure(link, an_no_memory(error));
    if (packet->length > AN_LONGEST_FRAME)
        return close_on_failure(
            link, an_fail(error, ANNEAL_LIMIT, "a message of %zu bytes is past the limit of 1 GiB", packet->length));
    char first[PIECE] = {'A', 'N', 'L', AN_LINK_VERSION}; /* a short frame goes in one segment */
    size_t along = an_min(packet->length, sizeof first - HEADER_BYTES);
    for (int i = 0; i < 4; i++) first[4 + i] = (char)(packet->length >> 8 * i);
    memcpy(first + HEADER_BYTES, packet->data, along);
    AN_TRY(close_on_failure(link, transfer(link, true, first, HEADER_BYTES + along, error)));
    return close_on_failure(link, transfer(link, true, packet->data + along, packet->length - along, error));
}

an_code an_link_say(an_link *link, json_t *head, an_error *error) {
    an_buffer packet = {0};
    an_packet_begin(&packet, head);
    an_code code = an_link_send(link, &packet, error);
    an_buffer_free(&packet);
    return code;
}

/* Refuses a frame that is too long. Its sender reads no answer until it has sent the whole frame, so the frame is read
 * and dropped, for a limited time. One that has not passed the handshake gets no answer. */
static an_code refuse(an_link *link, size_t length, an_error *error) {
    char piece[PIECE];
    an_error why;
    an_error_set(&why, ANNEAL_LIMIT, "a message of %zu bytes is past the limit of %zu", length, link->longest);
    link->timeout_s = 1;
    bool flows =
        link->longest > AN_LONGEST_GREETING &&
        an_link_say(link, json_pack("{s:i, s:s}", "code", ANNEAL_LIMIT, "message", why.message), NULL) == ANNEAL_OK;
    double until = an_now() + CONNECT_S;
    while (flows && length && an_now() < until) {
        size_t part = an_min(length, sizeof piece);
        flows = transfer(link, false, piece, part, NULL) == ANNEAL_OK;
        length -= part;
    }
    return an_fail(error, ANNEAL_LIMIT, "%s", why.message);
}

/* Memory is allocated as the bytes arrive, so a peer cannot take any just by announcing a long frame. */
static an_code receive(an_link *link, an_buffer *bytes, an_packet *out, an_error *error) {
    char piece[PIECE];
    AN_TRY(transfer(link, false, piece, HEADER_BYTES, error));
    if (memcmp(piece, "ANL", 3) != 0) return an_fail(error, ANNEAL_INVALID, "the other end is not anneal");
    if (piece[3] != AN_LINK_VERSION)
        return an_fail(error, ANNEAL_UNSUPPORTED, "the other end speaks version %d, and this one %d", piece[3],
                       AN_LINK_VERSION);
    size_t length = 0;
    for (int i = 0; i < 4; i++) length |= (size_t)(uint8_t)piece[4 + i] << 8 * i;
    if (length > link->longest) return refuse(link, length, error);
    bytes->length = 0;
    while (bytes->length < length && !bytes->failed) {
        size_t part = an_min(length - bytes->length, sizeof piece);
        AN_TRY(transfer(link, false, piece, part, error));
        an_buffer_add(bytes, piece, part);
    }
    return bytes->failed ? an_no_memory(error) : an_packet_read(bytes->data, bytes->length, out, error);
}

an_code an_link_receive(an_link *link, an_buffer *bytes, an_packet *out, an_error *error) {
    *out = (an_packet){0};
    if (link->socket < 0) return an_fail(error, ANNEAL_IO, "the connection was lost");
    an_code code = await(link, POLLIN, link->timeout_s, error);
    if (code == ANNEAL_CANCELLED) return code;
    if (code == ANNEAL_OK) code = receive(link, bytes, out, error);
    return close_on_failure(link, code);
}
