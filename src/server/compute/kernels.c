#include "server/compute/kernels.h"

#include "server/compute/read_source.h"
#include "server/http/fields.h"
#include "server/http/reply.h"
#include "server/http/route.h"
#include "service/core/reports.h"
#include "service/programs/catalog.h"
#include "service/programs/evaluate.h"
#include "service/programs/lease.h"

an_catalog an_compute_catalog(const an_exchange *x) {
    return strncmp(x->route->path, "/models", strlen("/models")) == 0 ? AN_CATALOG_MODELS : AN_CATALOG_KERNELS;
}

static const char *key_of(const an_exchange *x) {
    return an_compute_catalog(x) == AN_CATALOG_MODELS ? "name" : "kernel_id";
}

an_code an_compute_with_kernel(an_exchange *x, an_catalog catalog, an_compute_kernel_fn *answer) {
    an_lease *kernel;
    AN_TRY(an_catalog_find(&x->call, catalog, x->name, &kernel));
    an_code code = answer(x, kernel);
    an_lease_release(kernel);
    return code;
}

/* ---- Describing ---- */

static json_t *port_json(const anneal_port *port) {
    an_type type = an_port_type(port);
    json_t *all = an_report_tensor(port->name, &type);
    if (port->choices) {
        json_t *shapes = json_array();
        for (size_t i = 0; i < port->choice_count; i++)
            shapes = an_json_push(shapes, an_json_sizes(port->choices[i], port->rank));
        return an_json_put(all, "shapes", shapes);
    }
    if (!port->least) return all;
    return an_json_put(an_json_put(all, "min_shape", an_json_sizes(port->least, port->rank)), "max_shape",
                       an_json_sizes(port->greatest, port->rank));
}

static json_t *ports_json(const anneal_port *const *ports, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) list = an_json_push(list, port_json(ports[i]));
    return list;
}

static json_t *kernel_json(const an_exchange *x, const an_lease *kernel) {
    an_lease_view view = an_lease_describe(kernel);
    const anneal_program_info *info = view.info;
    json_t *outputs = json_array();
    for (size_t i = 0; i < view.outputs->count; i++)
        outputs = an_json_push(outputs, an_report_tensor(view.outputs->at[i].name, &view.outputs->at[i].type));
    return json_pack("{s:s, s:s, s:o, s:s, s:o, s:o, s:o, s:o, s:I}", key_of(x), view.name, "backend", info->backend,
                     "fallbacks", an_report_fallbacks(info->fallbacks, info->fallback_count), "function",
                     info->function, "inputs", ports_json(info->inputs, info->input_count), "outputs", outputs,
                     "states", ports_json(info->states, info->state_count), "warnings", an_report_warnings(info),
                     "memory_bytes", (json_int_t)view.bytes);
}

static an_code describe(an_exchange *x, an_lease *kernel) { return an_http_write_json(x, kernel_json(x, kernel)); }
an_code an_compute_get_kernel(an_exchange *x) { return an_compute_with_kernel(x, an_compute_catalog(x), describe); }

static void list_one(an_lease *kernel, void *x) {
    an_http_write_comma(x);
    (void)describe(x, kernel);
}

an_code an_compute_list_kernels(an_exchange *x) {
    an_http_write_text(x, an_compute_catalog(x) == AN_CATALOG_MODELS ? "{\"models\":[" : "{\"kernels\":[");
    AN_TRY(an_catalog_each(&x->call, an_compute_catalog(x), list_one, x));
    return an_http_write_text(x, "]}");
}

/* ---- Leases ---- */

/* With a `name` it registers a model, and with NULL it creates a kernel. */
static an_code create(an_exchange *x, const char *name) {
    an_program_source source = {0};
    an_lease *kernel = NULL;
    bool replaced = false;
    an_code code = an_compute_read_source(x, x->json, &source);
    if (code == ANNEAL_OK)
        code = name ? an_catalog_register(&x->call, name, &source, &replaced, &kernel)
                    : an_catalog_create(&x->call, &source, &kernel);
    if (code == ANNEAL_OK) {
        json_t *all = kernel_json(x, kernel);
        an_http_write_json(x, name ? an_json_put(all, "replaced", json_boolean(replaced)) : all);
    }
    an_lease_release(kernel);
    an_items_free(&source.weights);
    return code;
}

an_code an_compute_create_kernel(an_exchange *x) {
    AN_TRY(an_fields_expect(x, x->json, "mil", AN_COMPUTE_SOURCE_FIELDS));
    return create(x, NULL);
}

an_code an_compute_register_model(an_exchange *x) {
    const char *name = "";
    AN_TRY(an_fields_expect(x, x->json, "name mil", AN_COMPUTE_SOURCE_FIELDS));
    AN_TRY(an_fields_text(x, x->json, "name", &name));
    return create(x, name);
}

an_code an_compute_delete_kernel(an_exchange *x) {
    AN_TRY(an_catalog_remove(&x->call, an_compute_catalog(x), x->name));
    return an_http_write_json(x, json_pack("{s:s, s:b}", key_of(x), x->name, "deleted", true));
}

static an_code reset(an_exchange *x, an_lease *kernel) {
    AN_TRY(an_evaluate_reset_state(&x->call, kernel));
    return an_http_write_json(x, json_pack("{s:s, s:b}", key_of(x), x->name, "reset", true));
}

an_code an_compute_reset_kernel(an_exchange *x) {
    AN_TRY(an_fields_expect(x, x->json, "", ""));
    return an_compute_with_kernel(x, an_compute_catalog(x), reset);
}
