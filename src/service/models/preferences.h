/* preferences.h: the default model and the backends for chat, as they are in force now. */
#pragma once

#include "service/models/model_types.h"

an_preferences an_preferences_of(an_service *service);
/* Why a saved setting is not in force, or "". */
const char *an_preferences_note(const an_service *service);

typedef struct {
    char text[sizeof(an_preferences){0}.backend + sizeof(an_preferences){0}.fallback];
} an_backend_list;

/* The backend and then the fallback, as one list for a load. */
an_backend_list an_preferences_backends(const an_preferences *preferences);
