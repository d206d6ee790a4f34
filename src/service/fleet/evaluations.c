/* evaluations.c: a front's evaluations. One that is waited for and a submission are the same job, but for who keeps it.
 */
#include "service/fleet/front.h"

/* It has the outputs as the caller described them, since a submission may outlive its kernel. */
static an_code start(an_fleet_job *job, const an_kernel *kernel, const an_item *inputs, size_t count, json_t *order) {
    const char *backend = kernel->shared->program->info.backend;
    json_t *told = json_array();
    for (const an_item *output = kernel->outputs.at;
         kernel->described && output < kernel->outputs.at + kernel->outputs.count; output++)
        told = an_json_push(told, an_packet_tensor(output->name, an_type_is_fixed(&output->type)
                                                                     ? &output->type
                                                                     : &(an_type){.rank = 1, .dims = {-1}}));
    an_buffer input = {0};
    json_t *fields = json_pack("{s:s, s:s, s:o}", "source", kernel->source.text, "backend", backend, "told", told);
    an_pack_items(&input, an_job_head(job->call, "evaluate", fields), inputs, count);
    order =
        an_json_put(an_json_put(order, "queues", json_pack("[s+]", "evaluate:", backend)), "slots", json_integer(1));
    order =
        an_json_put(an_json_put(order, "source", json_string(kernel->source.text)), "backend", json_string(backend));
    if (kernel->name[0])
        order = an_json_put(order, "counted_in", json_sprintf("%s:%s", an_catalog_key(kernel->catalog), kernel->name));
    an_error wanted;
    an_error_set(&wanted, ANNEAL_OK, "the backend %s", backend);
    return an_job_send(job, order, &input, wanted.message);
}

an_code an_fleet_evaluate(an_call *call, an_kernel *kernel, const an_item *inputs, size_t count, an_items *outputs) {
    AN_TRY(an_check_kernel_inputs(call, kernel, inputs, count));
    an_fleet_job job = {.call = call};
    an_code code = start(&job, kernel, inputs, count, json_object());
    if (code == ANNEAL_OK) code = an_job_next(&job);
    if (code == ANNEAL_OK) code = an_unpack_items(call, &job.message, outputs);
    if (code == ANNEAL_OK && outputs->count != kernel->outputs.count)
        code = an_refuse(call, AN_DEVICE_FAILED, "the worker's outputs are not those of the program");
    if (code == ANNEAL_OK) code = an_hold_bytes(call, an_items_bytes(outputs));
    if (code != ANNEAL_OK) an_items_free(outputs);
    an_note_evaluation(call, kernel, json_number_value(json_object_get(job.message.head, "seconds")));
    an_job_end(&job);
    return code;
}

/* ---- Submissions ---- */

an_code an_fleet_submit(an_call *call, an_kernel *kernel, const an_items *inputs, an_submission_view *out) {
    const an_service_settings *settings = &call->service->settings;
    AN_TRY(an_check_kernel_inputs(call, kernel, inputs->at, inputs->count));
    an_fleet_job job = {.call = call};
    AN_TRY(start(&job, kernel, inputs->at, inputs->count,
                 json_pack("{s:i, s:I, s:I, s:I}", "keep", settings->keep_submissions, "keep_ms",
                           (json_int_t)settings->submission_ttl * 1000, "keep_bytes", (json_int_t)settings->max_output,
                           "bytes", (json_int_t)an_items_bytes(inputs))));
    memcpy(out->id, job.id.text, sizeof out->id);
    (void)snprintf(out->backend, sizeof out->backend, "%s", kernel->shared->program->info.backend);
    return ANNEAL_OK;
}

static an_code read_outcome(an_call *call, const redisReply *start, an_submission_view *out) {
    an_buffer bytes = {0};
    an_packet packet = {0};
    an_call failed = {0};
    an_code code = an_redis_fetch(call->service->fleet, call, start, &bytes);
    if (code == ANNEAL_OK) code = an_packet_read(bytes.data, bytes.length, &packet, AN_ERROR(call));
    if (code == ANNEAL_OK && an_unpack_failure(&failed, &packet) == ANNEAL_OK)
        code = an_unpack_items(call, &packet, &out->outputs);
    out->failure = failed.failure;
    an_forget_failure(&failed);
    json_decref(packet.head);
    an_buffer_free(&bytes);
    return code;
}

an_code an_fleet_submission(an_call *call, const char *id, bool cancel, an_submission_view *out) {
    redisReply *reply;
    AN_TRY(an_redis_run(call->service->fleet, call, &reply, "submission %s %d", id, cancel));
    an_code code = reply->elements ? ANNEAL_OK : an_no_submission(call, id);
    (void)snprintf(out->id, sizeof out->id, "%s", id);
    (void)snprintf(out->backend, sizeof out->backend, "%s", an_reply_text(an_reply_at(reply, 1)));
    for (out->stage = AN_WITHDRAWN;
         out->stage > AN_QUEUED && strcmp(an_stage_name(out->stage), an_reply_text(an_reply_at(reply, 0))) != 0;)
        out->stage--;
    if (out->stage == AN_COMPLETED || out->stage == AN_FAILED) code = read_outcome(call, an_reply_at(reply, 2), out);
    freeReplyObject(reply);
    return code;
}
