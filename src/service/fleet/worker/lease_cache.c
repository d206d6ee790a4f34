#include "service/fleet/worker/lease_cache.h"

#include <stdio.h>

#include "service/programs/lease.h"
#include "service/programs/lease_internal.h"
#include "service/programs/marshal.h"

/* With NULL, it takes the least recently used. */
static an_lease *take(an_fleet_worker *w, const char *source) {
    pthread_mutex_lock(&w->lock);
    void *oldest = an_table_first(&w->leases);
    if (!source && oldest) source = ((an_lease *)an_table_value(oldest))->source.text;
    an_lease *lease = source ? an_table_take(&w->leases, source) : NULL;
    pthread_mutex_unlock(&w->lock);
    return lease;
}

/* Likewise. False if there was none. */
static bool drop(an_fleet_worker *w, const char *source) {
    an_lease *lease = take(w, source);
    an_lease_release(lease);
    return lease != NULL;
}

/* At the end of the table, which is thus in order of use. */
static void keep(an_fleet_worker *w, an_lease *lease) {
    pthread_mutex_lock(&w->lock);
    bool is_new = !an_table_get(&w->leases, lease->source.text);
    bool added = is_new && an_table_put(&w->leases, lease->source.text, lease);
    if (added) {
        pthread_mutex_lock(&w->service->lock);
        an_lease_hold(lease);
        pthread_mutex_unlock(&w->service->lock);
    }
    pthread_mutex_unlock(&w->lock);
}

static an_code lease_making_room(an_fleet_task *task, const an_program_source *source, an_lease **out) {
    for (;;) {
        an_code code = an_lease_new(&task->call, source, NULL, out);
        if (code == ANNEAL_OK || task->call.failure.reason != AN_TOO_LARGE) return code;
        bool made_room = drop(task->worker, NULL);
        if (!made_room) return code;
        an_call_forget_failure(&task->call);
    }
}

static an_code compile(an_fleet_task *task, const char *name, const char *backends, an_lease **out) {
    an_call *call = &task->call;
    redisReply *reply;
    an_buffer bytes = {0};
    an_packet packet = {0};
    an_program_source source = {0};
    AN_TRY(an_redis_run(task->worker->redis, call, &reply, "get_source %s", name));
    an_code code = an_redis_value_fetch(task->worker->redis, call, reply, &bytes);
    freeReplyObject(reply);
    if (code != ANNEAL_OK) an_error_prefix(AN_ERROR(call), "the program");
    if (code == ANNEAL_OK) code = an_packet_read(bytes.data, bytes.length, &packet, AN_ERROR(call));
    if (code == ANNEAL_OK) code = an_unmarshal_source(call, &packet, &source);
    source.backend = backends;
    if (code == ANNEAL_OK) code = lease_making_room(task, &source, out);
    if (code == ANNEAL_OK) (void)snprintf((*out)->source.text, sizeof(*out)->source.text, "%s", name);
    an_items_free(&source.weights);
    json_decref(packet.head);
    an_buffer_free(&bytes);
    return code;
}

an_code an_lease_cache_get(an_fleet_task *task, const char *source, const char *backends, an_lease **out) {
    *out = take(task->worker, source);
    if (*out && strcmp(an_lease_info(*out)->backend, backends) != 0) {
        an_lease_release(*out);
        *out = NULL;
    }
    if (!*out) AN_TRY(compile(task, source, backends, out));
    keep(task->worker, *out);
    return ANNEAL_OK;
}

void an_lease_cache_evict(an_fleet_worker *w, const an_lease *lease) { (void)drop(w, lease->source.text); }

void an_lease_cache_free(an_fleet_worker *w) {
    while (an_table_count(&w->leases)) (void)drop(w, NULL);
    an_table_free(&w->leases);
}

void an_lease_cache_prune(an_fleet_worker *w) {
    json_t *sources = json_array();
    pthread_mutex_lock(&w->lock);
    for (void *at = an_table_first(&w->leases); at; at = an_table_next(&w->leases, at))
        sources = an_json_push(sources, json_string(an_table_name(at)));
    pthread_mutex_unlock(&w->lock);
    bool any = json_array_size(sources) > 0;
    an_buffer list = {0};
    redisReply *reply = NULL;
    an_json_write(&list, sources);
    if (any && !list.failed) (void)an_redis_run(w->redis, &(an_call){0}, &reply, "missing_sources %s", list.data);
    size_t missing = reply ? reply->elements : 0;
    for (size_t i = 0; i < missing; i++) (void)drop(w, an_redis_text(reply->element[i]));
    freeReplyObject(reply);
    an_buffer_free(&list);
}
