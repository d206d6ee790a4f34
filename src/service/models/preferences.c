#include "service/models/preferences.h"

#include <stdio.h>

#include "service/core/service_internal.h"

an_preferences an_preferences_of(an_service *service) {
    pthread_mutex_lock(&service->lock);
    an_preferences now = service->preferences;
    pthread_mutex_unlock(&service->lock);
    return now;
}

const char *an_preferences_note(const an_service *service) { return service->preferences_note.message; }

an_backend_list an_preferences_backends(const an_preferences *p) {
    an_backend_list list;
    (void)snprintf(list.text, sizeof list.text, "%s%s%s", p->backend, p->fallback[0] ? "," : "", p->fallback);
    return list;
}
