/* models.c: a front's language models are those that its workers announce. */
#include "service/fleet/fleet.h"
#include "service/fleet/front.h"
#include "service/fleet/messages.h"
#include "service/fleet/prefixes.h"

static const char *default_of(const json_t *workers) {
    for (size_t i = 0; i < json_array_size(workers); i++) {
        const char *name = json_string_value(json_object_get(json_array_get(workers, i), "default_model"));
        if (name && *name) return name;
    }
    return "";
}

/* A name is visited once; as loaded, if any worker has it so. */
static json_t *gather(json_t *by_name, const json_t *workers, const char *field) {
    for (size_t i = 0; i < json_array_size(workers); i++) {
        const json_t *models = json_object_get(json_array_get(workers, i), field);
        for (size_t k = 0; k < json_array_size(models); k++) {
            const char *name = json_string_value(json_object_get(json_array_get(models, k), "name"));
            if (name) by_name = an_json_put(by_name, name, json_incref(json_array_get(models, k)));
        }
    }
    return by_name;
}

an_code an_fleet_each_model(an_call *call, bool loaded, an_model_visit_fn *visit, void *user) {
    json_t *workers;
    AN_TRY(an_fleet_status(call, &(an_usage){0}, &workers));
    json_t *models = gather(loaded ? json_object() : gather(json_object(), workers, "models"), workers, "loaded");
    for (void *at = json_object_iter(models); at; at = json_object_iter_next(models, at)) {
        an_model_view view;
        if (!an_read_model_view(json_object_iter_value(at), &view)) continue;
        view.is_default = strcmp(view.name, default_of(workers)) == 0;
        visit(&view, user);
    }
    an_code code = models ? ANNEAL_OK : an_no_memory(AN_ERROR(call));
    json_decref(models), json_decref(workers);
    return code;
}

an_code an_fleet_model_name(an_call *call, const char *name, char out[AN_LONGEST_MODEL_NAME + 1]) {
    json_t *workers = NULL;
    bool is_default = an_means_default(name);
    if (is_default) AN_TRY(an_fleet_status(call, &(an_usage){0}, &workers));
    bool fits = snprintf(out, AN_LONGEST_MODEL_NAME + 1, "%s", is_default ? default_of(workers) : name) <=
                AN_LONGEST_MODEL_NAME;
    bool deserted = is_default && !json_array_size(workers);
    json_decref(workers);
    if (deserted) return an_refuse(call, AN_ABSENT, "the fleet has no worker");
    if (fits && *out) return ANNEAL_OK;
    return an_in_field(call,
                       an_refuse(call, AN_NO_MODEL, "%s; GET /v1/models lists those of this fleet",
                                 fits ? "no worker has a default model" : "the name is too long"),
                       "model");
}

an_code an_start_chat_job(an_fleet_job *job, const char *op, const an_order *order, size_t slots) {
    char name[AN_LONGEST_MODEL_NAME + 1];
    AN_TRY(an_fleet_model_name(job->call, order->model, name));
    AN_TRY(an_check_choice_count(job->call, slots));
    an_order named = *order;
    named.model = name;
    json_t *terms = json_pack("{s:[s+], s:I}", "queues", "chat:", name, "slots", (json_int_t)slots);
    json_t *head = json_object();
    if (strcmp(op, "generate") == 0) {
        json_t *prefixes = an_prefixes_of(&named);
        terms = an_json_put(terms, "prefixes", json_incref(prefixes));
        head = an_json_put(head, "prefixes", prefixes);
    }
    size_t begun = an_pipe_begin(&job->pipe);
    an_pack_order(&job->pipe.out, an_job_head(job->call, op, head), &named);
    an_pipe_end(&job->pipe, begun);
    an_error wanted;
    an_error_set(&wanted, ANNEAL_OK, "the model \"%.200s\"", name);
    return an_job_send_piped(job, terms, wanted.message);
}

an_code an_fleet_ask_about(an_call *call, const char *op, const char *name, double keep_s, an_model_view *out) {
    an_fleet_job job = {.call = call};
    an_code code = an_start_chat_job(&job, op, &(an_order){name, .keep_s = keep_s}, strcmp(op, "load") == 0);
    if (code == ANNEAL_OK) code = an_job_next(&job);
    if (code == ANNEAL_OK && !an_read_model_view(job.message.head, out))
        code = an_refuse(call, AN_DEVICE_FAILED, "the worker's answer cannot be read");
    an_job_end(&job);
    return code;
}
