/* service.h: a machine, or a fleet of them, shared between callers.
 *
 * The service owns every rule, and knows no HTTP. Any thread may call it. */
#pragma once

#include "service/core/service_types.h"

an_service_settings an_service_defaults(void);

/* Looks for the backends, once. The settings' strings must outlive the service. */
an_code an_service_new(const an_service_settings *settings, an_service **out, an_error *error);
/* Stops it, waits for its calls to end, and frees everything. Accepts NULL. */
void an_service_free(an_service *service);
/* With the defaults worked out. */
const an_service_settings *an_service_settings_of(const an_service *service);

/* Refuses new work from now on. */
void an_service_drain(an_service *service);
/* Also ends the work under way. */
void an_service_stop(an_service *service);
/* Frees what has expired. Call it now and then, so that an idle service gives its memory back. */
void an_service_tidy(an_service *service);

/* This process's own. an_status_read adds those of a fleet. */
an_usage an_service_usage(an_service *service);

typedef struct {
    const char *name;   /* NULL past the last */
    const char *reason; /* for its absence, or NULL */
} an_backend_status;

an_backend_status an_service_backend(const an_service *service, size_t index);
/* The list that "auto" stands for. */
const char *an_service_automatic(const an_service *service);
