#include "server/chat/settings.h"

#include "server/http/fields.h"
#include "server/http/reply.h"
#include "service/models/models.h"

an_code an_chat_get_settings(an_exchange *x) {
    an_preferences p = an_preferences_of(x->call.service);
    return an_http_write_json(x, json_pack("{s:s?, s:s, s:s?, s:{s:s, s:s}}", "model", p.model[0] ? p.model : NULL,
                                           "backend", p.backend, "fallback", p.fallback[0] ? p.fallback : NULL,
                                           "ane_notice", "en", anneal_ane_notice("en"), "zh", anneal_ane_notice("zh")));
}

/* Here null differs from absent: it puts the setting back to `usual`. */
static an_code read_setting(an_exchange *x, const char *name, const char *usual, const char **out) {
    if (json_object_get(x->json, name)) *out = usual;
    return an_fields_text(x, x->json, name, out);
}

an_code an_chat_put_settings(an_exchange *x) {
    an_preference_change change = {0};
    AN_TRY(an_fields_expect(x, x->json, "", "model backend fallback"));
    AN_TRY(read_setting(x, "model", "", &change.model));
    AN_TRY(read_setting(x, "backend", "auto", &change.backend));
    AN_TRY(read_setting(x, "fallback", "", &change.fallback));
    AN_TRY(an_models_save_preferences(&x->call, change));
    return an_chat_get_settings(x);
}
