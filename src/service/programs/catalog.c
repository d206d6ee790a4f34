#include "service/programs/catalog.h"

#include <stdio.h>

#include "service/core/random_name.h"
#include "service/core/service_internal.h"
#include "service/ops.h"
#include "service/programs/lease.h"
#include "service/programs/lease_internal.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static an_code unknown(an_call *call, an_catalog catalog, const char *name) {
    return an_refuse(call, AN_UNKNOWN_NAME, "there is no %s \"%.130s\"", catalog == AN_MODELS ? "model" : "kernel",
                     name);
}

/* The lease that has this name in this process's own catalog, whose share of the limits a new one may use; or NULL. A
 * front has none, since its Redis judges the limits when a lease is entered. */
static an_kernel *lease_to_replace(an_service *service, an_catalog catalog, const char *name) {
    pthread_mutex_lock(&service->lock);
    an_kernel *lease = an_lease_hold(an_table_get(&service->catalogs[catalog], name));
    pthread_mutex_unlock(&service->lock);
    return lease;
}

static an_code enter(an_call *call, an_catalog catalog, const char *name, const an_program_source *source,
                     bool *replaced, an_kernel **out) {
    an_kernel *old = lease_to_replace(call->service, catalog, name);
    an_code code = an_lease_new(call, source, old, out);
    an_kernel_release(old);
    AN_TRY(code);
    an_kernel *lease = *out;
    (void)snprintf(lease->name, sizeof lease->name, "%s", name);
    lease->catalog = catalog;
    return call->service->ops->catalog_enter(call, lease, replaced);
}

an_code an_create_kernel(an_call *call, const an_program_source *source, an_kernel **out) {
    *out = NULL;
    an_random_name id;
    AN_TRY(an_new_name(&id, AN_ERROR(call)));
    return enter(call, AN_KERNELS, id.text, source, &(bool){0}, out);
}

/* A name must be able to stand in a path as it is. */
an_code an_register_model(an_call *call, const char *name, const an_program_source *source, bool *replaced,
                          an_kernel **out) {
    *out = NULL;
    if (!strspn(name, ALPHANUMERIC) || name[strspn(name, ALPHANUMERIC "._-")] || strlen(name) > AN_LONGEST_NAME)
        return an_malformed(call, "name",
                            "expected a letter or digit, then more of those or . _ -, and at most %d in all",
                            AN_LONGEST_NAME);
    return enter(call, AN_MODELS, name, source, replaced, out);
}

an_code an_find_kernel(an_call *call, an_catalog catalog, const char *name, an_kernel **out) {
    *out = NULL;
    AN_TRY(call->service->ops->catalog_find(call, catalog, name, out));
    return *out ? ANNEAL_OK : unknown(call, catalog, name);
}

an_code an_remove_kernel(an_call *call, an_catalog catalog, const char *name) {
    bool found;
    AN_TRY(call->service->ops->catalog_remove(call, catalog, name, &found));
    return found ? ANNEAL_OK : unknown(call, catalog, name);
}

an_code an_each_kernel(an_call *call, an_catalog catalog, an_lease_visit_fn *visit, void *user) {
    return call->service->ops->catalog_each(call, catalog, visit, user);
}
