#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/machine.h"
#include "service/core/redis.h"
#include "service/core/state.h"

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

/* Without the reasons, which may quote a program. */
void an_note_fallbacks(const an_call *call, const char *backend, const anneal_fallback *fallbacks, size_t count) {
    for (size_t i = 0; i < count; i++)
        an_record_event(
            call->service->settings.telemetry, "fallback",
            json_pack("{s:s, s:s, s:s}", "id", call->span.trace.span, "from", fallbacks[i].from, "to", backend));
}

bool an_start_thread(pthread_t *joinable, void *(*run)(void *), void *context) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0) return false;
    bool started =
        pthread_attr_setdetachstate(&attributes, joinable ? PTHREAD_CREATE_JOINABLE : PTHREAD_CREATE_DETACHED) == 0 &&
        pthread_attr_setstacksize(&attributes, AN_STACK_BYTES) == 0 &&
        pthread_create(joinable ? joinable : &(pthread_t){0}, &attributes, run, context) == 0;
    pthread_attr_destroy(&attributes);
    return started;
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
        if (known->items[i].backend) service->lanes[i].runner = known->items[i].backend->runner;
    return settings->redis ? ANNEAL_OK : an_choices_check(&usual, error);
}

static an_code open_redis(an_service *service, an_error *error) {
    const an_service_settings *s = &service->settings;
    const char *store = s->tensor_store ? s->tensor_store : s->redis;
    if (s->redis && (s->model_count || s->model_dir || s->remotes || strstr(s->backend, "remote:")))
        return an_fail(error, ANNEAL_INVALID, "a front runs nothing itself: give models and backends to its workers");
    if (s->redis) AN_TRY(an_redis_open(s->redis, AN_FLEET_SCRIPT, s->telemetry, &service->fleet, error));
    return store ? an_redis_open(store, AN_STORE_SCRIPT, s->telemetry, &service->remote_store, error) : ANNEAL_OK;
}

an_code an_service_new(const an_service_settings *settings, an_service **out, an_error *error) {
    an_service *service = *out = calloc(1, sizeof *service);
    if (!service) return an_no_memory(error);
    service->settings = *settings;
    if (!settings->threads) service->settings.threads = an_machine_threads();
    service->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    service->ended = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    service->chat = (an_chat_state){.watchman = {PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER},
                                    .preferring = PTHREAD_MUTEX_INITIALIZER,
                                    .changed = PTHREAD_COND_INITIALIZER,
                                    .saved.backend = "auto",
                                    .preferences.backend = "auto"};
    if (!settings->load.memory_limit) service->settings.load.memory_limit = an_machine_memory() / 4 * 3;
    service->chat.budget = an_budget_of(service->settings.load.memory_limit);
    an_code code = find_backends(service, error);
    if (code == ANNEAL_OK) code = open_redis(service, error);
    if (code == ANNEAL_OK && !service->fleet) code = an_read_preferences(service, error);
    if (code == ANNEAL_OK) return code;
    an_service_free(service);
    *out = NULL;
    return code;
}

void an_service_free(an_service *service) {
    if (!service) return;
    an_service_stop(service);
    pthread_mutex_lock(&service->lock);
    while (service->usage.calls) an_wait(&service->ended, &service->lock, 0.05);
    an_prune_submissions(service, INFINITY);
    an_prune_store(service, INFINITY);
    pthread_mutex_unlock(&service->lock);
    for (an_table *catalog = service->catalogs; catalog < service->catalogs + AN_COUNT(service->catalogs); catalog++) {
        for (void *at = an_table_first(catalog); at; at = an_table_next(catalog, at))
            an_kernel_release(an_table_value(at));
        an_table_free(catalog);
    }
    an_watchman_end(&service->chat.watchman);
    an_retire(service, NULL);
    an_budget_free(&service->chat.budget);
    free(service->chat.settings_file);
    an_redis_close(service->fleet), an_redis_close(service->remote_store);
    pthread_cond_destroy(&service->chat.changed);
    pthread_mutex_destroy(&service->chat.preferring);
    an_table_free(&service->shared);
    an_table_free(&service->submissions);
    an_table_free(&service->store);
    pthread_cond_destroy(&service->ended);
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
    pthread_mutex_lock(&service->lock);
    an_prune_submissions(service, an_now());
    an_prune_store(service, an_now());
    pthread_mutex_unlock(&service->lock);
    an_prune_residents(service, an_now());
}

an_usage an_service_usage(an_service *service) {
    pthread_mutex_lock(&service->lock);
    an_usage usage = service->usage;
    usage.kernels = an_table_count(&service->catalogs[AN_KERNELS]);
    usage.models = an_table_count(&service->catalogs[AN_MODELS]);
    usage.submissions = an_table_count(&service->submissions);
    usage.tensors = an_table_count(&service->store);
    pthread_mutex_unlock(&service->lock);
    return usage;
}

an_backend_status an_service_backend(const an_service *service, size_t index) {
    if (index >= service->registry.known.count) return (an_backend_status){0};
    const an_choice *choice = &service->registry.known.items[index];
    return (an_backend_status){choice->name, choice->backend ? NULL : choice->failure.message};
}

const char *an_service_automatic(const an_service *service) { return service->registry.automatic; }
