#include "service/fleet/front/chat_job.h"

#include <stdio.h>

#include "service/core/admission.h"
#include "service/fleet/front/status.h"
#include "service/fleet/messages.h"
#include "service/fleet/prefixes.h"

const char *an_chat_job_default_model(const json_t *workers) {
    for (size_t i = 0; i < json_array_size(workers); i++) {
        const char *name = json_string_value(json_object_get(json_array_get(workers, i), "default_model"));
        if (name && *name) return name;
    }
    return "";
}

static an_code no_model(an_call *call, const char *why) {
    return an_in_field(call, an_refuse(call, AN_NO_MODEL, "%s; GET /v1/models lists those of this fleet", why),
                       "model");
}

static an_code copy_name(an_call *call, const char *name, char out[AN_LONGEST_MODEL_NAME + 1]) {
    if (strlen(name) > AN_LONGEST_MODEL_NAME) return no_model(call, "the name is too long");
    if (!*name) return no_model(call, "no worker has a default model");
    strcpy(out, name);
    return ANNEAL_OK;
}

static an_code resolve_name(an_call *call, const char *name, char out[AN_LONGEST_MODEL_NAME + 1]) {
    if (!an_model_name_is_default(name)) return copy_name(call, name, out);
    json_t *workers;
    AN_TRY(an_front_status(call, &(an_usage){0}, &workers));
    an_code code = json_array_size(workers) ? copy_name(call, an_chat_job_default_model(workers), out)
                                            : an_refuse(call, AN_ABSENT, "the fleet has no worker");
    json_decref(workers);
    return code;
}

an_code an_chat_job_start(an_front_job *job, const char *op, const an_generation_order *order, size_t slots) {
    char name[AN_LONGEST_MODEL_NAME + 1];
    AN_TRY(resolve_name(job->call, order->model, name));
    AN_TRY(an_admission_check_choices(job->call, slots));
    an_generation_order named = *order;
    named.model = name;
    json_t *terms = json_pack("{s:[s+], s:I}", "queues", "chat:", name, "slots", (json_int_t)slots);
    json_t *head = json_object();
    if (strcmp(op, "generate") == 0) {
        json_t *prefixes = an_prefixes_of(&named);
        terms = an_json_put(terms, "prefixes", json_incref(prefixes));
        head = an_json_put(head, "prefixes", prefixes);
    }
    size_t begun = an_pipe_begin(&job->pipe);
    an_message_write_order(&job->pipe.out, an_front_job_head(job->call, op, head), &named);
    an_pipe_end(&job->pipe, begun);
    an_code code = an_call_reserve(job->call, job->pipe.out.length); /* kept for any worker that takes it over */
    if (code != ANNEAL_OK) {
        json_decref(terms);
        return code;
    }
    return an_front_job_send_piped(job, terms, (an_job_need){AN_NEEDS_MODEL, name});
}
