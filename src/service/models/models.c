/* models.c: what a caller can ask of one model. */
#include "service/fleet/front.h"

an_code an_describe_model(an_call *call, const char *name, an_model_view *out) {
    if (call->service->fleet) return an_fleet_ask_about(call, "describe", name, NAN, out);
    an_place_of_model place;
    AN_TRY(an_locate(call, name, &place));
    an_look_up_resident(call->service, &place);
    *out = place.view;
    if (out->context) return ANNEAL_OK;
    AN_TRY(an_inspect(call, &place));
    *out = place.view;
    an_resident *resident;
    anneal_info *info = NULL;
    an_code code = an_acquire_text(call, &place, &resident);
    if (code == ANNEAL_OK) code = anneal_describe(resident->model, &info, AN_ERROR(call));
    if (info) {
        out->context = info->context;
        out->can_think = info->can_think;
        out->can_call_tools = info->can_call_tools;
    }
    anneal_info_free(info);
    an_let_go(call->service, resident, NAN);
    return code;
}

an_code an_load_model(an_call *call, const char *name, double keep_s, an_model_view *out) {
    if (call->service->fleet) return an_fleet_ask_about(call, "load", name, keep_s, out);
    an_place_of_model place;
    an_resident *resident;
    AN_TRY(an_locate(call, name, &place));
    AN_TRY(an_take_slots(call, 1));
    an_code code = an_acquire(call, &place, &resident);
    an_let_go(call->service, resident, keep_s);
    an_return_slots(call->service, 1, 0);
    an_look_up_resident(call->service, &place);
    *out = place.view;
    return code;
}

an_code an_unload_model(an_call *call, const char *name, an_model_view *out) {
    if (call->service->fleet) return an_not_on_a_front(call, "unload a model");
    an_place_of_model place;
    AN_TRY(an_locate(call, name, &place));
    an_retire(call->service, place.folder);
    an_look_up_resident(call->service, &place);
    *out = place.view;
    return ANNEAL_OK;
}

an_code an_switch_model(an_call *call, const char *name, an_model_view *out) {
    an_service *service = call->service;
    if (service->fleet) return an_not_on_a_front(call, "change the default model");
    AN_TRY(an_load_model(call, name, NAN, out));
    pthread_mutex_lock(&service->chat.preferring);
    an_preferences wanted = an_preferences_of(service);
    memcpy(wanted.model, out->name, sizeof wanted.model);
    an_prefer(service, &wanted);
    pthread_mutex_unlock(&service->chat.preferring);
    out->is_default = true;
    return ANNEAL_OK;
}
