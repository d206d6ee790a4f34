#include "service/fleet/front/evaluate.h"

#include <stdio.h>

#include "service/core/service_internal.h"
#include "service/fleet/front/job.h"
#include "service/fleet/protocol.h"
#include "service/programs/lease.h"
#include "service/programs/lease_internal.h"
#include "service/programs/marshal.h"
#include "service/programs/outputs.h"
#include "service/programs/submissions.h"

/* The job carries the outputs as the caller described them, since a submission may outlive its lease. */
static json_t *described_outputs(const an_lease *lease) {
    static const an_type not_fixed = {.rank = 1, .dims = {-1}};
    json_t *told = json_array();
    if (!lease->described) return told;
    for (size_t i = 0; i < lease->outputs.count; i++) {
        const an_item *output = &lease->outputs.at[i];
        const an_type *type = an_type_is_fixed(&output->type) ? &output->type : &not_fixed;
        told = an_json_push(told, an_packet_tensor(output->name, type));
    }
    return told;
}

/* Takes over `terms`. */
static an_code start(an_front_job *job, const an_lease *lease, const an_item *inputs, size_t count, json_t *terms) {
    const char *backend = an_lease_info(lease)->backend;
    an_buffer input = {0};
    json_t *fields = json_pack("{s:s, s:s, s:o}", "source", lease->source.text, "backend", backend, "told",
                               described_outputs(lease));
    an_marshal_items(&input, an_front_job_head(job->call, "evaluate", fields), inputs, count);
    terms = an_json_put(terms, "queues", json_pack("[s+]", "evaluate:", backend));
    terms = an_json_put(terms, "slots", json_integer(1));
    terms = an_json_put(terms, "source", json_string(lease->source.text));
    terms = an_json_put(terms, "backend", json_string(backend));
    if (lease->name[0])
        terms = an_json_put(terms, "counted_in", json_sprintf("%s:%s", an_catalog_key(lease->catalog), lease->name));
    return an_front_job_send(job, terms, &input, (an_job_need){AN_NEEDS_BACKEND, backend});
}

an_code an_front_evaluate(an_call *call, an_lease *lease, const an_item *inputs, size_t count, an_items *outputs) {
    AN_TRY(an_outputs_expect(call, &lease->outputs));
    AN_TRY(an_lease_check_inputs(call, lease, inputs, count));
    an_front_job job = {.call = call};
    an_code code = start(&job, lease, inputs, count, json_object());
    if (code == ANNEAL_OK) code = an_front_job_next(&job);
    if (code == ANNEAL_OK) code = an_unmarshal_items(call, &job.message, outputs);
    if (code == ANNEAL_OK && outputs->count != lease->outputs.count)
        code = an_refuse(call, AN_DEVICE_FAILED, "the worker's outputs are not those of the program");
    if (code == ANNEAL_OK) code = an_outputs_hold(call, an_items_bytes(outputs));
    if (code != ANNEAL_OK) an_items_free(outputs);
    an_lease_note_evaluation(call, lease, json_number_value(json_object_get(job.message.head, "seconds")));
    an_front_job_end(&job);
    return code;
}

/* Workers refuse a program that has a state, so there is never one to reset. */
an_code an_front_reset_state(an_call *call, an_lease *lease) {
    (void)call;
    (void)lease;
    return ANNEAL_OK;
}

/* ---- Submissions ---- */

an_code an_front_submission_start(an_call *call, an_lease *lease, const an_items *inputs, an_submission_view *out) {
    const an_service_settings *settings = &call->service->settings;
    AN_TRY(an_lease_check_inputs(call, lease, inputs->at, inputs->count));
    an_front_job job = {.call = call};
    AN_TRY(start(&job, lease, inputs->at, inputs->count,
                 json_pack("{s:i, s:I, s:I, s:I}", "keep", settings->keep_submissions, "keep_ms",
                           (json_int_t)settings->submission_ttl * 1000, "keep_bytes", (json_int_t)settings->max_output,
                           "bytes", (json_int_t)an_items_bytes(inputs))));
    memcpy(out->id, job.id.text, sizeof out->id);
    (void)snprintf(out->backend, sizeof out->backend, "%s", an_lease_info(lease)->backend);
    return ANNEAL_OK;
}

static an_code read_outcome(an_call *call, const redisReply *start, an_submission_view *out) {
    an_buffer bytes = {0};
    an_packet packet = {0};
    an_call failed = {0};
    an_code code = an_redis_value_fetch(call->service->fleet, call, start, &bytes);
    if (code == ANNEAL_OK) code = an_packet_read(bytes.data, bytes.length, &packet, AN_ERROR(call));
    if (code == ANNEAL_OK && an_unmarshal_failure(&failed, &packet) == ANNEAL_OK)
        code = an_unmarshal_items(call, &packet, &out->outputs);
    out->failure = failed.failure;
    an_call_forget_failure(&failed);
    json_decref(packet.head);
    an_buffer_free(&bytes);
    return code;
}

static an_submission_stage stage_named(const char *name) {
    for (an_submission_stage stage = AN_SUBMISSION_QUEUED; stage <= AN_SUBMISSION_CANCELLED; stage++)
        if (strcmp(an_submission_stage_name(stage), name) == 0) return stage;
    return AN_SUBMISSION_QUEUED;
}

static an_code look_up(an_call *call, const char *id, bool cancel, an_submission_view *out) {
    redisReply *reply;
    AN_TRY(an_redis_run(call->service->fleet, call, &reply, "submission %s %d", id, cancel));
    an_code code = reply->elements ? ANNEAL_OK : an_submission_unknown(call, id);
    (void)snprintf(out->id, sizeof out->id, "%s", id);
    (void)snprintf(out->backend, sizeof out->backend, "%s", an_redis_text(an_redis_element(reply, 1)));
    out->stage = stage_named(an_redis_text(an_redis_element(reply, 0)));
    if (out->stage == AN_SUBMISSION_COMPLETED || out->stage == AN_SUBMISSION_FAILED)
        code = read_outcome(call, an_redis_element(reply, 2), out);
    freeReplyObject(reply);
    return code;
}

an_code an_front_submission_find(an_call *call, const char *id, an_submission_view *out) {
    return look_up(call, id, false, out);
}

an_code an_front_submission_cancel(an_call *call, const char *id, an_submission_view *out) {
    return look_up(call, id, true, out);
}
