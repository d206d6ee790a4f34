/* worker.h: a service's backends, offered over TCP to the remote backend of other machines. */
#pragma once

#include "service/core/service.h"

typedef struct an_worker an_worker;

typedef struct {
    const char *listen; /* HOST:PORT */
    uint64_t max_frame;
    int32_t max_connections;
} an_worker_settings;

/* Gives ANNEAL_INVALID for a fault in the settings. Free `*out` even after a failure. */
an_code an_worker_start(an_service *service, const an_worker_settings *settings, an_worker **out, an_error *error);
/* HOST:PORT, with the port that was bound. */
const char *an_worker_address(const an_worker *worker);
/* Stops the service, and closes every connection. Accepts NULL. */
void an_worker_free(an_worker *worker);
