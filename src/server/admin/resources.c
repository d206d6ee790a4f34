#include "server/admin/resources.h"

#include "base/machine.h"
#include "base/process.h"
#include "server/admin/tailscale.h"
#include "server/chat/models.h"
#include "server/http/reply.h"
#include "server/http/server_internal.h"
#include "server/http/settings.h"
#include "service/core/metrics.h"
#include "service/core/status.h"

typedef struct {
    const char *name;
    uint64_t value;
} figure;

static json_t *figures_json(const figure *figures) {
    json_t *all = json_object();
    for (; figures->name; figures++) all = an_json_put(all, figures->name, json_integer((json_int_t)figures->value));
    return all;
}
#define FIGURES(...) figures_json((const figure[]){__VA_ARGS__, {0}})

static const char *why_no_worker_has(const json_t *workers, const char *backend) {
    for (size_t i = 0; i < json_array_size(workers); i++) {
        const json_t *offered = json_object_get(json_array_get(workers, i), "backends");
        for (size_t k = 0; k < json_array_size(offered); k++)
            if (an_json_is(json_array_get(offered, k), backend)) return NULL;
    }
    return "no worker of the fleet offers it";
}

static json_t *backends_json(const an_service *service, const json_t *workers) {
    json_t *list = json_array();
    for (size_t i = 0;; i++) {
        an_backend_status backend = an_service_backend(service, i);
        if (!backend.name) break;
        if (an_service_settings_of(service)->redis) backend.reason = why_no_worker_has(workers, backend.name);
        list = an_json_push(list, json_pack("{s:s, s:b, s:s?}", "name", backend.name, "available", !backend.reason,
                                            "reason", backend.reason));
    }
    return list;
}

static json_t *settings_json(const an_server *server) {
    const an_server_settings *own = &server->settings;
    const an_service_settings *service = an_service_settings_of(server->service);
    return json_pack("{s:s, s:i, s:b, s:s?, s:s, s:s, s:i}", "host", own->host, "port", own->port, "api_key_required",
                     own->api_key != NULL, "allowed_hosts", own->allowed_hosts, "backend", service->backend, "auto",
                     an_service_automatic(server->service), "threads", service->threads);
}

static json_t *limits_json(const an_server_settings *own, const an_service_settings *service) {
    return FIGURES({"max_pending", service->max_pending}, {"max_kernels", service->max_kernels},
                   {"kernel_memory", service->kernel_memory}, {"max_output", service->max_output},
                   {"keep_submissions", service->keep_submissions}, {"submission_ttl", service->submission_ttl},
                   {"store_memory", service->store_memory}, {"store_ttl", service->store_ttl},
                   {"max_body", own->max_body}, {"body_memory", own->body_memory},
                   {"max_connections", own->max_connections}, {"idle_timeout", own->idle_timeout},
                   {"memory_limit", service->load.memory_limit}, {"model_ttl", service->model_ttl});
}

typedef struct {
    json_t *list;
    uint64_t bytes;
} loaded_models;

static void add_loaded(const an_model_view *model, void *user) {
    loaded_models *all = user;
    all->list = an_json_push(all->list, an_chat_model_json(model));
    all->bytes += model->held_bytes;
}

/* What a worker says of itself, with names in place of its models' descriptions. */
static json_t *worker_json(json_t *announced) {
    json_t *worker = json_copy(announced);
    static const char *const fields[] = {"models", "loaded", NULL};
    for (const char *const *field = fields; *field; field++) {
        json_t *names = json_array(), *models = json_object_get(announced, *field);
        for (size_t i = 0; i < json_array_size(models); i++)
            names = an_json_push(names, json_incref(json_object_get(json_array_get(models, i), "name")));
        worker = an_json_put(worker, *field, names);
    }
    return worker;
}

/* The route answers even with Redis down, since that is when it is wanted, so this has a call of its own. */
static json_t *add_fleet(json_t *all, an_call *call, an_usage *usage) {
    json_t *announced = NULL, *workers = json_array(), *fleet = json_null();
    if (an_service_settings_of(call->service)->redis) {
        bool reached = an_status_read(call, usage, &announced) == ANNEAL_OK;
        fleet = json_pack("{s:b, s:s?}", "reachable", reached, "reason", reached ? NULL : AN_ERROR(call)->message);
    }
    for (size_t i = 0; i < json_array_size(announced); i++)
        workers = an_json_push(workers, worker_json(json_array_get(announced, i)));
    json_decref(announced);
    return an_json_put(an_json_put(all, "fleet", fleet), "workers", workers);
}

static json_t *add_usage(json_t *all, an_server *server) {
    an_call call = {.service = server->service, .deadline = INFINITY};
    an_usage u = an_service_usage(server->service);
    loaded_models loaded = {json_array(), 0};
    all = add_fleet(all, &call, &u);
    if (!call.failure.is_redis) (void)an_models_each_loaded(&call, add_loaded, &loaded);
    all = an_json_put(all, "language_models", loaded.list);
    all = an_json_put(
        all, "chat",
        FIGURES({"loads", u.loads}, {"prompt_tokens", u.prompt_tokens}, {"completion_tokens", u.completion_tokens}));
    all = an_json_put(all, "draining", json_boolean(u.draining));
    all = an_json_put(all, "queue",
                      FIGURES({"pending", u.pending}, {"executing", u.executing}, {"admitted", u.admitted},
                              {"refused", u.turned_away}, {"submissions", u.submissions}));
    all = an_json_put(all, "leases",
                      FIGURES({"total", u.leases}, {"kernels", u.kernels}, {"models", u.models},
                              {"programs", u.programs}, {"compiles", u.compiles}, {"tensors", u.tensors}));
    return an_json_put(all, "memory",
                       FIGURES({"machine_bytes", an_machine_memory()}, {"resident_bytes", an_resident_bytes()},
                               {"model_bytes", loaded.bytes}, {"kernel_bytes", u.kernel_bytes},
                               {"working_bytes", u.working_bytes}, {"store_bytes", u.store_bytes},
                               {"body_bytes", atomic_load(&server->body_bytes)}));
}

an_code an_admin_resources(an_exchange *x) {
    an_server *server = x->server;
    json_t *all = json_pack("{s:s, s:s?, s:o, s:o, s:o}", "version", anneal_version(), "public_endpoint",
                            server->settings.public_endpoint, "tailscale", an_tailscale_status(server->tailscale),
                            "settings", settings_json(server), "limits",
                            limits_json(&server->settings, an_service_settings_of(server->service)));
    all = add_usage(all, server);
    return an_http_write_json(
        x, an_json_put(all, "backends", backends_json(server->service, json_object_get(all, "workers"))));
}
