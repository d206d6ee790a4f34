#include "server/ollama/models.h"

#include <stdio.h>
#include <time.h>

#include "server/chat/parts.h"
#include "server/http/reply.h"
#include "server/ollama/request.h"
#include "service/models/models.h"

/* Clients compare this with the version of Ollama that brought a feature. It is the one that brought logprobs, the
 * latest of those that we have. */
#define PROTOCOL_VERSION "0.12.11"

static const double CENTURY = 100 * 365.25 * 86400;

static json_t *details_json(const an_service *service, const an_model_view *model) {
    static const char *const formats[] = {
        [ANNEAL_WEIGHTS_EXACT] = "exact", [ANNEAL_WEIGHTS_INT8] = "int8", [ANNEAL_WEIGHTS_INT4] = "int4"};
    bool billions = model->parameters >= 1000000000;
    return json_pack("{s:s, s:s, s:s, s:[s], s:o, s:s}", "parent_model", "", "format", "safetensors", "family",
                     model->architecture, "families", model->architecture, "parameter_size",
                     json_sprintf("%.1f%s", (double)model->parameters / (billions ? 1e9 : 1e6), billions ? "B" : "M"),
                     "quantization_level", formats[an_service_settings_of(service)->load.weights]);
}

static json_t *model_json(const an_service *service, const an_model_view *model, uint64_t size) {
    return json_pack("{s:s, s:s, s:I, s:s, s:o}", "name", model->name, "model", model->name, "size", (json_int_t)size,
                     "digest", model->digest, "details", details_json(service, model));
}

static void write_tag(const an_model_view *model, void *exchange) {
    an_exchange *x = exchange;
    an_http_write_comma(x);
    an_http_write_json(x, an_json_put(model_json(x->call.service, model, model->stored_bytes), "modified_at",
                                      an_chat_time_json((double)model->modified)));
}

static void write_running(const an_model_view *model, void *exchange) {
    an_exchange *x = exchange;
    if (!model->backend[0]) return;
    json_t *all = an_json_put(model_json(x->call.service, model, model->held_bytes), "expires_at",
                              an_chat_time_json((double)time(NULL) + fmin(model->expires_in, CENTURY)));
    all = an_json_put(all, "size_vram",
                      json_integer(strcmp(model->backend, "cpu") == 0 ? 0 : (json_int_t)model->held_bytes));
    an_http_write_comma(x);
    an_http_write_json(x, an_json_put(all, "context_length", json_integer(model->context)));
}

an_code an_ollama_tags(an_exchange *x) {
    an_http_write_text(x, "{\"models\":[");
    AN_TRY(an_models_each(&x->call, write_tag, x));
    return an_http_write_text(x, "]}");
}

an_code an_ollama_ps(an_exchange *x) {
    an_http_write_text(x, "{\"models\":[");
    AN_TRY(an_models_each_loaded(&x->call, write_running, x));
    return an_http_write_text(x, "]}");
}

an_code an_ollama_show(an_exchange *x) {
    const char *name;
    an_model_view model;
    AN_TRY(an_ollama_read_model(x, &name));
    AN_TRY(an_models_describe(&x->call, name, &model));
    char context_key[96];
    (void)snprintf(context_key, sizeof context_key, "%s.context_length", model.architecture);
    return an_http_write_json(x, json_pack("{s:o, s:o, s:{s:s, s:I, s:i}, s:[s, s*, s*]}", "modified_at",
                                           an_chat_time_json((double)model.modified), "details",
                                           details_json(x->call.service, &model), "model_info", "general.architecture",
                                           model.architecture, "general.parameter_count", (json_int_t)model.parameters,
                                           context_key, model.context, "capabilities", "completion",
                                           model.can_call_tools ? "tools" : NULL, model.can_think ? "thinking" : NULL));
}

an_code an_ollama_version(an_exchange *x) {
    return an_http_write_json(x, json_pack("{s:s, s:s}", "version", PROTOCOL_VERSION, "anneal", anneal_version()));
}
