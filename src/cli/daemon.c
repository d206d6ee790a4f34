#include "cli/daemon.h"

#include <curl/curl.h>
#include <errno.h>

#include "base/clock.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/ending.h"
#include "cli/served.h"
#include "service/core/metrics.h"
#include "service/models/models.h"

static const double METRICS_EVERY_S = 15;

an_daemon an_daemon_defaults(void) {
    return (an_daemon){an_service_defaults(), {.file_bytes = 64 << 20}, .drain_timeout = 30};
}

#define AT(field) .offset = offsetof(an_daemon, field)
const an_option an_daemon_limit_options[] = {
    {"max-pending", "N", "evaluations and replies, queued or executing (default: 64)", an_read_int32,
     AT(service.max_pending), 1, 4096},
    {"max-kernels", "N", "kernels and models (default: 256)", an_read_int32, AT(service.max_kernels), 1, 65536},
    {"kernel-memory", "SIZE", "for their weights and state (default: a quarter of memory)", an_read_bytes,
     AT(service.kernel_memory)},
    {"max-output", "SIZE", "one request's outputs, or all submissions' (default: 512M)", an_read_bytes,
     AT(service.max_output)},
    {"drain-timeout", "SECONDS", "for work to finish after SIGTERM (default: 30)", an_read_int32, AT(drain_timeout), 0,
     86400},
    {0},
};
#undef AT

#define AT(field) .offset = offsetof(an_telemetry_settings, field)
const an_option an_telemetry_options[] = {
    {"quiet", NULL, "log no line for each request", an_read_switch, AT(quiet)},
    {"telemetry-dir", "DIR", "write spans, metrics and events there, as JSON Lines", an_read_string, AT(directory)},
    {"telemetry-file-size", "SIZE", "at which that file is rotated (default: 64M)", an_read_bytes, AT(file_bytes)},
    {"telemetry-content", NULL, "put prompts and replies in the spans", an_read_switch, AT(content)},
    {"otlp", "URL", "send spans to this collector (default: $OTEL_EXPORTER_OTLP_ENDPOINT)", an_read_string, AT(otlp)},
    {"wandb", "PROJECT", "send all three to Weights & Biases, with $WANDB_API_KEY", an_read_string, AT(wandb)},
    {0},
};

/* ---- Running ---- */

an_code an_announce(const an_daemon *daemon, json_t *where, an_error *error) {
    an_record_event(daemon->service.telemetry, "started",
                    json_pack("{s:s, s:s}", "role", daemon->telemetry.role, "version", anneal_version()));
    if (!daemon->json) return json_decref(where), ANNEAL_OK;
    AN_TRY(an_print_json(where, error));
    return fflush(stdout) == 0 ? ANNEAL_OK : an_fail_errno(error, errno, "standard output");
}

void an_run_until_signal(const an_daemon *daemon, an_service *service, an_duty duty) {
    for (double next = an_now() + METRICS_EVERY_S; !an_drain_begins_within(1);) {
        an_service_tidy(service);
        if (an_now() >= next) an_record_service_metrics(service), next = an_now() + METRICS_EVERY_S;
    }
    duty.drain(duty.self);
    double speak_at = an_now() + 0.3;
    while (!duty.is_drained(duty.self) && !an_drain_ends_within(0.01))
        if (an_now() > speak_at)
            an_say("finishing the work that was accepted, for at most %d s; a second signal ends it now",
                   daemon->drain_timeout),
                speak_at = INFINITY;
    if (!duty.is_drained(duty.self) && isinf(speak_at)) an_say("ending the work that is left");
}

static an_code run_service(an_daemon *daemon, an_daemon_fn *run, void *context, an_error *error) {
    an_service *service;
    AN_TRY(an_service_new(&daemon->service, &service, error));
    if (*an_preferences_note(service)) an_say("%s", an_preferences_note(service));
    an_code code = run(service, context, error);
    if (code == ANNEAL_OK) an_record_service_metrics(service);
    an_service_free(service);
    if (code == ANNEAL_OK) an_record_event(daemon->service.telemetry, "stopped", json_object());
    return code;
}

int an_daemon_main(const an_syntax *syntax, char **arguments, an_daemon *daemon, an_daemon_fn *run, void *context) {
    an_served served = {0};
    int status;
    daemon->telemetry.role = syntax->command;
    if (an_read_served(syntax, arguments, &daemon->service, &served, &status)) {
        an_error error;
        json_object_seed(0); /* these two, before there are threads */
        an_code code = curl_global_init(CURL_GLOBAL_DEFAULT) ? an_no_memory(&error)
                                                             : an_ending_watch(daemon->drain_timeout, &error);
        if (code == ANNEAL_OK) code = an_telemetry_new(&daemon->telemetry, &daemon->service.telemetry, &error);
        if (code == ANNEAL_OK) an_ending_flushes(daemon->service.telemetry);
        if (code == ANNEAL_OK) code = run_service(daemon, run, context, &error);
        an_ending_flushes(NULL);
        an_telemetry_free(daemon->service.telemetry);
        status = code == ANNEAL_INVALID ? an_usage_error(syntax->command, "%s", error.message)
                                        : an_exit_status(code, &error);
    }
    an_served_free(&served);
    return status;
}
