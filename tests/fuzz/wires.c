/* wires.c: requests to a server in this process, and frames to a worker's side of a pair of sockets. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "backend/remote/handshake.h"
#include "fuzz/targets.h"
#include "server/server.h"
#include "service/core/thread.h"
#include "service/programs/catalog.h"
#include "service/programs/lease.h"
#include "service/programs/lease_internal.h"
#include "service/service.h"
#include "service/worker/session.h"

#define BETWEEN_PACKETS '\xfe'

static an_service *service(void) {
    static an_service *made;
    static path folder, settings_file;
    static an_named_model model = {"tiny", folder.text};
    if (made) return made;
    an_service_settings settings = an_service_defaults();
    folder = fixture("model");
    settings_file = scratch("settings.json");
    settings.backend = "cpu";
    settings.offers_only_backend = true;
    settings.threads = 1;
    settings.load.threads = 1;
    settings.models = &model;
    settings.model_count = 1;
    settings.settings_file = settings_file.text;
    settings.load.context = 256;
    settings.kernel_memory = 4 << 20;
    settings.max_output = 4 << 20;
    settings.store_memory = 4 << 20;
    settings.store_ttl = 1;
    (void)signal(SIGPIPE, SIG_IGN);
    must(setenv("HF_HUB_CACHE", folder.text, 1) == 0 && setenv("ANNEAL_HOME", scratch("").text, 1) == 0 &&
         an_service_new(&settings, &made, NULL) == ANNEAL_OK);
    return made;
}

static void send_all(int socket, const char *bytes, size_t size) {
    while (size) {
        ssize_t sent = send(socket, bytes, size, 0);
        if (sent <= 0) return;
        bytes += sent;
        size -= (size_t)sent;
    }
}

/* ---- Requests: a line with the method and the path, any further headers, an empty line, and the body ---- */

static void remove_kernel(an_lease *kernel, void *call) {
    (void)an_catalog_remove(call, kernel->catalog, kernel->name);
}

static void start_afresh(void) {
    static const char text[] =
        "program(1.3) { func main<ios18>(tensor<fp32, [?]> x) { tensor<fp32, [?]> y = relu(x = x); } -> (y); }";
    an_call call = {service(), .deadline = INFINITY};
    an_usage usage = an_service_usage(call.service);
    an_lease *kernel;
    if (usage.kernels == 0 && usage.models == 1 &&
        an_catalog_find(&call, AN_CATALOG_MODELS, "m", &kernel) == ANNEAL_OK) {
        an_lease_release(kernel);
        return;
    }
    must(!an_catalog_each(&call, AN_CATALOG_KERNELS, remove_kernel, &call) &&
         !an_catalog_each(&call, AN_CATALOG_MODELS, remove_kernel, &call));
    must(an_catalog_register(&call, "m", &(an_program_source){text, .length = sizeof text - 1}, &(bool){0}, &kernel) ==
         ANNEAL_OK);
    an_lease_release(kernel);
}

static an_link connect_to_server(void) {
    static an_server *server;
    an_server_settings settings = an_server_defaults();
    an_link_address address;
    an_link link = {.timeout_s = 10};
    settings.port = 0;
    settings.max_body = 1 << 20;
    if (!server) must(an_server_start(service(), &settings, &server, NULL) == ANNEAL_OK);
    must(an_link_read_address(an_server_url(server) + strlen("http://"), &address) &&
         an_link_connect(&link, &address, NULL) == ANNEAL_OK);
    /* So that closed connections do not use up the ports. */
    must(fcntl(link.socket, F_SETFL, 0) == 0 &&
         setsockopt(link.socket, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)) == 0);
    return link;
}

