/* ops.h: all that a service does in one way on its own machine, and in another as a fleet's front.
 *
 * There are two tables, in local.c and fleet/front/front.c, and an_service_new chooses one. An entry is called
 * through the header named above it, which documents it and makes the checks that both tables need. No entry is NULL.
 * Whatever is built on those functions, such as batches, pipelines and comparisons, works with either table. */
#pragma once

#include "service/core/call.h"
#include "service/models/model_types.h"
#include "service/programs/program_types.h"

struct an_parsed_source;

typedef struct an_service_ops {
    /* service.h. `close` is called even after `open` has failed. */
    an_code (*open)(an_service *service, an_error *error);
    void (*close)(an_service *service);
    void (*tidy)(an_service *service);

    /* core/status.h */
    an_code (*check_ready)(an_call *call);
    an_code (*status)(an_call *call, an_usage *usage, json_t **workers);

    /* programs/lease.h. `parsed` has its backends chosen. */
    an_code (*lease_new)(an_call *call, struct an_parsed_source *parsed, const an_lease *replaced, an_lease **out);
    an_code (*lease_new_unshared)(an_call *call, struct an_parsed_source *parsed, const char *backend, an_lease **out);
    void (*lease_free)(an_lease *lease);

    /* programs/catalog.h. `catalog_enter` goes by the lease's own name and catalog. `catalog_find` gives NULL for a
     * name that is not there, which is no failure. */
    an_code (*catalog_enter)(an_call *call, an_lease *lease, bool *replaced);
    an_code (*catalog_find)(an_call *call, an_catalog catalog, const char *name, an_lease **out);
    an_code (*catalog_remove)(an_call *call, an_catalog catalog, const char *name, bool *found);
    an_code (*catalog_each)(an_call *call, an_catalog catalog, an_lease_visit_fn *visit, void *user);

    /* programs/evaluate.h */
    an_code (*evaluate)(an_call *call, an_lease *lease, const an_item *inputs, size_t count, an_items *outputs);
    an_code (*reset_state)(an_call *call, an_lease *lease);

    /* programs/submissions.h */
    an_code (*submission_start)(an_call *call, an_lease *lease, const an_items *inputs, an_submission_view *out);
    an_code (*submission_find)(an_call *call, const char *id, an_submission_view *out);
    an_code (*submission_cancel)(an_call *call, const char *id, an_submission_view *out);

    /* models/models.h */
    an_code (*models_each)(an_call *call, an_model_visit_fn *visit, void *user);
    an_code (*models_each_loaded)(an_call *call, an_model_visit_fn *visit, void *user);
    an_code (*models_describe)(an_call *call, const char *name, an_model_view *out);
    an_code (*models_load)(an_call *call, const char *name, double keep_s, an_model_view *out);
    an_code (*models_unload)(an_call *call, const char *name, an_model_view *out);
    an_code (*models_switch)(an_call *call, const char *name, an_model_view *out);
    an_code (*models_save_preferences)(an_call *call, an_preference_change change);

    /* models/generation.h */
    an_code (*generation_start)(an_call *call, const an_generation_order *order, an_generation **out);
    an_code (*generation_next)(an_generation *generation, an_generation_event *out);
    void (*generation_free)(an_generation *generation);
    an_code (*generation_count_tokens)(an_call *call, const an_generation_order *order, size_t *out);
} an_service_ops;
