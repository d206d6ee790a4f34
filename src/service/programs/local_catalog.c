#include "service/programs/local_catalog.h"

#include <stdlib.h>

#include "service/core/service_internal.h"
#include "service/programs/lease.h"
#include "service/programs/lease_internal.h"

void an_local_catalogs_close(an_service *service) {
    for (an_table *table = service->catalogs; table < service->catalogs + AN_CATALOG_COUNT; table++) {
        for (void *at = an_table_first(table); at; at = an_table_next(table, at)) an_lease_release(an_table_value(at));
        an_table_free(table);
    }
}

an_code an_local_catalog_enter(an_call *call, an_lease *lease, bool *replaced) {
    an_service *service = call->service;
    an_table *table = &service->catalogs[lease->catalog];
    pthread_mutex_lock(&service->lock);
    an_lease *old = an_table_get(table, lease->name);
    bool entered = an_table_put(table, lease->name, lease);
    if (entered) an_lease_hold(lease);
    pthread_mutex_unlock(&service->lock);
    if (!entered) return an_no_memory(AN_ERROR(call));
    *replaced = old != NULL;
    an_lease_release(old);
    return ANNEAL_OK;
}

an_code an_local_catalog_find(an_call *call, an_catalog catalog, const char *name, an_lease **out) {
    pthread_mutex_lock(&call->service->lock);
    *out = an_lease_hold(an_table_get(&call->service->catalogs[catalog], name));
    pthread_mutex_unlock(&call->service->lock);
    return ANNEAL_OK;
}

an_code an_local_catalog_remove(an_call *call, an_catalog catalog, const char *name, bool *found) {
    pthread_mutex_lock(&call->service->lock);
    an_lease *lease = an_table_take(&call->service->catalogs[catalog], name);
    pthread_mutex_unlock(&call->service->lock);
    *found = lease != NULL;
    an_lease_release(lease);
    return ANNEAL_OK;
}

/* Holds every lease of the table, so that they can be visited with no lock. NULL if memory ran out. */
static an_lease **hold_all(const an_table *table, size_t *count) {
    an_lease **leases = calloc(an_table_count(table) + 1, sizeof(an_lease *));
    *count = 0;
    if (!leases) return NULL;
    for (void *at = an_table_first(table); at; at = an_table_next(table, at))
        leases[(*count)++] = an_lease_hold(an_table_value(at));
    return leases;
}

an_code an_local_catalog_each(an_call *call, an_catalog catalog, an_lease_visit_fn *visit, void *user) {
    size_t count;
    pthread_mutex_lock(&call->service->lock);
    an_lease **leases = hold_all(&call->service->catalogs[catalog], &count);
    pthread_mutex_unlock(&call->service->lock);
    if (!leases) return an_no_memory(AN_ERROR(call));
    for (size_t i = 0; i < count; i++) {
        visit(leases[i], user);
        an_lease_release(leases[i]);
    }
    free(leases);
    return ANNEAL_OK;
}
