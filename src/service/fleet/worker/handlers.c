#include "service/fleet/worker/handlers.h"

#include "service/fleet/lease_record.h"
#include "service/fleet/messages.h"
#include "service/fleet/worker/lease_cache.h"
#include "service/models/generation.h"
#include "service/models/models.h"
#include "service/programs/descriptors.h"
#include "service/programs/evaluate.h"
#include "service/programs/lease.h"
#include "service/programs/lease_internal.h"
#include "service/programs/marshal.h"

static an_code answer(an_fleet_task *task, json_t *head) {
    an_packet_begin(&task->output, head);
    return ANNEAL_OK;
}

/* ---- Programs ---- */

static an_code compile(an_fleet_task *task, an_packet *packet, an_lease *lease) {
    (void)packet;
    if (!an_lease_info(lease)->state_count) return answer(task, an_lease_record_write(lease));
    an_lease_cache_evict(task->worker, lease);
    return an_refuse(&task->call, AN_REFUSED,
                     "a fleet runs no program that has a state, since any worker may take the next evaluation: use a "
                     "single server, or a remote backend");
}

/* Gives an output the name, and any fixed type, that the lease's owner asked for. */
static an_code relabel(an_call *call, const json_t *told, an_item *output) {
    const char *name = json_string_value(json_object_get(told, "name"));
    an_item wanted = *output, renamed;
    an_type type;
    if (an_packet_type(told, &type))
        AN_TRY(an_descriptors_read_as(call, &(an_item){(char *)(name ? name : ""), type, NULL}, &wanted.type));
    AN_TRY(an_item_copy(&renamed, name, &wanted, AN_ERROR(call)));
    an_item_free(output);
    *output = renamed;
    return ANNEAL_OK;
}

static an_code evaluate(an_fleet_task *task, an_packet *packet, an_lease *lease) {
    an_call *call = &task->call;
    const json_t *told = json_object_get(packet->head, "told");
    an_items inputs = {0}, outputs = {0};
    an_code code = an_unmarshal_items(call, packet, &inputs);
    if (code == ANNEAL_OK) code = an_evaluate(call, lease, inputs.at, inputs.count, &outputs);
    if (code == ANNEAL_BACKEND) an_lease_cache_evict(task->worker, lease); /* the device may have lost it */
    for (size_t i = 0; code == ANNEAL_OK && i < an_min(outputs.count, json_array_size(told)); i++)
        code = relabel(call, json_array_get(told, i), &outputs.at[i]);
    if (code == ANNEAL_OK)
        an_marshal_items(&task->output, json_pack("{s:f}", "seconds", call->evaluation_s), outputs.at, outputs.count);
    task->output_bytes = an_items_bytes(&outputs);
    an_items_free(&inputs);
    an_items_free(&outputs);
    return code;
}

/* ---- Language models ---- */

/* The view goes before any token is made, so that the front can still refuse the work. */
static an_code send_view(an_fleet_task *task, const an_generation *generation) {
    an_generation_view view = an_generation_describe(generation);
    size_t begun = an_pipe_begin(&task->pipe);
    an_packet_begin(&task->pipe.out, json_pack("{s:o}", "view", an_struct_to_json(an_generation_view_fields, &view)));
    an_pipe_end(&task->pipe, begun);
    return an_pipe_flush(&task->pipe, &task->call, true);
}

/* Tells Redis that the reply has begun to reach its client, after which no other worker may begin it again. */
static an_code begin_speaking(an_fleet_task *task) {
    redisReply *reply;
    AN_TRY(an_redis_run(task->worker->redis, &task->call, &reply, "speak %s %lld %d", task->id.text, task->turn,
                        task->worker->life_ms));
    bool is_ours = reply->integer != 0;
    freeReplyObject(reply);
    task->pipe.is_patient = true;
    if (is_ours) return ANNEAL_OK;
    atomic_store(&task->lost, true);
    return an_refuse(&task->call, AN_ABANDONED, "the job was cancelled, or another worker has it");
}

static an_code send_event(an_fleet_task *task, const an_generation_event *event, bool streams) {
    if (streams && !task->pipe.is_patient) AN_TRY(begin_speaking(task));
    size_t begun = an_pipe_begin(&task->pipe);
    an_message_write_event(&task->pipe.out, event);
    an_pipe_end(&task->pipe, begun);
    return an_pipe_flush(&task->pipe, &task->call, streams);
}

