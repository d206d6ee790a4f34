/* kernels.c: a front's kernels. Redis keeps each one's source and record, and a worker's gate has the say on it. */
#include <inttypes.h>
#include <stdlib.h>

#include "service/fleet/front.h"

const char *an_catalog_key(an_catalog catalog) { return catalog == AN_MODELS ? "models" : "kernels"; }

/* ---- Leases ---- */

static an_code put_source(an_call *call, const an_source *source, const an_func *func, const an_random_name *name) {
    an_buffer packet = {0};
    an_chunk last;
    char key[64];
    (void)snprintf(key, sizeof key, AN_KEYS "source:%s", name->text);
    an_code code = func ? an_packet_of_function(func, json_object(), &packet, AN_ERROR(call)) : ANNEAL_OK;
    if (!func) an_pack_source(&packet, json_object(), source);
    if (code == ANNEAL_OK) code = an_redis_stage(call->service->fleet, call, key, &packet, &last);
    if (code == ANNEAL_OK)
        code = an_redis_run(call->service->fleet, call, NULL, "put_source %s %b", name->text, last.bytes, last.length);
    if (code != ANNEAL_OK) (void)an_redis_unstage(call->service->fleet, call, key);
    an_buffer_free(&packet);
    return code;
}

static void drop_source(an_service *service, const an_random_name *name) {
    (void)an_redis_run(service->fleet, &(an_call){0}, NULL, "drop_source %s", name->text);
}

/* It goes to a worker with the first backend that any offers, which takes the whole list as a lone server would. */
static an_code compile(an_fleet_job *job, const an_random_name *source, const char *list, const an_choices *choices) {
    json_t *queues = json_array();
    const char *start = list + strspn(list, " ");
    if (strncmp(start, "auto", strlen("auto")) == 0) queues = an_json_push(queues, json_string("compile:auto"));
    for (size_t i = 0; i < choices->count; i++)
        queues = an_json_push(queues, json_sprintf("compile:%s", choices->items[i].name));
    an_buffer input = {0};
    an_error wanted;
    an_error_set(&wanted, ANNEAL_OK, "the backend %.200s", list);
    an_packet_begin(
        &input, an_job_head(job->call, "compile", json_pack("{s:s, s:s}", "source", source->text, "backend", list)));
    AN_TRY(an_job_send(job, json_pack("{s:o, s:i, s:s}", "queues", queues, "slots", 1, "source", source->text), &input,
                       wanted.message));
    return an_job_next(job);
}

an_code an_fleet_lease(an_call *call, const an_source *source, const an_func *func, const an_choices *choices,
                       an_kernel **out) {
    an_random_name name;
    AN_TRY(an_new_name(&name, AN_ERROR(call)));
    AN_TRY(put_source(call, source, func, &name));
    an_fleet_job job = {.call = call};
    an_kernel *kernel = NULL;
    an_code code = compile(&job, &name, source->backend ? source->backend : call->service->settings.backend, choices);
    if (code == ANNEAL_OK) code = an_read_kernel_record(call, job.message.head, &kernel);
    an_job_end(&job);
    if (!kernel) return drop_source(call->service, &name), code;
    kernel->source = name;
    kernel->owns_source = true;
    an_items_free(&kernel->outputs);
    if ((code = an_describe_outputs(call, source, kernel)) == ANNEAL_OK)
        *out = kernel;
    else
        an_fleet_free_kernel(kernel);
    return code;
}

void an_fleet_free_kernel(an_kernel *kernel) {
    if (kernel->owns_source) drop_source(kernel->service, &kernel->source);
    anneal_program_free(kernel->shared->program);
    an_items_free(&kernel->outputs);
    free(kernel->shared);
    free(kernel);
}

/* ---- The catalogs ---- */

