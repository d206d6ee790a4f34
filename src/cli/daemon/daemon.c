#include "cli/daemon/daemon.h"

#include <curl/curl.h>
#include <errno.h>

#include "base/clock.h"
#include "cli/core/command.h"
#include "cli/core/option.h"
#include "cli/core/output.h"
#include "cli/daemon/served.h"
#include "cli/daemon/shutdown.h"
#include "service/core/metrics.h"
#include "service/models/models.h"

static const double METRICS_EVERY_S = 15;
static const double QUIET_DRAIN_S = 0.3; /* a drain this short is not worth a message */

an_daemon an_daemon_defaults(void) {
    return (an_daemon){.service = an_service_defaults(), .telemetry = {.file_bytes = 64 << 20}, .drain_timeout = 30};
}

#define AT(field) .offset = offsetof(an_daemon, field)
const an_option an_daemon_limit_options[] = {
    {"max-pending", "N", "evaluations and replies, queued or executing (default: 64)", an_option_int32,
     AT(service.max_pending), 1, 4096},
    {"max-kernels", "N", "kernels and models (default: 256)", an_option_int32, AT(service.max_kernels), 1, 65536},
    {"kernel-memory", "SIZE", "for their weights and state (default: a quarter of memory)", an_option_bytes,
     AT(service.kernel_memory)},
    {"max-output", "SIZE", "one request's outputs, or all submissions' (default: 512M)", an_option_bytes,
     AT(service.max_output)},
    {"drain-timeout", "SECONDS", "for work to finish after SIGTERM (default: 30)", an_option_int32, AT(drain_timeout),
     0, 86400},
    {0},
};
#undef AT

#define AT(field) .offset = offsetof(an_telemetry_settings, field)
const an_option an_daemon_telemetry_options[] = {
    {"quiet", NULL, "log no line for each request", an_option_switch, AT(quiet)},
    {"telemetry-dir", "DIR", "write spans, metrics and events there, as JSON Lines", an_option_string, AT(directory)},
    {"telemetry-file-size", "SIZE", "at which that file is rotated (default: 64M)", an_option_bytes, AT(file_bytes)},
    {"telemetry-content", NULL, "put prompts and replies in the spans", an_option_switch, AT(content)},
    {"otlp", "URL", "send spans to this collector (default: $OTEL_EXPORTER_OTLP_ENDPOINT)", an_option_string, AT(otlp)},
    {"wandb", "PROJECT", "send all three to Weights & Biases, with $WANDB_API_KEY", an_option_string, AT(wandb)},
    {0},
};

/* ---- Running ---- */

an_code an_daemon_announce(const an_daemon *daemon, json_t *where, an_error *error) {
    an_telemetry_record_event(daemon->service.telemetry, "started",
                              json_pack("{s:s, s:s}", "role", daemon->telemetry.role, "version", anneal_version()));
    if (!daemon->json) {
        json_decref(where);
        return ANNEAL_OK;
    }
    AN_TRY(an_cli_print_json(where, error));
    return fflush(stdout) == 0 ? ANNEAL_OK : an_fail_errno(error, errno, "standard output");
}

static void await_signal(an_service *service) {
    double metrics_at = an_now() + METRICS_EVERY_S;
    while (!an_shutdown_drain_begins(1)) {
        an_service_tidy(service);
        if (an_now() < metrics_at) continue;
        an_metrics_record(service);
        metrics_at = an_now() + METRICS_EVERY_S;
    }
}

static void drain(const an_daemon *daemon, an_daemon_source source) {
    source.drain(source.self);
    double began = an_now();
    bool announced = false;
    while (!source.is_drained(source.self) && !an_shutdown_drain_ends(0.01)) {
        if (announced || an_now() - began <= QUIET_DRAIN_S) continue;
        an_cli_say("finishing the work that was accepted, for at most %d s; a second signal ends it now",
                   daemon->drain_timeout);
        announced = true;
    }
    if (announced && !source.is_drained(source.self)) an_cli_say("ending the work that is left");
}

void an_daemon_run_until_signal(const an_daemon *daemon, an_service *service, an_daemon_source source) {
    await_signal(service);
    drain(daemon, source);
}

static an_code run_service(an_daemon *daemon, an_daemon_fn *serve, void *settings, an_error *error) {
    an_service *service;
    AN_TRY(an_service_new(&daemon->service, &service, error));
    if (*an_preferences_note(service)) an_cli_say("%s", an_preferences_note(service));
    an_code code = serve(service, settings, error);
    if (code == ANNEAL_OK) an_metrics_record(service);
    an_service_free(service);
    if (code == ANNEAL_OK) an_telemetry_record_event(daemon->service.telemetry, "stopped", json_object());
    return code;
}

static an_code run_with_telemetry(an_daemon *daemon, an_daemon_fn *serve, void *settings, an_error *error) {
    /* These three must come before there are other threads. */
    json_object_seed(0);
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) return an_no_memory(error);
    AN_TRY(an_shutdown_watch(daemon->drain_timeout, error));

    AN_TRY(an_telemetry_new(&daemon->telemetry, &daemon->service.telemetry, error));
    an_shutdown_set_telemetry(daemon->service.telemetry);
    an_code code = run_service(daemon, serve, settings, error);
    an_shutdown_set_telemetry(NULL);
    an_telemetry_free(daemon->service.telemetry);
    return code;
}

an_code an_daemon_run(an_daemon *daemon, an_invocation *call, an_daemon_fn *serve, an_error *error) {
    an_service_settings *service = &daemon->service;
    daemon->telemetry.role = call->command->name;
    /* The options for loading models are for MIL programs too. */
    if (service->load.backend) service->backend = service->load.backend;
    service->threads = service->load.threads;
    an_code code = an_served_find(service, call->operands, error);
    if (code == ANNEAL_OK) {
        code = run_with_telemetry(daemon, serve, call->settings, error);
        call->misused = code == ANNEAL_INVALID;
    }
    an_served_free(service);
    return code;
}
