#include "server/kserve/models.h"

#include "server/http/fields.h"
#include "server/http/reply.h"
#include "server/kserve/fields.h"
#include "service/programs/catalog.h"
#include "service/programs/lease.h"

an_code an_kserve_with_model(an_exchange *x, an_compute_kernel_fn *answer) {
    if (x->version && strcmp(x->version, "1") != 0)
        return an_refuse(&x->call, AN_UNKNOWN_NAME, "there is no version \"%.40s\": a model has only version 1",
                         x->version);
    return an_compute_with_kernel(x, AN_CATALOG_MODELS, answer);
}

/* ---- A model ---- */

typedef json_t *tensor_spelling(const char *name, const an_type *type);

static json_t *inputs_json(an_lease_view view, tensor_spelling *spell) {
    json_t *list = json_array();
    for (size_t i = 0; i < view.info->input_count; i++) {
        an_type type = an_port_type(view.info->inputs[i]);
        list = an_json_push(list, spell(view.info->inputs[i]->name, &type));
    }
    return list;
}

static json_t *outputs_json(an_lease_view view, tensor_spelling *spell) {
    json_t *list = json_array();
    for (size_t i = 0; i < view.outputs->count; i++)
        list = an_json_push(list, spell(view.outputs->at[i].name, &view.outputs->at[i].type));
    return list;
}

static an_code write_metadata(an_exchange *x, an_lease *kernel) {
    an_lease_view view = an_lease_describe(kernel);
    return an_http_write_json(x, json_pack("{s:s, s:[s], s:s, s:o, s:o}", "name", view.name, "versions", "1",
                                           "platform", "anneal_mil", "inputs", inputs_json(view, an_kserve_tensor_json),
                                           "outputs", outputs_json(view, an_kserve_tensor_json)));
}

static json_t *config_tensor_json(const char *name, const an_type *type) {
    return json_pack("{s:s, s:s+, s:o}", "name", name, "data_type", "TYPE_", an_kserve_datatype(type->dtype), "dims",
                     an_kserve_shape_json(type));
}

static an_code write_config(an_exchange *x, an_lease *kernel) {
    an_lease_view view = an_lease_describe(kernel);
    return an_http_write_json(x, json_pack("{s:s, s:s, s:s, s:i, s:o, s:o}", "name", view.name, "platform",
                                           "anneal_mil", "backend", view.info->backend, "max_batch_size", 0, "input",
                                           inputs_json(view, config_tensor_json), "output",
                                           outputs_json(view, config_tensor_json)));
}

static an_code write_ready(an_exchange *x, an_lease *kernel) {
    return an_http_write_json(x, json_pack("{s:s, s:b}", "name", an_lease_describe(kernel).name, "ready", true));
}

an_code an_kserve_model(an_exchange *x) { return an_kserve_with_model(x, write_metadata); }
an_code an_kserve_config(an_exchange *x) { return an_kserve_with_model(x, write_config); }
an_code an_kserve_model_ready(an_exchange *x) { return an_kserve_with_model(x, write_ready); }

/* ---- Statistics ---- */

static json_t *tally_json(const an_lease_stats *stats, bool failed) {
    return json_pack("{s:I, s:I}", "count", (json_int_t)stats->counts[failed], "ns",
                     (json_int_t)stats->nanoseconds[failed]);
}

static an_code write_stats(an_exchange *x, an_lease *kernel) {
    an_lease_stats stats = an_lease_statistics(kernel);
    an_http_write_comma(x);
    return an_http_write_json(x, json_pack("{s:s, s:s, s:I, s:I, s:I, s:{s:o, s:o}}", "name",
                                           an_lease_describe(kernel).name, "version", "1", "last_inference",
                                           (json_int_t)stats.last_ms, "inference_count", (json_int_t)stats.counts[0],
                                           "execution_count", (json_int_t)stats.counts[0], "inference_stats", "success",
                                           tally_json(&stats, false), "fail", tally_json(&stats, true)));
}

static void list_stats(an_lease *kernel, void *x) { (void)write_stats(x, kernel); }

an_code an_kserve_stats(an_exchange *x) {
    an_http_write_text(x, "{\"model_stats\":[");
    AN_TRY(x->name ? an_kserve_with_model(x, write_stats)
                   : an_catalog_each(&x->call, AN_CATALOG_MODELS, list_stats, x));
    return an_http_write_text(x, "]}");
}

/* ---- The repository, in which every model is loaded ---- */

static void list_model(an_lease *kernel, void *x) {
    an_http_write_comma(x);
    an_http_write_json(x, json_pack("{s:s, s:s, s:s, s:s}", "name", an_lease_describe(kernel).name, "version", "1",
                                    "state", "READY", "reason", ""));
}

an_code an_kserve_index(an_exchange *x) {
    AN_TRY(an_fields_expect(x, x->json, "", "ready"));
    AN_TRY(an_fields_flag(x, x->json, "ready", &(bool){0}));
    an_http_write_text(x, "[");
    AN_TRY(an_catalog_each(&x->call, AN_CATALOG_MODELS, list_model, x));
    return an_http_write_text(x, "]");
}

an_code an_kserve_load(an_exchange *x) {
    const json_t *parameters;
    AN_TRY(an_fields_expect(x, x->json, "", "parameters"));
    AN_TRY(an_kserve_parameters(x, x->json, "", &parameters));
    an_code code = an_kserve_with_model(x, write_ready);
    if (code != ANNEAL_OK)
        an_error_prefix(AN_ERROR(&x->call), "models come from POST /models, not from the server's disk");
    return code;
}

an_code an_kserve_unload(an_exchange *x) {
    const json_t *parameters;
    AN_TRY(an_fields_expect(x, x->json, "", "parameters"));
    AN_TRY(an_kserve_parameters(x, x->json, "unload_dependents", &parameters)); /* no model has any */
    AN_TRY(an_in_field(&x->call, an_fields_flag(x, parameters, "unload_dependents", &(bool){0}), "parameters"));
    AN_TRY(an_catalog_remove(&x->call, AN_CATALOG_MODELS, x->name));
    return an_http_write_text(x, "{}");
}
