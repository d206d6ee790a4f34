#include "cli/daemon/serve.h"

#include <stdlib.h>

#include "cli/core/command.h"
#include "cli/core/option.h"
#include "cli/core/output.h"
#include "cli/daemon/daemon.h"
#include "cli/daemon/served.h"
#include "cli/models/loading.h"
#include "server/server.h"

typedef struct {
    an_server_settings server;
    an_daemon daemon;
} settings;

#define AT(field) .offset = offsetof(settings, field)
enum { DAY = 86400 };

static const an_option access_options[] = {
    {"host", "ADDRESS", "where to listen (default: 127.0.0.1)", an_option_string, AT(server.host)},
    {"port", "N", "0 takes any free port (default: 8080)", an_option_int32, AT(server.port), 0, 65535},
    {"api-key", "KEY", "what callers must send; the variable keeps it out of ps", an_option_string, AT(server.api_key)},
    {"allow-unauthenticated", NULL, "serve other machines with no key", an_option_switch,
     AT(server.allow_unauthenticated)},
    {"public-endpoint", "URL", "the address that others use (default: $ANE_PUBLIC_ENDPOINT)", an_option_string,
     AT(server.public_endpoint)},
    {"allowed-hosts", "LIST", "further names that it answers to, between commas", an_option_string,
     AT(server.allowed_hosts)},
    {"redis", "URL", "be a front of the fleet there, and leave the work to its workers", an_option_string,
     AT(daemon.service.redis)},
    {"tensor-store", "URL", "the Redis for stored tensors (default: the fleet's)", an_option_string,
     AT(daemon.service.tensor_store)},
    {"remotes", "LIST", "the remote:HOST:PORT backends that requests may name", an_option_string,
     AT(daemon.service.remotes)},
    {"json", NULL, "print {\"url\"} once it listens", an_option_switch, AT(daemon.json)},
    {0},
};

static const an_option limit_options[] = {
    {"keep-submissions", "N", "finished ones (default: 100)", an_option_int32, AT(daemon.service.keep_submissions), 1,
     1000000},
    {"submission-ttl", "SECONDS", "how long a finished one is kept (default: 300)", an_option_int32,
     AT(daemon.service.submission_ttl), 1, 365 * DAY},
    {"store-memory", "SIZE", "stored tensors (default: 1G)", an_option_bytes, AT(daemon.service.store_memory)},
    {"store-ttl", "SECONDS", "the longest that one is kept (default: 3600)", an_option_int32,
     AT(daemon.service.store_ttl), 1, 365 * DAY},
    {"max-body", "SIZE", "one request's body (default: 256M)", an_option_bytes, AT(server.max_body)},
    {"body-memory", "SIZE", "all requests and replies in flight (default: 1G)", an_option_bytes,
     AT(server.body_memory)},
    {"max-connections", "N", "open at once (default: 1024)", an_option_int32, AT(server.max_connections), 1, 65536},
    {"idle-timeout", "SECONDS", "a silent or very slow connection is closed (default: 60)", an_option_int32,
     AT(server.idle_timeout), 1, DAY},
    {0},
};

static void drain(void *server) { an_server_drain(server); }
static bool is_drained(void *server) { return an_server_is_drained(server); }

static an_code serve(an_service *service, void *context, an_error *error) {
    settings *options = context;
    an_server *server;
    AN_TRY(an_server_start(service, &options->server, &server, error));
    an_daemon_source source = {.self = server, .drain = drain, .is_drained = is_drained};
    an_cli_say("listening on %s", an_server_url(server));
    an_code code = an_daemon_announce(&options->daemon, json_pack("{s:s}", "url", an_server_url(server)), error);
    if (code == ANNEAL_OK) an_daemon_run_until_signal(&options->daemon, service, source);
    an_server_free(server);
    return code;
}

static void set_defaults(void *own) {
    settings *options = own;
    *options = (settings){.server = an_server_defaults(), .daemon = an_daemon_defaults()};
    const char *endpoint = getenv("ANE_PUBLIC_ENDPOINT");
    if (endpoint && *endpoint) options->server.public_endpoint = endpoint;
}

static an_code run(an_invocation *call, an_error *error) {
    settings *options = call->settings;
    return an_daemon_run(&options->daemon, call, serve, error);
}

const an_command an_command_serve = {
    .name = "serve",
    .summary = "share this machine over HTTP",
    .about = "Serves chat as OpenAI, Anthropic and Ollama do, and compiles and runs MIL programs for others.\n"
             "A browser finds the console at /, and /openapi.json describes the routes.\n" AN_ABOUT_MODEL "\n"
             "Each option can also be set in the environment: --max-pending is ANNEAL_MAX_PENDING.",
    .syntax =
        {.operands = {"MODEL"},
         .repeats = true,
         .groups =
             {{"Options", access_options, 0},
              {"Models", an_served_model_options, offsetof(settings, daemon.service)},
              {"Loading (--backend and --threads are for programs too; --memory-limit is for all models together)",
               an_loading_options, offsetof(settings, daemon.service.load)},
              {"Limits on work", an_daemon_limit_options, offsetof(settings, daemon)},
              {"Limits on callers", limit_options, 0},
              {"Telemetry", an_daemon_telemetry_options, offsetof(settings, daemon.telemetry)}},
         .from_environment = true},
    .settings_size = sizeof(settings),
    .set_defaults = set_defaults,
    .run = run,
};