an_code an_fleet_enter(an_call *call, an_catalog catalog, an_kernel *kernel, bool *replaced) {
    const an_service_settings *settings = &call->service->settings;
    an_buffer record = {0};
    redisReply *reply = NULL;
    an_json_write(&record, an_kernel_record(kernel));
    an_code code = record.failed ? an_no_memory(AN_ERROR(call))
                                 : an_redis_run(call->service->fleet, call, &reply, "enter %s %s %s %s %lld %d %lld",
                                                an_catalog_key(catalog), kernel->name, kernel->source.text, record.data,
                                                (long long)kernel->shared->bytes, settings->max_kernels,
                                                (long long)settings->kernel_memory);
    an_buffer_free(&record);
    AN_TRY(code);
    *replaced = strcmp(an_reply_text(reply), "replaced") == 0;
    if (strcmp(an_reply_text(reply), "many") == 0)
        code =
            an_refuse(call, AN_TOO_LARGE, "the fleet holds %d kernels and models, which is its limit: free one first",
                      settings->max_kernels);
    if (strcmp(an_reply_text(reply), "large") == 0)
        code = an_refuse(call, AN_TOO_LARGE, "the fleet's kernels would pass the limit of %" PRIu64 " bytes",
                         settings->kernel_memory);
    freeReplyObject(reply);
    kernel->owns_source = code != ANNEAL_OK;
    return code;
}

static uint64_t figure(const redisReply *entry, size_t index) {
    return strtoull(an_reply_text(an_reply_at(entry, index)), NULL, 10);
}

static an_code read_entry(an_call *call, an_catalog catalog, const char *name, const redisReply *entry,
                          an_kernel **out) {
    const redisReply *text = an_reply_at(entry, 0);
    json_t *record = NULL;
    *out = NULL;
    if (!text->str) return ANNEAL_OK;
    if (an_json_parse(text->str, text->len, 0, &record, &(json_error_t){0}) == ANNEAL_NO_MEMORY)
        return an_no_memory(AN_ERROR(call));
    an_code code = an_read_kernel_record(call, record, out);
    json_decref(record);
    AN_TRY(code);
    (void)snprintf((*out)->name, sizeof(*out)->name, "%s", name);
    (*out)->catalog = catalog;
    (*out)->stats = (an_kernel_stats){{figure(entry, 1), figure(entry, 2)},
                                      {figure(entry, 3) * 1000, figure(entry, 4) * 1000},
                                      (int64_t)figure(entry, 5)};
    return ANNEAL_OK;
}

an_code an_fleet_find(an_call *call, an_catalog catalog, const char *name, an_kernel **out) {
    redisReply *reply;
    *out = NULL;
    AN_TRY(an_redis_run(call->service->fleet, call, &reply, "find %s %s", an_catalog_key(catalog), name));
    an_code code = read_entry(call, catalog, name, reply, out);
    freeReplyObject(reply);
    return code;
}

an_code an_fleet_remove(an_call *call, an_catalog catalog, const char *name, bool *found) {
    redisReply *reply;
    AN_TRY(an_redis_run(call->service->fleet, call, &reply, "remove %s %s", an_catalog_key(catalog), name));
    *found = reply->integer != 0;
    freeReplyObject(reply);
    return ANNEAL_OK;
}

an_code an_fleet_each(an_call *call, an_catalog catalog, void (*visit)(an_kernel *kernel, void *user), void *user) {
    redisReply *reply;
    AN_TRY(an_redis_run(call->service->fleet, call, &reply, "list %s", an_catalog_key(catalog)));
    an_code code = ANNEAL_OK;
    for (size_t i = 0; code == ANNEAL_OK && i < reply->elements; i++) {
        an_kernel *kernel;
        code = read_entry(call, catalog, an_reply_text(an_reply_at(reply->element[i], 0)),
                          an_reply_at(reply->element[i], 1), &kernel);
        if (kernel) visit(kernel, user);
        an_kernel_release(kernel);
    }
    freeReplyObject(reply);
    return code;
}
