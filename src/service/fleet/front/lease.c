#include "service/fleet/front/lease.h"

#include <stdio.h>

#include "service/core/service_internal.h"
#include "service/fleet/front/job.h"
#include "service/fleet/lease_record.h"
#include "service/programs/descriptors.h"
#include "service/programs/lease_internal.h"
#include "service/programs/marshal.h"

static an_code put_source(an_call *call, const an_program_source *source, const an_func *func,
                          const an_random_name *name) {
    an_buffer packet = {0};
    an_redis_bytes last;
    char key[64];
    (void)snprintf(key, sizeof key, AN_REDIS_PREFIX "source:%s", name->text);
    an_code code = func ? an_packet_of_function(func, json_object(), &packet, AN_ERROR(call)) : ANNEAL_OK;
    if (!func) an_marshal_source(&packet, json_object(), source);
    if (code == ANNEAL_OK) code = an_redis_value_stage(call->service->fleet, call, key, &packet, &last);
    if (code == ANNEAL_OK)
        code = an_redis_run(call->service->fleet, call, NULL, "put_source %s %b", name->text, last.bytes, last.length);
    if (code != ANNEAL_OK) (void)an_redis_value_unstage(call->service->fleet, call, key);
    an_buffer_free(&packet);
    return code;
}

static void drop_source(an_service *service, const an_random_name *name) {
    (void)an_redis_run(service->fleet, &(an_call){0}, NULL, "drop_source %s", name->text);
}

/* The job goes to a worker that has the first backend of the list that any worker offers. That worker then tries the
 * whole list, as a lone server would. */
static an_code compile(an_front_job *job, const an_random_name *source, const char *list, const an_choices *choices) {
    json_t *queues = json_array();
    const char *start = list + strspn(list, " ");
    if (strncmp(start, "auto", strlen("auto")) == 0) queues = an_json_push(queues, json_string("compile:auto"));
    for (size_t i = 0; i < choices->count; i++)
        queues = an_json_push(queues, json_sprintf("compile:%s", choices->items[i].name));
    an_buffer input = {0};
    an_packet_begin(&input, an_front_job_head(job->call, "compile",
                                              json_pack("{s:s, s:s}", "source", source->text, "backend", list)));
    AN_TRY(an_front_job_send(job, json_pack("{s:o, s:i, s:s}", "queues", queues, "slots", 1, "source", source->text),
                             &input, (an_job_need){AN_NEEDS_BACKEND, list}));
    return an_front_job_next(job);
}

/* `func`, if there is one, stands in for the source's text. */
static an_code create(an_call *call, const an_program_source *source, const an_func *func, const an_choices *choices,
                      an_lease **out) {
    an_random_name name;
    AN_TRY(an_random_name_new(&name, AN_ERROR(call)));
    AN_TRY(put_source(call, source, func, &name));
    an_front_job job = {.call = call};
    an_lease *lease = NULL;
    an_code code = compile(&job, &name, source->backend ? source->backend : call->service->settings.backend, choices);
    if (code == ANNEAL_OK) code = an_lease_record_read(call, job.message.head, &lease);
    an_front_job_end(&job);
    if (!lease) {
        drop_source(call->service, &name);
        return code;
    }
    lease->source = name;
    lease->owns_source = true;
    an_items_free(&lease->outputs);
    code = an_descriptors_apply(call, source, lease);
    if (code == ANNEAL_OK)
        *out = lease;
    else
        an_front_lease_free(lease);
    return code;
}

an_code an_front_lease_new(an_call *call, an_parsed_source *parsed, const an_lease *replaced, an_lease **out) {
    (void)replaced; /* the script judges the limits when the lease is entered in a catalog */
    return create(call, parsed->source, NULL, &parsed->compilation.choices, out);
}

an_code an_front_lease_new_unshared(an_call *call, an_parsed_source *parsed, const char *backend, an_lease **out) {
    const an_compilation *c = &parsed->compilation;
    return create(call, &(an_program_source){.backend = backend}, c->func, &c->choices, out);
}

void an_front_lease_free(an_lease *lease) {
    if (lease->owns_source) drop_source(lease->service, &lease->source);
    an_lease_record_free(lease);
}
