/* worker.h: a service's backends, offered over TCP to the remote backend of other machines. */
#pragma once

#include "service/service.h"

typedef struct an_remote_worker an_remote_worker;

typedef struct {
    const char *listen; /* HOST:PORT */
    uint64_t max_frame;
    int32_t max_connections;
} an_remote_worker_settings;

/* Gives ANNEAL_INVALID for a fault in the settings. Free `*out` even after a failure. */
an_code an_remote_worker_start(an_service *service, const an_remote_worker_settings *settings, an_remote_worker **out,
                               an_error *error);
/* HOST:PORT, with the port that was bound. */
const char *an_remote_worker_address(const an_remote_worker *worker);
/* Stops the service, and closes every connection. Accepts NULL. */
void an_remote_worker_free(an_remote_worker *worker);
