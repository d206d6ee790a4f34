#include "service/models/local_models.h"

#include "service/core/admission.h"
#include "service/models/model_cache.h"
#include "service/models/model_inspect.h"
#include "service/models/model_resolve.h"
#include "service/models/settings_file.h"

/* A model that fails validation is left out, which is no failure of the call. */
static an_code visit_if_valid(an_call *call, const char *name, an_model_visit_fn *visit, void *user) {
    an_call trial = {
        .service = call->service, .deadline = call->deadline, .has_left = call->has_left, .client = call->client};
    an_model_location location;
    an_code code = an_model_resolve(&trial, name, &location);
    if (code == ANNEAL_OK) code = an_model_inspect(&trial, &location);
    if (code == ANNEAL_NO_MEMORY) return an_no_memory(AN_ERROR(call));
    if (code == ANNEAL_OK) {
        an_model_cache_look_up(call->service, &location);
        visit(&location.view, user);
    }
    return an_call_check(call);
}

an_code an_local_models_each(an_call *call, an_model_visit_fn *visit, void *user) {
    json_t *names;
    an_code code = an_model_list_names(&call->service->settings, &names, AN_ERROR(call));
    for (void *at = json_object_iter(names); at && code == ANNEAL_OK; at = json_object_iter_next(names, at))
        code = visit_if_valid(call, json_object_iter_key(at), visit, user);
    json_decref(names);
    if (code == ANNEAL_OK) call->failure = (an_failure){0};
    return code;
}

an_code an_local_models_each_loaded(an_call *call, an_model_visit_fn *visit, void *user) {
    an_model_cache_each(call->service, visit, user);
    return ANNEAL_OK;
}

an_code an_local_models_describe(an_call *call, const char *name, an_model_view *out) {
    an_model_location location;
    AN_TRY(an_model_resolve(call, name, &location));
    an_model_cache_look_up(call->service, &location);
    bool is_loaded = location.view.context != 0;
    an_code code = is_loaded ? ANNEAL_OK : an_model_inspect_abilities(call, &location);
    *out = location.view;
    return code;
}

an_code an_local_models_load(an_call *call, const char *name, double keep_s, an_model_view *out) {
    an_model_location location;
    an_cached_model *cached;
    AN_TRY(an_model_resolve(call, name, &location));
    AN_TRY(an_admission_take_slots(call, 1));
    an_code code = an_model_cache_acquire(call, &location, &cached);
    an_model_cache_release(call->service, cached, keep_s);
    an_admission_return_slots(call->service, 1, 0);
    an_model_cache_look_up(call->service, &location);
    *out = location.view;
    return code;
}

an_code an_local_models_unload(an_call *call, const char *name, an_model_view *out) {
    an_model_location location;
    AN_TRY(an_model_resolve(call, name, &location));
    an_model_cache_retire(call->service, location.folder);
    an_model_cache_look_up(call->service, &location);
    *out = location.view;
    return ANNEAL_OK;
}

an_code an_local_models_switch(an_call *call, const char *name, an_model_view *out) {
    AN_TRY(an_local_models_load(call, name, NAN, out));
    an_settings_file_override_model(call->service, out);
    out->is_default = true;
    return ANNEAL_OK;
}

an_code an_local_models_save_preferences(an_call *call, an_preference_change change) {
    return an_settings_file_save(call, change);
}
