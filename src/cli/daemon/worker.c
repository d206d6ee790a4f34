#include "cli/daemon/worker.h"

#include "cli/core/command.h"
#include "cli/core/option.h"
#include "cli/core/output.h"
#include "cli/daemon/daemon.h"
#include "cli/daemon/served.h"
#include "cli/models/loading.h"
#include "service/fleet/worker/worker.h"
#include "service/worker/worker.h"

typedef struct {
    an_remote_worker_settings link;
    an_fleet_worker_settings fleet;
    an_daemon daemon;
} settings;

#define AT(field) .offset = offsetof(settings, field)

static const an_option own_options[] = {
    {"listen", "HOST:PORT", "offer the backends there; clients need $ANNEAL_WORKER_SECRET", an_option_string,
     AT(link.listen)},
    {"max-frame", "SIZE", "with --listen: one program, or one call's inputs (default: 1G)", an_option_bytes,
     AT(link.max_frame)},
    {"max-connections", "N", "with --listen: open at once (default: 256)", an_option_int32, AT(link.max_connections), 1,
     65536},
    {"redis", "URL", "take jobs from the fleet there", an_option_string, AT(fleet.redis)},
    {"parallel", "N", "with --redis: chat requests at once (default: 8)", an_option_int32, AT(fleet.replies), 1, 1024},
    {"takeover", "SECONDS", "with --redis: a silent worker loses its jobs (default: 10)", an_option_float,
     AT(fleet.takeover_s), 0.5, 3600},
    {"json", NULL, "print {\"address\"} or {\"id\"} once it is ready", an_option_switch, AT(daemon.json)},
    {0},
};

static void drain_service(void *service) { an_service_drain(service); }
static bool is_idle(void *service) { return !an_service_usage(service).calls; }

static an_code offer(an_service *service, settings *options, an_error *error) {
    an_daemon_source source = {.self = service, .drain = drain_service, .is_drained = is_idle};
    an_remote_worker *worker;
    an_code code = an_remote_worker_start(service, &options->link, &worker, error);
    if (code == ANNEAL_OK) an_cli_say("listening on %s", an_remote_worker_address(worker));
    if (code == ANNEAL_OK)
        code = an_daemon_announce(&options->daemon, json_pack("{s:s}", "address", an_remote_worker_address(worker)),
                                  error);
    if (code == ANNEAL_OK) an_daemon_run_until_signal(&options->daemon, service, source);
    an_remote_worker_free(worker);
    return code;
}

static void drain_member(void *member) { an_fleet_worker_drain(member); }
static bool is_drained(void *member) { return an_fleet_worker_is_drained(member); }

static an_code join(an_service *service, settings *options, an_error *error) {
    an_fleet_worker *member;
    an_code code = an_fleet_worker_start(service, &options->fleet, &member, error);
    an_daemon_source source = {.self = member, .drain = drain_member, .is_drained = is_drained};
    if (code == ANNEAL_OK) an_cli_say("taking jobs as worker %s", an_fleet_worker_id(member));
    if (code == ANNEAL_OK)
        code = an_daemon_announce(&options->daemon, json_pack("{s:s}", "id", an_fleet_worker_id(member)), error);
    if (code == ANNEAL_OK) an_daemon_run_until_signal(&options->daemon, service, source);
    an_fleet_worker_free(member);
    return code;
}

static an_code serve(an_service *service, void *context, an_error *error) {
    settings *options = context;
    const an_service_settings *own = &options->daemon.service;
    if ((options->link.listen != NULL) == (options->fleet.redis != NULL))
        return an_fail(error, ANNEAL_INVALID, "give either --listen or --redis");
    if (strstr(own->backend, "remote:"))
        return an_fail(error, ANNEAL_INVALID, "a worker offers only its own machine's backends");
    if (options->link.listen && (own->model_count || own->model_dir))
        return an_fail(error, ANNEAL_INVALID,
                       "--listen is for MIL programs; a language model is shared with anneal serve, or --redis");
    return options->link.listen ? offer(service, options, error) : join(service, options, error);
}

static void set_defaults(void *own) {
    settings *options = own;
    *options = (settings){.link = {.max_frame = 1 << 30, .max_connections = 256},
                          .fleet = {.replies = 8, .takeover_s = 10},
                          .daemon = an_daemon_defaults()};
    options->daemon.service.offers_only_backend = true;
}

static an_code run(an_invocation *call, an_error *error) {
    settings *options = call->settings;
    return an_daemon_run(&options->daemon, call, serve, error);
}

const an_command an_command_worker = {
    .name = "worker",
    .summary = "lend this machine to a fleet, or as a remote backend",
    .about = "Lends this machine: with --listen to others' --backend remote:HOST:PORT, or with --redis to a "
             "fleet.\n" AN_ABOUT_MODEL "\n"
             "Each option can also be set in the environment: --redis is ANNEAL_REDIS.",
    .syntax = {.operands = {"MODEL"},
               .repeats = true,
               .groups = {{"Options", own_options, 0},
                          {"Models", an_served_model_options, offsetof(settings, daemon.service)},
                          {"Loading (--backend also says which backends it offers)", an_loading_options,
                           offsetof(settings, daemon.service.load)},
                          {"Limits", an_daemon_limit_options, offsetof(settings, daemon)},
                          {"Telemetry", an_daemon_telemetry_options, offsetof(settings, daemon.telemetry)}},
               .from_environment = true},
    .settings_size = sizeof(settings),
    .set_defaults = set_defaults,
    .run = run,
};
