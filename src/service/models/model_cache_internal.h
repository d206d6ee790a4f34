/* model_cache_internal.h: the fields of the model cache. All but the budget are under the service's lock. */
#pragma once

#include "engine/budget.h"
#include "service/core/service_internal.h"
#include "service/models/model_location.h"

typedef struct an_cached_model {
    struct an_cached_model *next;
    an_model_location location;
    anneal_model *model; /* NULL until it has loaded */
    size_t users;        /* the requests that have acquired it, with the one that is loading it */
    bool retired;        /* nobody new may use it, and its last user frees it */
    bool text_only;      /* it has the tokenizer and the template alone, and is not listed */
    double idle_since, keep_s;
    an_budget_tenant tenant;
    uint64_t awaited_bytes; /* the most bytes of pages that a request has needed since it was last idle */
} an_cached_model;

typedef struct an_model_cache {
    an_budget budget;
    an_cached_model *models; /* newest first */
    pthread_cond_t changed;
} an_model_cache;
