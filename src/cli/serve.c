/* serve.c: anneal serve, from its options to the signal that ends it. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/loading.h"
#include "cli/served.h"
#include "server/server.h"
#include "service/chat/models.h"

typedef struct {
    an_server_settings server;
    an_service_settings service;
    int32_t drain_timeout;
    bool json;
} serve_options;

#define AT(field) .offset = offsetof(serve_options, field)
enum { DAY = 86400 };

static const an_option access_options[] = {
    {"host", "ADDRESS", "where to listen (default: 127.0.0.1)", an_read_string, AT(server.host)},
    {"port", "N", "0 takes any free port (default: 8080)", an_read_int32, AT(server.port), 0, 65535},
    {"api-key", "KEY", "what callers must send; the variable keeps it out of ps", an_read_string, AT(server.api_key)},
    {"allow-unauthenticated", NULL, "listen beyond loopback with no key", an_read_switch,
     AT(server.allow_unauthenticated)},
    {"public-endpoint", "URL", "the address that others use (default: $ANE_PUBLIC_ENDPOINT)", an_read_string,
     AT(server.public_endpoint)},
    {"allowed-hosts", "LIST", "further names that it answers to, between commas", an_read_string,
     AT(server.allowed_hosts)},
    {"json", NULL, "print {\"url\"} once it listens", an_read_switch, AT(json)},
    {0},
};

static const an_option limit_options[] = {
    {"max-pending", "N", "evaluations and replies, queued or executing (default: 64)", an_read_int32,
     AT(service.max_pending), 1, 4096},
    {"max-kernels", "N", "kernels and models (default: 256)", an_read_int32, AT(service.max_kernels), 1, 65536},
    {"kernel-memory", "SIZE", "for their weights and state (default: a quarter of memory)", an_read_bytes,
     AT(service.kernel_memory)},
    {"max-output", "SIZE", "one request's outputs, or all submissions' (default: 512M)", an_read_bytes,
     AT(service.max_output)},
    {"keep-submissions", "N", "finished ones (default: 100)", an_read_int32, AT(service.keep_submissions), 1, 1000000},
    {"submission-ttl", "SECONDS", "how long a finished one is kept (default: 300)", an_read_int32,
     AT(service.submission_ttl), 1, 365 * DAY},
    {"store-memory", "SIZE", "stored tensors (default: 1G)", an_read_bytes, AT(service.store_memory)},
    {"store-ttl", "SECONDS", "the longest that one is kept (default: 3600)", an_read_int32, AT(service.store_ttl), 1,
     365 * DAY},
    {"max-body", "SIZE", "one request's body (default: 256M)", an_read_bytes, AT(server.max_body)},
    {"body-memory", "SIZE", "all requests and replies in flight (default: 1G)", an_read_bytes, AT(server.body_memory)},
    {"max-connections", "N", "open at once (default: 1024)", an_read_int32, AT(server.max_connections), 1, 65536},
    {"idle-timeout", "SECONDS", "a silent connection is closed (default: 60)", an_read_int32, AT(server.idle_timeout),
     1, DAY},
    {"drain-timeout", "SECONDS", "for work to finish after SIGTERM (default: 30)", an_read_int32, AT(drain_timeout), 0,
     DAY},
    {0},
};

/* ---- Signals ---- */

/* Never closed, since a handler may run at any time. */
static int signals[2];

static void on_signal(int number) {
    (void)number;
    int saved = errno;
    while (write(signals[1], "", 1) < 0 && errno == EINTR) continue;
    errno = saved;
}

static an_code watch_signals(an_error *error) {
    if (pipe(signals) != 0 || fcntl(signals[0], F_SETFD, FD_CLOEXEC) != 0 ||
        fcntl(signals[1], F_SETFD, FD_CLOEXEC) != 0)
        return an_fail_errno(error, errno, "cannot watch for signals");
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigemptyset(&action.sa_mask);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    (void)signal(SIGPIPE, SIG_IGN);
    return ANNEAL_OK;
}

static bool signalled_within(int milliseconds) {
    return poll(&(struct pollfd){.fd = signals[0], .events = POLLIN}, 1, milliseconds) > 0 &&
           read(signals[0], &(char){0}, 1) == 1;
}

/* ---- Serving ---- */

static void serve(an_service *service, an_server *server, int32_t drain_timeout) {
    while (!signalled_within(1000)) an_service_tidy(service);
    an_server_drain(server);
    if (an_server_is_drained(server)) return;
    an_say("finishing the work that was accepted; a second signal ends it now");
    double until = an_now() + drain_timeout;
    while (!an_server_is_drained(server) && an_now() < until && !signalled_within(10)) continue;
    if (!an_server_is_drained(server)) an_say("ending the work that is left");
}

static an_code announce(const serve_options *options, const an_server *server, an_error *error) {
    an_say("listening on %s", an_server_url(server));
    if (!options->json) return ANNEAL_OK;
    AN_TRY(an_print_json(json_pack("{s:s}", "url", an_server_url(server)), error));
    return fflush(stdout) == 0 ? ANNEAL_OK : an_fail_errno(error, errno, "standard output");
}

static an_code run(serve_options *options, an_error *error) {
    an_service *service = NULL;
    an_server *server = NULL;
    an_code code = watch_signals(error);
    if (code == ANNEAL_OK) code = an_service_new(&options->service, &service, error);
    if (code == ANNEAL_OK && *an_preferences_note(service)) an_say("%s", an_preferences_note(service));
    if (code == ANNEAL_OK) code = an_server_start(service, &options->server, &server, error);
    if (code == ANNEAL_OK) code = announce(options, server, error);
    if (code == ANNEAL_OK) serve(service, server, options->drain_timeout);
    an_server_free(server);
    an_service_free(service);
    return code;
}

int an_serve_main(char **arguments) {
    const char *endpoint = getenv("ANE_PUBLIC_ENDPOINT");
    serve_options options = {an_server_defaults(), an_service_defaults(), .drain_timeout = 30};
    if (endpoint && *endpoint) options.server.public_endpoint = endpoint;
    const an_syntax syntax = {
        .command = "serve",
        .about = "Serves chat as OpenAI, Anthropic and Ollama do, and compiles and runs MIL programs for others.\n"
                 "A browser finds the console at /, and /openapi.json describes the routes.\n" AN_ABOUT_MODEL "\n"
                 "Each option can also be set in the environment: --max-pending is ANNEAL_MAX_PENDING.",
        .operands = {"MODEL"},
        .repeats = true,
        .groups = {{"Options", access_options, &options},
                   {"Models", an_served_model_options, &options.service},
                   {"Loading (--backend and --threads are for programs too; --memory-limit is for all models together)",
                    an_loading_options, &options.service.load},
                   {"Limits", limit_options, &options}},
        .from_environment = true,
    };
    an_served served = {0};
    int status;
    if (an_read_served(&syntax, arguments, &options.service, &served, &status)) {
        an_error error;
        an_code code = run(&options, &error);
        status = code == ANNEAL_INVALID ? an_usage_error("serve", "%s", error.message) : an_exit_status(code, &error);
    }
    an_served_free(&served);
    return status;
}
