/* service_internal.h: the fields of a service.
 *
 * Nothing outside src/service includes this, so nothing there can reach a backend. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "backend/choices.h"
#include "service/core/service_types.h"
#include "service/core/table.h"
#include "service/models/model_types.h"
#include "service/programs/program_types.h"

/* The queues of one backend. Each is the first of a list of tickets, which admission.h describes. */
typedef struct {
    const an_backend *backend;
    struct an_ticket *evaluating, *compiling, *compiling_long;
} an_lanes;

struct an_service {
    an_service_settings settings;
    an_registry registry;
    atomic_bool stopping;
    const struct an_service_ops *ops;
    struct an_tensor_store *tensor_store;
    an_error preferences_note; /* why a saved setting is not in force; fixed once the service has started */

    /* Only the local operations use these. */
    struct an_submissions *submissions;
    struct an_model_cache *model_cache;
    struct an_inspections *inspections;
    struct an_deadline_monitor *deadline_monitor;
    struct an_settings_file *settings_file;
    /* Only a front's operations use this. */
    struct an_redis *fleet;

    /* The lock guards all that follows, and the tables of the parts above. It is never held while a backend works. */
    pthread_mutex_t lock;
    pthread_cond_t call_ended; /* signalled only when a submission ends, so wait on it with a timeout */
    an_usage usage;
    an_preferences preferences;
    an_lanes lanes[AN_MAX_BACKENDS];
    an_table programs; /* an_shared_program, by its key */
    an_table catalogs[AN_CATALOG_COUNT];
};