/* The last event is the task's output, which is sent once the generation has given back all that it held. */
static an_code send_events(an_fleet_task *task, const an_generation_order *order, an_generation *generation) {
    size_t open = order->count;
    for (;;) {
        an_generation_event event;
        AN_TRY(an_generation_next(generation, &event));
        if (event.result) open--;
        if (!open) {
            an_message_write_event(&task->output, &event);
            return ANNEAL_OK;
        }
        if (event.result || order->streams || event.piece->logprob_count)
            AN_TRY(send_event(task, &event, order->streams));
    }
}

static an_code generate(an_fleet_task *task, const an_packet *packet, const an_generation_order *order) {
    an_generation *generation;
    an_code code = an_generation_start(&task->call, order, &generation);
    if (code == ANNEAL_OK) code = send_view(task, generation);
    if (code == ANNEAL_OK) code = send_events(task, order, generation);
    an_generation_free(generation);
    if (code == ANNEAL_OK) an_prefix_claims_add(&task->worker->claims, json_object_get(packet->head, "prefixes"));
    return code;
}

static an_code count(an_fleet_task *task, const an_packet *packet, const an_generation_order *order) {
    (void)packet;
    size_t tokens;
    AN_TRY(an_generation_count_tokens(&task->call, order, &tokens));
    return answer(task, json_pack("{s:I}", "tokens", (json_int_t)tokens));
}

static an_code describe(an_fleet_task *task, const an_packet *packet, const an_generation_order *order) {
    (void)packet;
    an_model_view view;
    AN_TRY(an_models_describe(&task->call, order->model, &view));
    return answer(task, an_message_write_model(&view));
}

static an_code load(an_fleet_task *task, const an_packet *packet, const an_generation_order *order) {
    (void)packet;
    an_model_view view;
    AN_TRY(an_models_load(&task->call, order->model, order->keep_s, &view));
    return answer(task, an_message_write_model(&view));
}

/* ---- The table ---- */

/* It has one of the two functions. A job with an order comes through a pipe, and one with a lease does not. */
typedef struct {
    const char *op;
    an_code (*with_lease)(an_fleet_task *task, an_packet *packet, an_lease *lease);
    an_code (*with_order)(an_fleet_task *task, const an_packet *packet, const an_generation_order *order);
    bool needs_choices;
} handler;

static const handler HANDLERS[] = {
    {.op = "compile", .with_lease = compile},
    {.op = "evaluate", .with_lease = evaluate},
    {.op = "generate", .with_order = generate, .needs_choices = true},
    {.op = "count", .with_order = count, .needs_choices = true},
    {.op = "describe", .with_order = describe},
    {.op = "load", .with_order = load},
};

static an_code run_with_lease(an_fleet_task *task, an_packet *packet, const handler *h) {
    const char *source = an_packet_text(packet, "source"), *backends = an_packet_text(packet, "backend");
    an_lease *lease;
    AN_TRY(an_lease_cache_get(task, source ? source : "", backends ? backends : "", &lease));
    an_code code = h->with_lease(task, packet, lease);
    an_lease_release(lease);
    return code;
}

static an_code run_with_order(an_fleet_task *task, an_packet *packet, const handler *h) {
    an_arena arena = {0};
    an_generation_order order;
    bool is_read = an_message_read_order(packet, &arena, &order);
    an_code code = is_read && (order.count || !h->needs_choices)
                       ? h->with_order(task, packet, &order)
                       : an_refuse(&task->call, AN_DEVICE_FAILED, "the worker cannot read the front's order");
    an_arena_free(&arena);
    return code;
}

an_code an_handlers_run(an_fleet_task *task, an_packet *packet) {
    bool is_piped = task->pipe.redis != NULL;
    for (const handler *h = HANDLERS; h < HANDLERS + AN_COUNT(HANDLERS); h++) {
        if (!an_json_is(json_object_get(packet->head, "op"), h->op) || is_piped != (h->with_order != NULL)) continue;
        task->call.span.route = h->op;
        return h->with_order ? run_with_order(task, packet, h) : run_with_lease(task, packet, h);
    }
    return an_refuse(&task->call, AN_REFUSED, "the worker, of version %s, does not know this kind of job",
                     ANNEAL_VERSION);
}
