#include "service/local.h"

#include "service/core/service_internal.h"
#include "service/models/deadline_monitor.h"
#include "service/models/local_generation.h"
#include "service/models/local_models.h"
#include "service/models/model_cache.h"
#include "service/models/model_inspect.h"
#include "service/models/settings_file.h"
#include "service/programs/local_catalog.h"
#include "service/programs/local_evaluate.h"
#include "service/programs/local_lease.h"
#include "service/programs/local_submissions.h"

static an_code open_parts(an_service *service, an_error *error) {
    an_choices usual = {0};
    AN_TRY(an_choices_read(&usual, service->settings.backend, &service->registry, error));
    AN_TRY(an_choices_check(&usual, error));
    AN_TRY(an_local_submissions_open(service, error));
    AN_TRY(an_model_cache_open(service, error));
    AN_TRY(an_model_inspections_open(service, error));
    AN_TRY(an_deadline_monitor_new(&service->deadline_monitor, error));
    return an_settings_file_open(service, error);
}

static void close_parts(an_service *service) {
    an_local_submissions_close(service);
    an_local_catalogs_close(service);
    an_deadline_monitor_free(service->deadline_monitor);
    an_model_cache_close(service);
    an_model_inspections_close(service);
    an_settings_file_close(service);
}

static void tidy(an_service *service) {
    an_local_submissions_prune(service);
    an_model_cache_prune(service);
}

/* It depends on no other process. */
static an_code check_ready(an_call *call) {
    (void)call;
    return ANNEAL_OK;
}

/* The process's own figures are all that there are. */
static an_code status(an_call *call, an_usage *usage, json_t **workers) {
    (void)call;
    (void)usage;
    if (workers) *workers = NULL;
    return ANNEAL_OK;
}

const an_service_ops an_local_ops = {
    .open = open_parts,
    .close = close_parts,
    .tidy = tidy,
    .check_ready = check_ready,
    .status = status,
    .lease_new = an_local_lease_new,
    .lease_new_unshared = an_local_lease_new_unshared,
    .lease_free = an_local_lease_free,
    .catalog_enter = an_local_catalog_enter,
    .catalog_find = an_local_catalog_find,
    .catalog_remove = an_local_catalog_remove,
    .catalog_each = an_local_catalog_each,
    .evaluate = an_local_evaluate,
    .reset_state = an_local_reset_state,
    .submission_start = an_local_submission_start,
    .submission_find = an_local_submission_find,
    .submission_cancel = an_local_submission_cancel,
    .models_each = an_local_models_each,
    .models_each_loaded = an_local_models_each_loaded,
    .models_describe = an_local_models_describe,
    .models_load = an_local_models_load,
    .models_unload = an_local_models_unload,
    .models_switch = an_local_models_switch,
    .models_save_preferences = an_local_models_save_preferences,
    .generation_start = an_local_generation_start,
    .generation_next = an_local_generation_next,
    .generation_free = an_local_generation_free,
    .generation_count_tokens = an_local_generation_count_tokens,
};
