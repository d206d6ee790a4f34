/* serve.c: anneal serve, from its options to the signal that ends it. */
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/daemon.h"
#include "cli/loading.h"
#include "cli/served.h"
#include "server/server.h"

typedef struct {
    an_server_settings server;
    an_daemon daemon;
} serve_options;

#define AT(field) .offset = offsetof(serve_options, field)
enum { DAY = 86400 };

static const an_option access_options[] = {
    {"host", "ADDRESS", "where to listen (default: 127.0.0.1)", an_read_string, AT(server.host)},
    {"port", "N", "0 takes any free port (default: 8080)", an_read_int32, AT(server.port), 0, 65535},
    {"api-key", "KEY", "what callers must send; the variable keeps it out of ps", an_read_string, AT(server.api_key)},
    {"allow-unauthenticated", NULL, "serve other machines with no key", an_read_switch,
     AT(server.allow_unauthenticated)},
    {"public-endpoint", "URL", "the address that others use (default: $ANE_PUBLIC_ENDPOINT)", an_read_string,
     AT(server.public_endpoint)},
    {"allowed-hosts", "LIST", "further names that it answers to, between commas", an_read_string,
     AT(server.allowed_hosts)},
    {"redis", "URL", "be a front of the fleet there, and leave the work to its workers", an_read_string,
     AT(daemon.service.redis)},
    {"tensor-store", "URL", "the Redis for stored tensors (default: the fleet's)", an_read_string,
     AT(daemon.service.tensor_store)},
    {"remotes", "LIST", "the remote:HOST:PORT backends that requests may name", an_read_string,
     AT(daemon.service.remotes)},
    {"json", NULL, "print {\"url\"} once it listens", an_read_switch, AT(daemon.json)},
    {0},
};

static const an_option limit_options[] = {
    {"keep-submissions", "N", "finished ones (default: 100)", an_read_int32, AT(daemon.service.keep_submissions), 1,
     1000000},
    {"submission-ttl", "SECONDS", "how long a finished one is kept (default: 300)", an_read_int32,
     AT(daemon.service.submission_ttl), 1, 365 * DAY},
    {"store-memory", "SIZE", "stored tensors (default: 1G)", an_read_bytes, AT(daemon.service.store_memory)},
    {"store-ttl", "SECONDS", "the longest that one is kept (default: 3600)", an_read_int32,
     AT(daemon.service.store_ttl), 1, 365 * DAY},
    {"max-body", "SIZE", "one request's body (default: 256M)", an_read_bytes, AT(server.max_body)},
    {"body-memory", "SIZE", "all requests and replies in flight (default: 1G)", an_read_bytes, AT(server.body_memory)},
    {"max-connections", "N", "open at once (default: 1024)", an_read_int32, AT(server.max_connections), 1, 65536},
    {"idle-timeout", "SECONDS", "a silent or very slow connection is closed (default: 60)", an_read_int32,
     AT(server.idle_timeout), 1, DAY},
    {0},
};

static void drain(void *server) { an_server_drain(server); }
static bool is_drained(void *server) { return an_server_is_drained(server); }

static an_code run(an_service *service, void *context, an_error *error) {
    serve_options *options = context;
    an_server *server;
    AN_TRY(an_server_start(service, &options->server, &server, error));
    an_say("listening on %s", an_server_url(server));
    an_code code = an_announce(&options->daemon, json_pack("{s:s}", "url", an_server_url(server)), error);
    if (code == ANNEAL_OK) an_run_until_signal(&options->daemon, service, (an_duty){server, drain, is_drained});
    an_server_free(server);
    return code;
}

int an_serve_main(char **arguments) {
    const char *endpoint = getenv("ANE_PUBLIC_ENDPOINT");
    serve_options options = {an_server_defaults(), an_daemon_defaults()};
    if (endpoint && *endpoint) options.server.public_endpoint = endpoint;
    const an_syntax syntax = {
        .command = "serve",
        .about = "Serves chat as OpenAI, Anthropic and Ollama do, and compiles and runs MIL programs for others.\n"
                 "A browser finds the console at /, and /openapi.json describes the routes.\n" AN_ABOUT_MODEL "\n"
                 "Each option can also be set in the environment: --max-pending is ANNEAL_MAX_PENDING.",
        .operands = {"MODEL"},
        .repeats = true,
        .groups = {{"Options", access_options, &options},
                   {"Models", an_served_model_options, &options.daemon.service},
                   {"Loading (--backend and --threads are for programs too; --memory-limit is for all models together)",
                    an_loading_options, &options.daemon.service.load},
                   {"Limits on work", an_daemon_limit_options, &options.daemon},
                   {"Limits on callers", limit_options, &options},
                   {"Telemetry", an_telemetry_options, &options.daemon.telemetry}},
        .from_environment = true,
    };
    return an_daemon_main(&syntax, arguments, &options.daemon, run, &options);
}