bool fuzz_request(const char *bytes, size_t size) {
    const char *end = bytes + size, *line_end = memchr(bytes, '\n', size);
    if (!line_end) return false;
    an_buffer request = {0};
    an_buffer_add(&request, bytes, (size_t)(line_end - bytes));
    const char *at = line_end + 1;
    an_buffer_add_text(&request, " HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nX-Deadline-Ms: 2000\r\n");
    for (;;) {
        line_end = memchr(at, '\n', (size_t)(end - at));
        if (!line_end) break;
        size_t length = (size_t)(line_end - at);
        if (length) {
            an_buffer_add(&request, at, length);
            an_buffer_add_text(&request, "\r\n");
        }
        at = line_end + 1;
        if (!length) break;
    }
    an_buffer_printf(&request, "Content-Length: %zu\r\n\r\n", (size_t)(end - at));
    an_buffer_add(&request, at, (size_t)(end - at));
    start_afresh();
    an_link link = connect_to_server();
    send_all(link.socket, request.data, request.length);
    an_buffer_free(&request);
    /* A length or an encoding of the fuzzer's own could leave the server waiting for more. */
    must(setsockopt(link.socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){3, 0}, sizeof(struct timeval)) == 0);
    char start[13] = "", rest[4096];
    if (recv(link.socket, start, sizeof start - 1, MSG_WAITALL) > 0)
        while (recv(link.socket, rest, sizeof rest, 0) > 0) continue;
    an_link_close(&link);
    return strncmp(start, "HTTP/1.1 20", 11) == 0;
}

/* ---- Frames ----
 *
 * An input is packets, which get their frames and a greeting. If it begins with a frame, it is sent as it is. */

static void *serve(void *socket) {
    an_link link;
    an_link_adopt(&link, *(int *)socket);
    an_session_serve(service(), &link, 1 << 20);
    an_link_close(&link);
    return NULL;
}

/* A message that came too soon would cancel the work. Says whether a program compiled. */
static bool send_packet(an_link *link, const char *bytes, size_t size) {
    an_buffer text = {0};
    an_packet reply = {0};
    an_buffer_add(&text, bytes, size);
    bool is_answered =
        an_link_send(link, &text, NULL) == ANNEAL_OK && (strstr(text.data, "compile") || strstr(text.data, "evaluate"));
    if (is_answered && poll(&(struct pollfd){link->socket, POLLIN, 0}, 1, 200) > 0)
        (void)an_link_receive(link, &text, &reply, NULL);
    bool compiled = an_packet_text(&reply, "backend") != NULL;
    json_decref(reply.head);
    an_buffer_free(&text);
    return compiled;
}

static bool send_packets(an_link *link, const char *bytes, size_t size) {
    must(an_handshake_as_client(link, an_handshake_secret(), NULL) == ANNEAL_OK);
    bool compiled = false;
    while (size && link->socket >= 0) {
        const char *mark = memchr(bytes, BETWEEN_PACKETS, size);
        size_t length = mark ? (size_t)(mark - bytes) : size;
        compiled |= send_packet(link, bytes, length);
        if (!mark) break;
        bytes += length + 1;
        size -= length + 1;
    }
    return compiled;
}

static void discard_replies(int socket) {
    char rest[4096];
    if (socket < 0 || fcntl(socket, F_SETFL, 0) != 0) return;
    while (recv(socket, rest, sizeof rest, 0) > 0) continue;
}

bool fuzz_frames(const char *bytes, size_t size) {
    int ends[2];
    pthread_t worker;
    an_link link = {.timeout_s = 10, .longest = AN_LONGEST_FRAME};
    must(service() && socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    must(an_thread_start(&worker, serve, &ends[1]));
    an_link_adopt(&link, ends[0]);
    bool is_raw = size && bytes[0] == 'A', accepted = false;
    if (is_raw) send_all(link.socket, bytes, size);
    if (!is_raw) accepted = send_packets(&link, bytes, size);
    (void)shutdown(link.socket, SHUT_WR);
    discard_replies(link.socket);
    an_link_close(&link);
    pthread_join(worker, NULL);
    must(!an_service_usage(service()).leases);
    return accepted;
}
