#include "service/models/model_load.h"

#include <inttypes.h>

#include "api/model.h"
#include "base/assert.h"
#include "service/models/model_eviction.h"
#include "service/models/model_inspect.h"
#include "service/models/preferences.h"

static bool is_still_wanted(double fraction, void *call) {
    (void)fraction;
    return an_call_check(call) == ANNEAL_OK;
}

static an_code check_limit(an_call *call, const an_model_location *location, const an_load_estimate *estimate) {
    uint64_t bytes = estimate->text_bytes + estimate->model_bytes, limit = call->service->settings.load.memory_limit;
    if (bytes <= limit) return ANNEAL_OK;
    return an_refuse(call, AN_TOO_LARGE, "%.200s needs %" PRIu64 " bytes, and the memory limit is %" PRIu64,
                     location->view.name, bytes, limit);
}

static an_code load_folder(an_call *call, const an_model_location *location, const anneal_load_options *options,
                           an_budget_tenant *tenant, anneal_model **out) {
    anneal_model *model = anneal_model_new();
    if (!model) return an_no_memory(AN_ERROR(call));
    model->tenant = tenant;
    an_error error;
    an_code code = anneal_load(model, location->folder, options, &error);
    if (code == ANNEAL_OK) {
        *out = model;
        return ANNEAL_OK;
    }
    anneal_model_free(model);
    /* is_still_wanted has put the reason for a cancelled load in the call. */
    return code == ANNEAL_CANCELLED ? code : an_model_load_failed(call, location, &error);
}

/* Without the lock. */
static an_code measure_and_load(an_call *call, an_cached_model *m, an_model_location *location, anneal_model **out) {
    an_service *service = call->service;
    an_preferences preferences = an_preferences_of(service);
    an_backend_list backends = an_preferences_backends(&preferences);
    anneal_load_options options = service->settings.load;
    options.backend = backends.text;
    options.text_only = m->text_only;
    an_load_estimate estimate;
    AN_TRY(an_model_measure(call, location, &options, &estimate));
    AN_TRY(check_limit(call, location, &estimate));

    pthread_mutex_lock(&service->lock);
    m->location = *location;
    an_code code = an_eviction_make_room(call, m, estimate.text_bytes, estimate.model_bytes);
    pthread_mutex_unlock(&service->lock);
    AN_TRY(code);

    options.progress = is_still_wanted;
    options.progress_user = call;
    AN_TRY(load_folder(call, location, &options, &m->tenant, out));
    if (!m->text_only)
        an_telemetry_record_event(service->settings.telemetry, "model_loaded",
                                  json_pack("{s:s}", "model", location->view.name));
    return ANNEAL_OK;
}

an_code an_model_load_cached(an_call *call, an_cached_model *m) {
    AN_ASSERT(!m->model && m->users == 1);
    an_service *service = call->service;
    an_model_location location = m->location;
    anneal_model *model = NULL;
    pthread_mutex_unlock(&service->lock);
    an_code code = measure_and_load(call, m, &location, &model);
    pthread_mutex_lock(&service->lock);
    AN_TRY(code);
    m->model = model;
    if (!m->text_only) service->usage.loads++;
    pthread_cond_broadcast(&service->model_cache->changed);
    return ANNEAL_OK;
}
