#include "service/service.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/assert.h"
#include "base/clock.h"
#include "base/machine.h"
#include "service/core/service_internal.h"
#include "service/fleet/front/front.h"
#include "service/local.h"
#include "service/tensors/store.h"

an_service_settings an_service_defaults(void) {
    return (an_service_settings){.backend = "auto",
                                 .max_pending = 64,
                                 .max_kernels = 256,
                                 .kernel_memory = an_machine_memory() / 4,
                                 .max_output = 512 << 20,
                                 .keep_submissions = 100,
                                 .submission_ttl = 300,
                                 .store_memory = 1 << 30,
                                 .store_ttl = 3600,
                                 .load = anneal_load_defaults(),
                                 .model_ttl = 300};
}

static void withhold_others(an_choices *known, const an_choices *offered) {
    for (an_choice *choice = known->items; choice < known->items + known->count; choice++) {
        bool listed = !choice->backend;
        for (size_t i = 0; i < offered->count; i++) listed |= strcmp(offered->items[i].name, choice->name) == 0;
        if (listed) continue;
        choice->backend = NULL;
        an_error_set(&choice->failure, ANNEAL_UNAVAILABLE, "the worker's --backend leaves it out");
    }
}

static an_code find_backends(an_service *service, an_error *error) {
    AN_TRY(an_registry_build(&service->registry, error));
    const an_service_settings *settings = &service->settings;
    an_choices usual = {0};
    service->registry.remotes[0] = settings->backend;
    service->registry.remotes[1] = settings->remotes;
    AN_TRY(an_choices_read(&usual, settings->backend, &service->registry, error));
    if (settings->remotes) AN_TRY(an_choices_read(&(an_choices){0}, settings->remotes, &service->registry, error));
    if (settings->offers_only_backend && strcmp(settings->backend, "auto") != 0) {
        withhold_others(&service->registry.known, &usual);
        (void)snprintf(service->registry.automatic, sizeof service->registry.automatic, "%s",
                       strstr(settings->backend, "auto") ? "cpu" : settings->backend);
    }
    const an_choices *known = &service->registry.known;
    for (size_t i = 0; i < known->count; i++)
        if (known->items[i].backend) service->lanes[i].backend = known->items[i].backend;
    return ANNEAL_OK;
}

an_code an_service_new(const an_service_settings *settings, an_service **out, an_error *error) {
    *out = NULL;
    an_service *service = malloc(sizeof *service);
    if (!service) return an_no_memory(error);
    *service = (an_service){.settings = *settings,
                            .ops = settings->redis ? &an_front_ops : &an_local_ops,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .call_ended = PTHREAD_COND_INITIALIZER,
                            .preferences.backend = "auto"};
    if (!settings->threads) service->settings.threads = an_machine_threads();
    if (!settings->load.memory_limit) service->settings.load.memory_limit = an_machine_memory() / 4 * 3;
    an_code code = find_backends(service, error);
    if (code == ANNEAL_OK) code = service->ops->open(service, error);
    if (code == ANNEAL_OK) code = an_tensor_store_open(service, error);
    if (code == ANNEAL_OK)
        *out = service;
    else
        an_service_free(service);
    return code;
}

void an_service_free(an_service *service) {
    if (!service) return;
    an_service_stop(service);
    pthread_mutex_lock(&service->lock);
    while (service->usage.calls) an_wait(&service->call_ended, &service->lock, 0.05);
    pthread_mutex_unlock(&service->lock);
    an_tensor_store_close(service);
    service->ops->close(service);
    AN_ASSERT(service->usage.pending == 0 && service->usage.executing == 0);
    an_table_free(&service->programs);
    pthread_cond_destroy(&service->call_ended);
    pthread_mutex_destroy(&service->lock);
    free(service);
}

const an_service_settings *an_service_settings_of(const an_service *service) { return &service->settings; }

void an_service_drain(an_service *service) {
    pthread_mutex_lock(&service->lock);
    service->usage.draining = true;
    pthread_mutex_unlock(&service->lock);
}

void an_service_stop(an_service *service) {
    an_service_drain(service);
    atomic_store(&service->stopping, true);
}

void an_service_tidy(an_service *service) {
    an_tensor_store_prune(service);
    service->ops->tidy(service);
}

an_usage an_service_usage(an_service *service) {
    pthread_mutex_lock(&service->lock);
    an_usage usage = service->usage;
    usage.kernels = an_table_count(&service->catalogs[AN_CATALOG_KERNELS]);
    usage.models = an_table_count(&service->catalogs[AN_CATALOG_MODELS]);
    pthread_mutex_unlock(&service->lock);
    return usage;
}

an_backend_status an_service_backend(const an_service *service, size_t index) {
    if (index >= service->registry.known.count) return (an_backend_status){0};
    const an_choice *choice = &service->registry.known.items[index];
    return (an_backend_status){choice->name, choice->backend ? NULL : choice->failure.message};
}

const char *an_service_automatic(const an_service *service) { return service->registry.automatic; }
