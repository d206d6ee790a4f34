/* worker.c: anneal worker, as a remote backend or in a fleet. */
#include "service/worker/worker.h"

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/daemon.h"
#include "cli/loading.h"
#include "cli/served.h"
#include "service/fleet/fleet.h"

typedef struct {
    an_worker_settings link;
    an_member_settings fleet;
    an_daemon daemon;
} worker_options;

#define AT(field) .offset = offsetof(worker_options, field)

static const an_option own_options[] = {
    {"listen", "HOST:PORT", "offer the backends there; clients need $ANNEAL_WORKER_SECRET", an_read_string,
     AT(link.listen)},
    {"max-frame", "SIZE", "with --listen: one program, or one call's inputs (default: 1G)", an_read_bytes,
     AT(link.max_frame)},
    {"max-connections", "N", "with --listen: open at once (default: 256)", an_read_int32, AT(link.max_connections), 1,
     65536},
    {"redis", "URL", "take jobs from the fleet there", an_read_string, AT(fleet.redis)},
    {"parallel", "N", "with --redis: chat requests at once (default: 8)", an_read_int32, AT(fleet.replies), 1, 1024},
    {"takeover", "SECONDS", "with --redis: a silent worker loses its jobs (default: 10)", an_read_float,
     AT(fleet.takeover_s), 0.5, 3600},
    {"json", NULL, "print {\"address\"} or {\"id\"} once it is ready", an_read_switch, AT(daemon.json)},
    {0},
};

static void drain_service(void *service) { an_service_drain(service); }
static bool is_idle(void *service) { return !an_service_usage(service).calls; }

static an_code offer(an_service *service, worker_options *options, an_error *error) {
    an_worker *worker;
    an_code code = an_worker_start(service, &options->link, &worker, error);
    if (code == ANNEAL_OK) an_say("listening on %s", an_worker_address(worker));
    if (code == ANNEAL_OK)
        code = an_announce(&options->daemon, json_pack("{s:s}", "address", an_worker_address(worker)), error);
    if (code == ANNEAL_OK) an_run_until_signal(&options->daemon, service, (an_duty){service, drain_service, is_idle});
    an_worker_free(worker);
    return code;
}

static void drain_member(void *member) { an_member_drain(member); }
static bool is_drained(void *member) { return an_member_is_drained(member); }

static an_code join(an_service *service, worker_options *options, an_error *error) {
    an_member *member;
    an_code code = an_member_start(service, &options->fleet, &member, error);
    if (code == ANNEAL_OK) an_say("taking jobs as worker %s", an_member_id(member));
    if (code == ANNEAL_OK) code = an_announce(&options->daemon, json_pack("{s:s}", "id", an_member_id(member)), error);
    if (code == ANNEAL_OK) an_run_until_signal(&options->daemon, service, (an_duty){member, drain_member, is_drained});
    an_member_free(member);
    return code;
}

static an_code run(an_service *service, void *context, an_error *error) {
    worker_options *options = context;
    const an_service_settings *settings = &options->daemon.service;
    if (!options->link.listen == !options->fleet.redis)
        return an_fail(error, ANNEAL_INVALID, "give either --listen or --redis");
    if (strstr(settings->backend, "remote:"))
        return an_fail(error, ANNEAL_INVALID, "a worker offers only its own machine's backends");
    if (options->link.listen && (settings->model_count || settings->model_dir))
        return an_fail(error, ANNEAL_INVALID,
                       "--listen is for MIL programs; a language model is shared with anneal serve, or --redis");
    return options->link.listen ? offer(service, options, error) : join(service, options, error);
}

int an_worker_main(char **arguments) {
    worker_options options = {
        {.max_frame = 1 << 30, .max_connections = 256}, {.replies = 8, .takeover_s = 10}, an_daemon_defaults()};
    an_daemon *daemon = &options.daemon;
    daemon->service.offers_only_backend = true;
    const an_syntax syntax = {
        .command = "worker",
        .about = "Lends this machine: with --listen to others' --backend remote:HOST:PORT, or with --redis to a "
                 "fleet.\n" AN_ABOUT_MODEL "\n"
                 "Each option can also be set in the environment: --redis is ANNEAL_REDIS.",
        .operands = {"MODEL"},
        .repeats = true,
        .groups = {{"Options", own_options, &options},
                   {"Models", an_served_model_options, &daemon->service},
                   {"Loading (--backend also says which backends it offers)", an_loading_options,
                    &daemon->service.load},
                   {"Limits", an_daemon_limit_options, daemon},
                   {"Telemetry", an_telemetry_options, &daemon->telemetry}},
        .from_environment = true,
    };
    return an_daemon_main(&syntax, arguments, daemon, run, &options);
}
