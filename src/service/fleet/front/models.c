#include "service/fleet/front/models.h"

#include "service/fleet/front/chat_job.h"
#include "service/fleet/front/status.h"
#include "service/fleet/messages.h"

/* Adds the models that the workers list under `field`. Each replaces any earlier one of its name. */
static json_t *gather(json_t *by_name, const json_t *workers, const char *field) {
    for (size_t i = 0; i < json_array_size(workers); i++) {
        const json_t *models = json_object_get(json_array_get(workers, i), field);
        for (size_t k = 0; k < json_array_size(models); k++) {
            const char *name = json_string_value(json_object_get(json_array_get(models, k), "name"));
            if (name) by_name = an_json_put(by_name, name, json_incref(json_array_get(models, k)));
        }
    }
    return by_name;
}

static an_code each_model(an_call *call, bool only_loaded, an_model_visit_fn *visit, void *user) {
    json_t *workers;
    AN_TRY(an_front_status(call, &(an_usage){0}, &workers));
    json_t *models = json_object();
    if (!only_loaded) models = gather(models, workers, "models");
    models = gather(models, workers, "loaded");
    for (void *at = json_object_iter(models); at; at = json_object_iter_next(models, at)) {
        an_model_view view;
        if (!an_message_read_model(json_object_iter_value(at), &view)) continue;
        view.is_default = strcmp(view.name, an_chat_job_default_model(workers)) == 0;
        visit(&view, user);
    }
    an_code code = models ? ANNEAL_OK : an_no_memory(AN_ERROR(call));
    json_decref(models);
    json_decref(workers);
    return code;
}

static an_code ask_worker(an_call *call, const char *op, const an_generation_order *order, size_t slots,
                          an_model_view *out) {
    an_front_job job = {.call = call};
    an_code code = an_chat_job_start(&job, op, order, slots);
    if (code == ANNEAL_OK) code = an_front_job_next(&job);
    if (code == ANNEAL_OK && !an_message_read_model(job.message.head, out))
        code = an_refuse(call, AN_DEVICE_FAILED, "the worker's answer cannot be read");
    an_front_job_end(&job);
    return code;
}

an_code an_front_models_each(an_call *call, an_model_visit_fn *visit, void *user) {
    return each_model(call, false, visit, user);
}

an_code an_front_models_each_loaded(an_call *call, an_model_visit_fn *visit, void *user) {
    return each_model(call, true, visit, user);
}

an_code an_front_models_describe(an_call *call, const char *name, an_model_view *out) {
    return ask_worker(call, "describe", &(an_generation_order){.model = name, .keep_s = NAN}, 0, out);
}

an_code an_front_models_load(an_call *call, const char *name, double keep_s, an_model_view *out) {
    return ask_worker(call, "load", &(an_generation_order){.model = name, .keep_s = keep_s}, 1, out);
}

/* ---- What only a worker can decide ---- */

static an_code refuse(an_call *call, const char *what) {
    return an_refuse(call, AN_REFUSED, "a fleet's front cannot %s: that is each worker's own business", what);
}

an_code an_front_models_unload(an_call *call, const char *name, an_model_view *out) {
    (void)name;
    (void)out;
    return refuse(call, "unload a model");
}

an_code an_front_models_switch(an_call *call, const char *name, an_model_view *out) {
    (void)name;
    (void)out;
    return refuse(call, "change the default model");
}

an_code an_front_models_save_preferences(an_call *call, an_preference_change change) {
    (void)change;
    return refuse(call, "change the settings for chat");
}
