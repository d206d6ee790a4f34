#include "service/models/models.h"

#include "service/core/service_internal.h"
#include "service/ops.h"

an_code an_models_each(an_call *call, an_model_visit_fn *visit, void *user) {
    return call->service->ops->models_each(call, visit, user);
}

an_code an_models_each_loaded(an_call *call, an_model_visit_fn *visit, void *user) {
    return call->service->ops->models_each_loaded(call, visit, user);
}

an_code an_models_describe(an_call *call, const char *name, an_model_view *out) {
    return call->service->ops->models_describe(call, name, out);
}

an_code an_models_load(an_call *call, const char *name, double keep_s, an_model_view *out) {
    return call->service->ops->models_load(call, name, keep_s, out);
}

an_code an_models_unload(an_call *call, const char *name, an_model_view *out) {
    return call->service->ops->models_unload(call, name, out);
}

an_code an_models_switch(an_call *call, const char *name, an_model_view *out) {
    return call->service->ops->models_switch(call, name, out);
}

an_code an_models_save_preferences(an_call *call, an_preference_change change) {
    return call->service->ops->models_save_preferences(call, change);
}
