/* catalog.c: the kernels that callers can find again: by an id that the service made, or by a model's name. */
#include <stdio.h>
#include <stdlib.h>

#include "service/fleet/front.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static an_code unknown(an_call *call, an_catalog catalog, const char *name) {
    return an_refuse(call, AN_UNKNOWN_NAME, "there is no %s \"%.130s\"", catalog == AN_MODELS ? "model" : "kernel",
                     name);
}

static an_kernel *look_up(an_service *service, an_catalog catalog, const char *name) {
    pthread_mutex_lock(&service->lock);
    an_kernel *kernel = an_hold(an_table_get(&service->catalogs[catalog], name));
    pthread_mutex_unlock(&service->lock);
    return kernel;
}

static an_code enter(an_call *call, an_catalog catalog, const char *name, const an_source *source, bool *replaced,
                     an_kernel **out) {
    an_service *service = call->service;
    an_kernel *kernel, *old = look_up(service, catalog, name);
    an_code code = an_lease(call, source, old, &kernel);
    an_kernel_release(old);
    if (code != ANNEAL_OK) return code;
    (void)snprintf(kernel->name, sizeof kernel->name, "%s", name);
    kernel->catalog = catalog;
    if (service->fleet) return an_fleet_enter(call, catalog, *out = kernel, replaced);
    pthread_mutex_lock(&service->lock);
    old = an_table_get(&service->catalogs[catalog], name); /* it may have changed meanwhile */
    bool entered = an_table_put(&service->catalogs[catalog], name, kernel);
    if (entered) *out = an_hold(kernel);
    pthread_mutex_unlock(&service->lock);
    *replaced = old != NULL;
    an_kernel_release(entered ? old : kernel);
    return entered ? ANNEAL_OK : an_no_memory(AN_ERROR(call));
}

an_code an_create_kernel(an_call *call, const an_source *source, an_kernel **out) {
    *out = NULL;
    an_random_name id;
    AN_TRY(an_new_name(&id, AN_ERROR(call)));
    return enter(call, AN_KERNELS, id.text, source, &(bool){0}, out);
}

/* A name must be able to stand in a path as it is. */
an_code an_register_model(an_call *call, const char *name, const an_source *source, bool *replaced, an_kernel **out) {
    *out = NULL;
    if (!strspn(name, ALPHANUMERIC) || name[strspn(name, ALPHANUMERIC "._-")] || strlen(name) > AN_LONGEST_NAME)
        return an_malformed(call, "name",
                            "expected a letter or digit, then more of those or . _ -, and at most %d in all",
                            AN_LONGEST_NAME);
    return enter(call, AN_MODELS, name, source, replaced, out);
}

an_code an_find_kernel(an_call *call, an_catalog catalog, const char *name, an_kernel **out) {
    *out = look_up(call->service, catalog, name);
    if (call->service->fleet) AN_TRY(an_fleet_find(call, catalog, name, out));
    return *out ? ANNEAL_OK : unknown(call, catalog, name);
}

an_code an_remove_kernel(an_call *call, an_catalog catalog, const char *name) {
    pthread_mutex_lock(&call->service->lock);
    an_kernel *kernel = an_table_take(&call->service->catalogs[catalog], name);
    pthread_mutex_unlock(&call->service->lock);
    bool found = kernel != NULL;
    an_kernel_release(kernel);
    if (call->service->fleet) AN_TRY(an_fleet_remove(call, catalog, name, &found));
    return found ? ANNEAL_OK : unknown(call, catalog, name);
}

an_code an_each_kernel(an_call *call, an_catalog catalog, void (*visit)(an_kernel *kernel, void *user), void *user) {
    an_service *service = call->service;
    if (service->fleet) return an_fleet_each(call, catalog, visit, user);
    const an_table *table = &service->catalogs[catalog];
    size_t count = 0;
    pthread_mutex_lock(&service->lock);
    an_kernel **kernels = calloc(an_table_count(table) + 1, sizeof(an_kernel *));
    for (void *at = an_table_first(table); kernels && at; at = an_table_next(table, at))
        kernels[count++] = an_hold(an_table_value(at));
    pthread_mutex_unlock(&service->lock);
    if (!kernels) return an_no_memory(AN_ERROR(call));
    for (size_t i = 0; i < count; i++) {
        visit(kernels[i], user);
        an_kernel_release(kernels[i]);
    }
    free(kernels);
    return ANNEAL_OK;
}
