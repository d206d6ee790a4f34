/* kernel_routes.c: kernels, models and submissions. */
#include "server/routes.h"
#include "server/tensors.h"
#include "service/programs/reports.h"
#include "service/programs/submissions.h"

static an_catalog catalog_of(const an_exchange *x) {
    return strncmp(x->route->path, "/models", 7) == 0 ? AN_MODELS : AN_KERNELS;
}
static const char *key_of(const an_exchange *x) { return catalog_of(x) == AN_MODELS ? "name" : "kernel_id"; }

an_code an_with_kernel(an_exchange *x, an_catalog catalog, an_kernel_answer_fn *answer) {
    an_kernel *kernel;
    AN_TRY(an_find_kernel(&x->call, catalog, x->name, &kernel));
    an_code code = answer(x, kernel);
    an_kernel_release(kernel);
    return code;
}

/* ---- Describing ---- */

static json_t *port_json(const anneal_port *port) {
    an_type type = an_port_type(port);
    json_t *all = an_tensor_json(port->name, &type);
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

static json_t *kernel_json(const an_exchange *x, const an_kernel *kernel) {
    an_kernel_view view = an_kernel_describe(kernel);
    const anneal_program_info *info = view.info;
    json_t *outputs = json_array();
    for (size_t i = 0; i < view.outputs->count; i++)
        outputs = an_json_push(outputs, an_tensor_json(view.outputs->at[i].name, &view.outputs->at[i].type));
    return json_pack("{s:s, s:s, s:o, s:s, s:o, s:o, s:o, s:o, s:I}", key_of(x), view.name, "backend", info->backend,
                     "fallbacks", an_fallbacks_json(info->fallbacks, info->fallback_count), "function", info->function,
                     "inputs", ports_json(info->inputs, info->input_count), "outputs", outputs, "states",
                     ports_json(info->states, info->state_count), "warnings", an_warnings_json(info), "memory_bytes",
                     (json_int_t)view.bytes);
}

static an_code describe(an_exchange *x, an_kernel *kernel) { return an_write(x, kernel_json(x, kernel)); }
an_code an_get_kernel(an_exchange *x) { return an_with_kernel(x, catalog_of(x), describe); }

static void list_one(an_kernel *kernel, void *x) {
    an_write_comma(x);
    (void)describe(x, kernel);
}

an_code an_list_kernels(an_exchange *x) {
    an_write_plain(x, catalog_of(x) == AN_MODELS ? "{\"models\":[" : "{\"kernels\":[");
    AN_TRY(an_each_kernel(&x->call, catalog_of(x), list_one, x));
    return an_write_plain(x, "]}");
}

/* ---- Leases ---- */

/* A kernel's `name` is NULL. */
static an_code create(an_exchange *x, const char *name) {
    an_source source = {0};
    an_kernel *kernel = NULL;
    bool replaced = false;
    an_code code = an_get_source(x, x->json, &source);
    if (code == ANNEAL_OK)
        code = name ? an_register_model(&x->call, name, &source, &replaced, &kernel)
                    : an_create_kernel(&x->call, &source, &kernel);
    if (code == ANNEAL_OK) {
        json_t *all = kernel_json(x, kernel);
        an_write(x, name ? an_json_put(all, "replaced", json_boolean(replaced)) : all);
    }
    an_kernel_release(kernel);
    an_items_free(&source.weights);
    return code;
}

an_code an_post_kernel(an_exchange *x) {
    AN_TRY(an_expect_fields(x, x->json, "mil", AN_SOURCE_FIELDS));
    return create(x, NULL);
}

an_code an_post_model(an_exchange *x) {
    const char *name = "";
    AN_TRY(an_expect_fields(x, x->json, "name mil", AN_SOURCE_FIELDS));
    AN_TRY(an_get_text(x, x->json, "name", &name));
    return create(x, name);
}

an_code an_delete_kernel(an_exchange *x) {
    AN_TRY(an_remove_kernel(&x->call, catalog_of(x), x->name));
    return an_write(x, json_pack("{s:s, s:b}", key_of(x), x->name, "deleted", true));
}

static an_code reset(an_exchange *x, an_kernel *kernel) {
    AN_TRY(an_reset(&x->call, kernel));
    return an_write(x, json_pack("{s:s, s:b}", key_of(x), x->name, "reset", true));
}

an_code an_reset_kernel(an_exchange *x) {
    AN_TRY(an_expect_fields(x, x->json, "", ""));
    return an_with_kernel(x, catalog_of(x), reset);
}

/* ---- Evaluating ---- */

static an_code evaluate(an_exchange *x, an_kernel *kernel) {
    AN_TRY(an_evaluate(&x->call, kernel, x->inputs.at, x->inputs.count, &x->outputs));
    an_write_open(x, json_pack("{s:s, s:f}", "backend", an_kernel_describe(kernel).info->backend, "evaluation_s",
                               x->call.evaluation_s));
    return an_write_outputs(x, &x->outputs);
}

static an_code with_inputs(an_exchange *x, const char *required, an_kernel_answer_fn *answer) {
    AN_TRY(an_expect_fields(x, x->json, required, ""));
    AN_TRY(an_get_inputs(x, x->json, &x->inputs));
    return an_with_kernel(x, catalog_of(x), answer);
}

an_code an_post_eval(an_exchange *x) { return with_inputs(x, "inputs", evaluate); }

static void write_item(const an_items *outputs, void *user) {
    an_exchange *x = user;
    an_write_comma(x);
    size_t start = x->reply.length;
    an_write_plain(x, "{");
    if (outputs && an_write_outputs(x, outputs) == ANNEAL_OK) return;
    x->reply.length = start;
    an_write(x, json_pack("{s:o}", "error", an_failure_json(&x->call.failure)));
}

static an_code evaluate_batch(an_exchange *x, an_kernel *kernel) {
    int64_t each = 0;
    AN_TRY(an_get_whole(x, x->json, "inputs_per_item", 1, INT32_MAX, &each));
    an_write_open(x, json_pack("{s:s}", "backend", an_kernel_describe(kernel).info->backend));
    an_write_plain(x, ",\"items\":[");
    AN_TRY(an_evaluate_batch(&x->call, kernel, &x->inputs, (size_t)each, write_item, x));
    return an_write_plain(x, "]}");
}

an_code an_post_batch(an_exchange *x) { return with_inputs(x, "inputs inputs_per_item", evaluate_batch); }

/* ---- Submissions ---- */

static an_code write_submission(an_exchange *x, an_code code, an_submission_view *view) {
    x->outputs = view->outputs;
    AN_TRY(code);
    AN_TRY(an_charge_reply(x, an_items_bytes(&x->outputs)));
    json_t *all = json_pack("{s:s, s:s, s:s}", "submission_id", view->id, "state", an_stage_name(view->stage),
                            "backend", view->backend);
    if (view->stage == AN_FAILED) all = an_json_put(all, "error", an_failure_json(&view->failure));
    if (view->stage != AN_COMPLETED) return an_write(x, all);
    an_write_open(x, all);
    return an_write_outputs(x, &x->outputs);
}

static an_code submit(an_exchange *x, an_kernel *kernel) {
    an_submission_view view = {0};
    AN_TRY(an_submit(&x->call, kernel, &x->inputs, &view));
    return write_submission(x, ANNEAL_OK, &view);
}

an_code an_post_async(an_exchange *x) { return with_inputs(x, "inputs", submit); }

an_code an_get_submission(an_exchange *x) {
    an_submission_view view = {0};
    return write_submission(x, an_find_submission(&x->call, x->name, &view), &view);
}

an_code an_delete_submission(an_exchange *x) {
    an_submission_view view = {0};
    return write_submission(x, an_cancel_submission(&x->call, x->name, &view), &view);
}
