/* machine_routes.c: the server about itself. */
#include "base/machine.h"
#include "base/process.h"
#include "server/chat/chat.h"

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

static json_t *backends_json(const an_service *service) {
    json_t *list = json_array();
    an_backend_status backend;
    for (size_t i = 0; (backend = an_service_backend(service, i)).name; i++)
        list = an_json_push(list, json_pack("{s:s, s:b, s:s?}", "name", backend.name, "available", !backend.reason,
                                            "reason", backend.reason));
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
} residents;

static void add_resident(const an_model_view *model, void *user) {
    residents *all = user;
    all->list = an_json_push(all->list, an_model_json(model));
    all->bytes += model->held_bytes;
}

static json_t *add_usage(json_t *all, an_server *server) {
    an_usage u = an_service_usage(server->service);
    residents loaded = {json_array(), 0};
    an_each_resident(server->service, add_resident, &loaded);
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

an_code an_get_resources(an_exchange *x) {
    an_server *server = x->server;
    json_t *all = json_pack("{s:s, s:s?, s:o, s:o, s:o, s:o}", "version", anneal_version(), "public_endpoint",
                            server->settings.public_endpoint, "tailscale", an_tailscale_status(server), "settings",
                            settings_json(server), "backends", backends_json(server->service), "limits",
                            limits_json(&server->settings, an_service_settings_of(server->service)));
    return an_write(x, add_usage(all, server));
}

an_code an_get_health(an_exchange *x) {
    if (atomic_load(&x->server->draining)) return an_refuse(&x->call, AN_ABSENT, "the server is shutting down");
    return an_write_plain(x, "{\"status\":\"ok\"}");
}

an_code an_get_openapi(an_exchange *x) { return an_write_plain(x, x->server->openapi.data); }
