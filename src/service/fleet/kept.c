/* kept.c: a worker compiles a source when a job first needs it, and keeps the kernel while Redis keeps the source. */
#include "service/fleet/member.h"

static an_kernel *take(an_member *m, const char *source) {
    pthread_mutex_lock(&m->lock);
    void *oldest = an_table_first(&m->kept);
    if (!source && oldest) source = ((an_kernel *)an_table_value(oldest))->source.text;
    an_kernel *kernel = source ? an_table_take(&m->kept, source) : NULL;
    pthread_mutex_unlock(&m->lock);
    return kernel;
}

/* With NULL, the least recently used. */
static bool drop(an_member *m, const char *source) {
    an_kernel *kernel = take(m, source);
    an_kernel_release(kernel);
    return kernel != NULL;
}

/* At the end of the table, which is thus in order of use. */
static void keep(an_member *m, an_kernel *kernel) {
    pthread_mutex_lock(&m->lock);
    if (!an_table_get(&m->kept, kernel->source.text) && an_table_put(&m->kept, kernel->source.text, kernel)) {
        pthread_mutex_lock(&m->service->lock);
        an_hold(kernel);
        pthread_mutex_unlock(&m->service->lock);
    }
    pthread_mutex_unlock(&m->lock);
}

static an_code lease_making_room(an_task *task, const an_source *source, an_kernel **out) {
    for (;;) {
        an_code code = an_lease(&task->call, source, NULL, out);
        if (code == ANNEAL_OK || task->call.failure.reason != AN_TOO_LARGE || !drop(task->member, NULL)) return code;
        an_forget_failure(&task->call);
    }
}

static an_code compile(an_task *task, const char *name, const char *backends, an_kernel **out) {
    an_call *call = &task->call;
    redisReply *reply;
    an_buffer bytes = {0};
    an_packet packet = {0};
    an_source source = {0};
    AN_TRY(an_redis_run(task->member->redis, call, &reply, "get_source %s", name));
    an_code code = an_redis_fetch(task->member->redis, call, reply, &bytes);
    freeReplyObject(reply);
    if (code != ANNEAL_OK) an_error_prefix(AN_ERROR(call), "the program");
    if (code == ANNEAL_OK) code = an_packet_read(bytes.data, bytes.length, &packet, AN_ERROR(call));
    if (code == ANNEAL_OK) code = an_unpack_source(call, &packet, &source);
    source.backend = backends;
    if (code == ANNEAL_OK) code = lease_making_room(task, &source, out);
    if (code == ANNEAL_OK) (void)snprintf((*out)->source.text, sizeof(*out)->source.text, "%s", name);
    an_items_free(&source.weights);
    json_decref(packet.head);
    an_buffer_free(&bytes);
    return code;
}

an_code an_kept_kernel(an_task *task, const char *source, const char *backends, an_kernel **out) {
    *out = take(task->member, source);
    if (*out && strcmp((*out)->shared->program->info.backend, backends) != 0) an_kernel_release(*out), *out = NULL;
    if (!*out) AN_TRY(compile(task, source, backends, out));
    keep(task->member, *out);
    return ANNEAL_OK;
}

void an_stop_keeping(an_member *m, const an_kernel *kernel) { (void)drop(m, kernel->source.text); }

void an_prune_kept(an_member *m, bool all) {
    while (all && drop(m, NULL)) continue;
    json_t *sources = json_array();
    pthread_mutex_lock(&m->lock);
    for (void *at = an_table_first(&m->kept); at; at = an_table_next(&m->kept, at))
        sources = an_json_push(sources, json_string(json_object_iter_key(at)));
    pthread_mutex_unlock(&m->lock);
    bool any = json_array_size(sources) > 0;
    an_buffer list = {0};
    redisReply *reply = NULL;
    an_json_write(&list, sources);
    if (any && !list.failed) (void)an_redis_run(m->redis, &(an_call){0}, &reply, "missing_sources %s", list.data);
    for (size_t i = 0; reply && i < reply->elements; i++) (void)drop(m, an_reply_text(reply->element[i]));
    freeReplyObject(reply);
    an_buffer_free(&list);
}
