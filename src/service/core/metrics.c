#include "service/core/metrics.h"

#include "base/process.h"
#include "service/core/service_internal.h"
#include "service/core/status.h"
#include "service/service.h"

enum { MOST_METRICS = 20 };

static void gather(an_service *service, an_metric out[MOST_METRICS]) {
    an_usage u = an_service_usage(service);
    an_call call = {.service = service, .deadline = INFINITY};
    bool reached = an_status_read(&call, &u, NULL) == ANNEAL_OK;
    const an_metric all[MOST_METRICS] = {
        {"pending", "Evaluations and replies that are queued or executing", (double)u.pending},
        {"executing", "Those of them that are executing", (double)u.executing},
        {"admitted_total", "Evaluations and replies that were admitted", (double)u.admitted},
        {"refused_total", "Those that found the queue full", (double)u.turned_away},
        {"leases", "Kernels and registered models", (double)u.leases},
        {"compiles_total", "Programs that this process compiled", (double)u.compiles},
        {"kernel_bytes", "Weights and state of kernels", (double)u.kernel_bytes},
        {"submissions", "Submissions that are kept", (double)u.submissions},
        {"store_bytes", "Tensors in the local store", (double)u.store_bytes},
        {"model_loads_total", "Loads of language models", (double)u.loads},
        {"prompt_tokens_total", "Tokens of prompts", (double)u.prompt_tokens},
        {"completion_tokens_total", "Tokens of replies", (double)u.completion_tokens},
        {"resident_bytes", "Memory of this process", (double)an_resident_bytes()},
        /* A NULL name ends the list, so only a front reports these two. */
        {u.is_front ? "redis_up" : NULL, "Whether the fleet's Redis answers", reached},
        {"workers", "Workers of the fleet", (double)u.workers},
    };
    memcpy(out, all, sizeof all);
}

void an_metrics_write(an_service *service, an_buffer *out) {
    an_metric metrics[MOST_METRICS];
    gather(service, metrics);
    an_telemetry_write_prometheus(service->settings.telemetry, metrics, out);
}

void an_metrics_record(an_service *service) {
    an_metric metrics[MOST_METRICS];
    if (!an_telemetry_wants_metrics(service->settings.telemetry)) return;
    gather(service, metrics);
    an_telemetry_record_metrics(service->settings.telemetry, metrics);
}

bool an_metrics_flush(an_service *service, bool finish) {
    an_metrics_record(service);
    return an_telemetry_flush(service->settings.telemetry, finish);
}
