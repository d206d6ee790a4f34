/* work.c: each kind of job, done through the worker's own service, and so through its gate and its admission. */
#include "service/fleet/member.h"
#include "service/fleet/messages.h"

static an_code answer(an_task *task, json_t *head) {
    an_packet_begin(&task->output, head);
    return ANNEAL_OK;
}

/* ---- Programs ---- */

static an_code compile(an_task *task, an_packet *order, an_kernel *kernel) {
    (void)order;
    if (!kernel->shared->program->info.state_count) return answer(task, an_kernel_record(kernel));
    an_stop_keeping(task->member, kernel);
    return an_refuse(&task->call, AN_REFUSED,
                     "a fleet runs no program that has a state, since any worker may take the next evaluation: use a "
                     "single server, or a remote backend");
}

/* Gives an output the name, and any fixed type, that the kernel's owner asked for. */
static an_code relabel(an_call *call, const json_t *told, an_item *output) {
    const char *name = json_string_value(json_object_get(told, "name"));
    an_item wanted = *output, renamed;
    an_type type;
    if (an_packet_type(told, &type))
        AN_TRY(an_read_as(call, &(an_item){(char *)(name ? name : ""), type, NULL}, &wanted.type));
    AN_TRY(an_item_copy(&renamed, name, &wanted, AN_ERROR(call)));
    an_item_free(output);
    *output = renamed;
    return ANNEAL_OK;
}

static an_code evaluate(an_task *task, an_packet *order, an_kernel *kernel) {
    an_call *call = &task->call;
    const json_t *told = json_object_get(order->head, "told");
    an_items inputs = {0}, outputs = {0};
    an_code code = an_unpack_items(call, order, &inputs);
    if (code == ANNEAL_OK) code = an_evaluate(call, kernel, inputs.at, inputs.count, &outputs);
    if (code == ANNEAL_BACKEND) an_stop_keeping(task->member, kernel); /* the device may have lost it */
    for (size_t i = 0; code == ANNEAL_OK && i < an_min(outputs.count, json_array_size(told)); i++)
        code = relabel(call, json_array_get(told, i), &outputs.at[i]);
    if (code == ANNEAL_OK)
        an_pack_items(&task->output, json_pack("{s:f}", "seconds", call->evaluation_s), outputs.at, outputs.count);
    task->output_bytes = an_items_bytes(&outputs);
    an_items_free(&inputs), an_items_free(&outputs);
    return code;
}

static an_code with_kernel(an_task *task, an_packet *order, an_code (*work)(an_task *, an_packet *, an_kernel *)) {
    const char *source = an_packet_text(order, "source"), *backends = an_packet_text(order, "backend");
    an_kernel *kernel;
    AN_TRY(an_kept_kernel(task, source ? source : "", backends ? backends : "", &kernel));
    an_code code = work(task, order, kernel);
    an_kernel_release(kernel);
    return code;
}

/* ---- Language models ---- */

/* The view goes before any token is made, so that the front can still refuse the work. */
static an_code send_view(an_task *task, const an_generation *generation) {
    an_generation_view view = an_generation_describe(generation);
    size_t begun = an_pipe_begin(&task->pipe);
    an_packet_begin(&task->pipe.out, json_pack("{s:o}", "view", an_struct_json(an_generation_view_fields, &view)));
    an_pipe_end(&task->pipe, begun);
    return an_pipe_flush(&task->pipe, &task->call, true);
}

static an_code begin_speaking(an_task *task) {
    redisReply *reply;
    AN_TRY(an_redis_run(task->member->redis, &task->call, &reply, "speak %s %lld %d", task->id.text, task->turn,
                        task->member->life_ms));
    bool is_ours = reply->integer != 0;
    freeReplyObject(reply);
    task->pipe.is_patient = true;
    if (is_ours) return ANNEAL_OK;
    atomic_store(&task->lost, true);
    return an_refuse(&task->call, AN_ABANDONED, "the job was cancelled, or another worker has it");
}

static an_code send_event(an_task *task, const an_event *event, bool streams) {
    if (streams && !task->pipe.is_patient) AN_TRY(begin_speaking(task));
    size_t begun = an_pipe_begin(&task->pipe);
    an_pack_event(&task->pipe.out, event);
    an_pipe_end(&task->pipe, begun);
    return an_pipe_flush(&task->pipe, &task->call, streams);
}

/* The last event is the task's output, which is sent once the generation has given back all that it held. */
static an_code send_events(an_task *task, const an_order *order, an_generation *generation) {
    for (size_t open = order->count;;) {
        an_event event;
        AN_TRY(an_generation_next(generation, &event));
        open -= event.result != NULL;
        if (!open) {
            an_pack_event(&task->output, &event);
            return ANNEAL_OK;
        }
        if (event.result || order->streams || event.piece->logprob_count)
            AN_TRY(send_event(task, &event, order->streams));
    }
}

static an_code generate(an_task *task, const an_order *order, const json_t *prefixes) {
    an_generation *generation;
    an_code code = an_generation_start(&task->call, order, &generation);
    if (code == ANNEAL_OK) code = send_view(task, generation);
    if (code == ANNEAL_OK) code = send_events(task, order, generation);
    an_generation_free(generation);
    if (code == ANNEAL_OK) an_claim_prefixes(&task->member->claims, prefixes);
    return code;
}

static an_code count(an_task *task, const an_order *order) {
    size_t tokens;
    AN_TRY(an_count_tokens(&task->call, order, &tokens));
    return answer(task, json_pack("{s:I}", "tokens", (json_int_t)tokens));
}

static an_code describe(an_task *task, const an_order *order, bool loads) {
    an_model_view view;
    AN_TRY(loads ? an_load_model(&task->call, order->model, order->keep_s, &view)
                 : an_describe_model(&task->call, order->model, &view));
    return answer(task, an_model_view_json(&view));
}

static an_code with_order(an_task *task, an_packet *packet, const char *op) {
    an_arena arena = {0};
    an_order order;
    an_code code = an_unpack_order(packet, &arena, &order)
                       ? ANNEAL_OK
                       : an_refuse(&task->call, AN_DEVICE_FAILED, "the worker cannot read the front's order");
    if (code == ANNEAL_OK)
        code = !order.count               ? describe(task, &order, strcmp(op, "load") == 0)
               : strcmp(op, "count") == 0 ? count(task, &order)
                                          : generate(task, &order, json_object_get(packet->head, "prefixes"));
    an_arena_free(&arena);
    return code;
}

an_code an_do_work(an_task *task, an_packet *order) {
    static const char *const ops[] = {"compile", "evaluate", "generate", "count", "describe", "load"};
    size_t i = 0;
    while (i < AN_COUNT(ops) && !an_json_is(json_object_get(order->head, "op"), ops[i])) i++;
    if (i == AN_COUNT(ops) || (i >= 2) != (task->pipe.redis != NULL))
        return an_refuse(&task->call, AN_REFUSED, "the worker, of version %s, does not know this kind of job",
                         ANNEAL_VERSION);
    task->call.span.route = ops[i];
    return i < 2 ? with_kernel(task, order, i ? evaluate : compile) : with_order(task, order, ops[i]);
}
