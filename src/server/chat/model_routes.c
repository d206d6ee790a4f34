/* model_routes.c: listing, loading and choosing language models, and the settings that last. */
#include <time.h>

#include "server/chat/chat.h"

json_t *an_time_json(double seconds_since_1970) {
    struct tm parts;
    char text[32] = "";
    if (gmtime_r(&(time_t){(time_t)seconds_since_1970}, &parts))
        (void)strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    return json_string(text);
}

/* OpenAI's fields, Anthropic's, and ours. */
json_t *an_model_json(const an_model_view *m) {
    static const char *const sources[] = {
        [AN_NAMED] = "named", [AN_IN_DIRECTORY] = "directory", [AN_IN_CACHE] = "cache"};
    json_t *all =
        json_pack("{s:s, s:s, s:I, s:s, s:s, s:s, s:o, s:s, s:s, s:b, s:s, s:I, s:s, s:s?, s:I, s:I}", "id", m->name,
                  "object", "model", "created", (json_int_t)m->modified, "owned_by", "anneal", "type", "model",
                  "display_name", m->name, "created_at", an_time_json((double)m->modified), "lifecycle", "active",
                  "source", sources[m->source], "default", m->is_default, "architecture", m->architecture, "parameters",
                  (json_int_t)m->parameters, "state", m->state, "backend", m->backend[0] ? m->backend : NULL,
                  "memory_bytes", (json_int_t)m->held_bytes, "requests", (json_int_t)m->users);
    if (!m->context) return all;
    all = an_json_put(all, "context_length", json_integer(m->context));
    return an_json_put(an_json_put(all, "can_think", json_boolean(m->can_think)), "can_call_tools",
                       json_boolean(m->can_call_tools));
}

static void write_model(const an_model_view *model, void *x) {
    an_write_comma(x);
    an_write(x, an_model_json(model));
}

an_code an_list_language_models(an_exchange *x) {
    an_write_plain(x, "{\"object\":\"list\",\"has_more\":false,\"data\":[");
    AN_TRY(an_each_model(&x->call, write_model, x));
    return an_write_plain(x, "]}");
}

an_code an_get_language_model(an_exchange *x) {
    an_model_view model;
    AN_TRY(an_describe_model(&x->call, x->name, &model));
    return an_write(x, an_model_json(&model));
}

static an_code act(an_exchange *x, an_code (*action)(an_call *, const char *, an_model_view *)) {
    const char *name = NULL;
    an_model_view model;
    AN_TRY(an_expect_fields(x, x->json, "model", ""));
    AN_TRY(an_get_text(x, x->json, "model", &name));
    AN_TRY(action(&x->call, name, &model));
    return an_write(x, an_model_json(&model));
}

static an_code load(an_call *call, const char *name, an_model_view *out) { return an_load_model(call, name, NAN, out); }

an_code an_post_load(an_exchange *x) { return act(x, load); }
an_code an_post_unload(an_exchange *x) { return act(x, an_unload_model); }
an_code an_post_switch(an_exchange *x) { return act(x, an_switch_model); }

/* ---- Settings ---- */

an_code an_get_settings(an_exchange *x) {
    an_preferences p = an_preferences_of(x->call.service);
    return an_write(x, json_pack("{s:s?, s:s, s:s?, s:{s:s, s:s}}", "model", p.model[0] ? p.model : NULL, "backend",
                                 p.backend, "fallback", p.fallback[0] ? p.fallback : NULL, "ane_notice", "en",
                                 anneal_ane_notice("en"), "zh", anneal_ane_notice("zh")));
}

/* Here null differs from absent: it puts the setting back to `usual`. */
static an_code read_setting(an_exchange *x, const char *name, const char *usual, const char **out) {
    if (json_object_get(x->json, name)) *out = usual;
    return an_get_text(x, x->json, name, out);
}

an_code an_put_settings(an_exchange *x) {
    an_preference_change change = {0};
    AN_TRY(an_expect_fields(x, x->json, "", "model backend fallback"));
    AN_TRY(read_setting(x, "model", "", &change.model));
    AN_TRY(read_setting(x, "backend", "auto", &change.backend));
    AN_TRY(read_setting(x, "fallback", "", &change.fallback));
    AN_TRY(an_save_preferences(&x->call, change));
    return an_get_settings(x);
}
