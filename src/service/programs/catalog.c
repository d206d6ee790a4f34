#include "service/programs/catalog.h"

#include <stdio.h>

#include "service/core/random_name.h"
#include "service/core/service_internal.h"
#include "service/ops.h"
#include "service/programs/lease.h"
#include "service/programs/lease_internal.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static an_code unknown(an_call *call, an_catalog catalog, const char *name) {
    return an_refuse(call, AN_UNKNOWN_NAME, "there is no %s \"%.130s\"",
                     catalog == AN_CATALOG_MODELS ? "model" : "kernel", name);
}

/* The lease that has this name in this process's own catalog, whose share of the limits a new one may use; or NULL. A
 * front has none, since its Redis judges the limits when a lease is entered. */
static an_lease *lease_to_replace(an_service *service, an_catalog catalog, const char *name) {
    pthread_mutex_lock(&service->lock);
    an_lease *lease = an_lease_hold(an_table_get(&service->catalogs[catalog], name));
    pthread_mutex_unlock(&service->lock);
    return lease;
}

static an_code enter(an_call *call, an_catalog catalog, const char *name, const an_program_source *source,
                     bool *replaced, an_lease **out) {
    an_lease *old = lease_to_replace(call->service, catalog, name);
    an_code code = an_lease_new(call, source, old, out);
    an_lease_release(old);
    AN_TRY(code);
    an_lease *lease = *out;
    (void)snprintf(lease->name, sizeof lease->name, "%s", name);
    lease->catalog = catalog;
    return call->service->ops->catalog_enter(call, lease, replaced);
}

an_code an_catalog_create(an_call *call, const an_program_source *source, an_lease **out) {
    *out = NULL;
    an_random_name id;
    AN_TRY(an_random_name_new(&id, AN_ERROR(call)));
    return enter(call, AN_CATALOG_KERNELS, id.text, source, &(bool){0}, out);
}

/* A name must be able to stand in a path as it is. */
an_code an_catalog_register(an_call *call, const char *name, const an_program_source *source, bool *replaced,
                            an_lease **out) {
    *out = NULL;
    if (!strspn(name, ALPHANUMERIC) || name[strspn(name, ALPHANUMERIC "._-")] || strlen(name) > AN_LONGEST_NAME)
        return an_malformed(call, "name",
                            "expected a letter or digit, then more of those or . _ -, and at most %d in all",
                            AN_LONGEST_NAME);
    return enter(call, AN_CATALOG_MODELS, name, source, replaced, out);
}

an_code an_catalog_find(an_call *call, an_catalog catalog, const char *name, an_lease **out) {
    *out = NULL;
    AN_TRY(call->service->ops->catalog_find(call, catalog, name, out));
    return *out ? ANNEAL_OK : unknown(call, catalog, name);
}

an_code an_catalog_remove(an_call *call, an_catalog catalog, const char *name) {
    bool found;
    AN_TRY(call->service->ops->catalog_remove(call, catalog, name, &found));
    return found ? ANNEAL_OK : unknown(call, catalog, name);
}

an_code an_catalog_each(an_call *call, an_catalog catalog, an_lease_visit_fn *visit, void *user) {
    return call->service->ops->catalog_each(call, catalog, visit, user);
}
