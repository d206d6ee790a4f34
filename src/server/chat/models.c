#include "server/chat/models.h"

#include "server/chat/parts.h"
#include "server/http/fields.h"
#include "server/http/reply.h"

json_t *an_chat_model_json(const an_model_view *m) {
    static const char *const sources[] = {
        [AN_MODEL_NAMED] = "named", [AN_MODEL_IN_DIRECTORY] = "directory", [AN_MODEL_IN_HUB_CACHE] = "cache"};
    json_t *all =
        json_pack("{s:s, s:s, s:I, s:s, s:s, s:s, s:o, s:s, s:s, s:b, s:s, s:I, s:s, s:s?, s:I, s:I}", "id", m->name,
                  "object", "model", "created", (json_int_t)m->modified, "owned_by", "anneal", "type", "model",
                  "display_name", m->name, "created_at", an_chat_time_json((double)m->modified), "lifecycle", "active",
                  "source", sources[m->source], "default", m->is_default, "architecture", m->architecture, "parameters",
                  (json_int_t)m->parameters, "state", m->state, "backend", m->backend[0] ? m->backend : NULL,
                  "memory_bytes", (json_int_t)m->held_bytes, "requests", (json_int_t)m->users);
    if (!m->context) return all;
    all = an_json_put(all, "context_length", json_integer(m->context));
    all = an_json_put(all, "can_think", json_boolean(m->can_think));
    return an_json_put(all, "can_call_tools", json_boolean(m->can_call_tools));
}

static void write_model(const an_model_view *model, void *x) {
    an_http_write_comma(x);
    an_http_write_json(x, an_chat_model_json(model));
}

an_code an_chat_list_models(an_exchange *x) {
    an_http_write_text(x, "{\"object\":\"list\",\"has_more\":false,\"data\":[");
    AN_TRY(an_models_each(&x->call, write_model, x));
    return an_http_write_text(x, "]}");
}

an_code an_chat_get_model(an_exchange *x) {
    an_model_view model;
    AN_TRY(an_models_describe(&x->call, x->name, &model));
    return an_http_write_json(x, an_chat_model_json(&model));
}

static an_code act(an_exchange *x, an_code (*action)(an_call *, const char *, an_model_view *)) {
    const char *name = NULL;
    an_model_view model;
    AN_TRY(an_fields_expect(x, x->json, "model", ""));
    AN_TRY(an_fields_text(x, x->json, "model", &name));
    AN_TRY(action(&x->call, name, &model));
    return an_http_write_json(x, an_chat_model_json(&model));
}

static an_code load(an_call *call, const char *name, an_model_view *out) {
    return an_models_load(call, name, NAN, out);
}

an_code an_chat_load_model(an_exchange *x) { return act(x, load); }
an_code an_chat_unload_model(an_exchange *x) { return act(x, an_models_unload); }
an_code an_chat_switch_model(an_exchange *x) { return act(x, an_models_switch); }
