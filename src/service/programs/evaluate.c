/* evaluate.c: the only place where the service evaluates. It needs a ticket, which only admission gives. */
#include <inttypes.h>
#include <stdlib.h>

#include "backend/remote/remote.h"
#include "base/clock.h"
#include "base/watch.h"
#include "service/fleet/front.h"

/* The tensors as the library takes them, to be freed. NULL if memory ran out. */
static anneal_tensor *as_tensors(const an_item *items, size_t count) {
    anneal_tensor *tensors = calloc(count + 1, sizeof *tensors);
    for (size_t i = 0; tensors && i < count; i++) {
        const an_item *item = &items[i];
        tensors[i] = (anneal_tensor){
            item->name,      an_dtype_to_public(item->type.dtype),   item->type.rank,
            item->type.dims, item->bytes ? item->bytes->data : NULL, item->bytes ? item->bytes->length : 0};
    }
    return tensors;
}

an_code an_check_kernel_inputs(an_call *call, const an_kernel *kernel, const an_item *inputs, size_t count) {
    anneal_tensor *tensors = as_tensors(inputs, count);
    an_error *error = AN_ERROR(call);
    an_code code = tensors ? an_check_inputs(kernel->shared->program, tensors, count, error) : an_no_memory(error);
    free(tensors);
    return an_in_field(call, code, "inputs");
}

static an_ticket **lane_of(const an_kernel *kernel) {
    if (an_is_remote(kernel->shared->program->info.backend)) return &kernel->shared->lane;
    return &an_lanes_of(kernel->service, kernel->shared->program->runner)->evaluating;
}

an_code an_accept(an_call *call, an_kernel *kernel, const an_item *inputs, size_t count, an_ticket *ticket) {
    AN_TRY(an_check_kernel_inputs(call, kernel, inputs, count));
    return an_admit(call, lane_of(kernel), ticket);
}

/* ---- One evaluation ---- */

typedef struct {
    an_call *call;
    const an_kernel *kernel;
    an_items *outputs;
    an_failure own; /* why the service stopped it, which the backend would put in other words */
} evaluation;

static an_code noted(evaluation *e, an_code code) {
    if (code != ANNEAL_OK) e->own = e->call->failure;
    return code;
}

static bool should_stop(void *user) {
    evaluation *e = user;
    return noted(e, an_call_check(e->call)) != ANNEAL_OK;
}

an_code an_reserve_outputs(an_call *call, uint64_t bytes) {
    uint64_t limit = call->service->settings.max_output, wanted = call->held_bytes + bytes;
    if (wanted > limit)
        return an_refuse(call, AN_TOO_LARGE, "the outputs take more than %" PRIu64 " bytes, which is the limit", limit);
    if (wanted <= call->reserved_bytes) return ANNEAL_OK;
    AN_TRY(an_call_reserve(call, (uint64_t)((double)(wanted - call->reserved_bytes) * call->output_weight)));
    call->reserved_bytes = wanted;
    return ANNEAL_OK;
}

/* An output whose size depends on the inputs is reserved once that is known, which is before any state changes. */
static an_code expect_outputs(an_call *call, const an_kernel *kernel) {
    uint64_t bytes = 0;
    for (const an_item *output = kernel->outputs.at; output < kernel->outputs.at + kernel->outputs.count; output++)
        bytes += an_known_bytes(&output->type);
    return an_reserve_outputs(call, bytes);
}

an_code an_hold_bytes(an_call *call, uint64_t bytes) {
    AN_TRY(an_reserve_outputs(call, bytes));
    call->held_bytes += bytes;
    return ANNEAL_OK;
}

void an_note_evaluation(an_call *call, const an_kernel *kernel, double seconds) {
    call->evaluation_s = call->span.evaluation_s = seconds;
    (void)snprintf(call->span.backend, sizeof call->span.backend, "%s", kernel->shared->program->info.backend);
    if (kernel->catalog == AN_MODELS) memcpy(call->span.model, kernel->name, sizeof kernel->name);
}

static an_code take_output(evaluation *e, size_t i) {
    an_call *call = e->call;
    const an_tensor *from = &e->kernel->shared->program->outputs[i];
    an_type type = from->type;
    if (e->kernel->described) AN_TRY(an_read_as(call, &e->kernel->outputs.at[i], &type));
    uint64_t bytes = an_type_bytes(&type);
    AN_TRY(an_hold_bytes(call, bytes));
    void *data;
    AN_TRY(an_items_add_new(e->outputs, e->kernel->outputs.at[i].name, &type, &data, AN_ERROR(call)));
    an_watch watch = {.interrupted = should_stop, .user = e};
    an_copy_bytes((an_pace){&watch, 0}, data, from->data, bytes);
    return an_has_stopped(&watch) ? AN_ERROR(call)->code : ANNEAL_OK;
}

/* The state changes only if this succeeds. */
static an_code deliver(void *user, an_error *error) {
    (void)error;
    evaluation *e = user;
    for (size_t i = 0; i < e->kernel->outputs.count; i++) AN_TRY(noted(e, take_output(e, i)));
    AN_TRY(noted(e, an_call_check(e->call)));
    if (e->call->confirm) AN_TRY(noted(e, e->call->confirm(e->call, e->outputs)));
    int fate = AN_OPEN;
    if (atomic_compare_exchange_strong(&e->call->fate, &fate, AN_COMMITTED) || fate == AN_COMMITTED) return ANNEAL_OK;
    return noted(e, an_call_check(e->call));
}

static an_code run(an_call *call, an_kernel *kernel, const an_item *inputs, size_t count, an_items *outputs) {
    anneal_tensor *tensors = as_tensors(inputs, count);
    if (!tensors) return an_no_memory(AN_ERROR(call));
    evaluation e = {.call = call, .kernel = kernel, .outputs = outputs};
    an_traceparent parent = an_traceparent_of(&call->span.trace);
    an_evaluation hooks = {.traceparent = parent.text,
                           .interrupted = should_stop,
                           .deliver = deliver,
                           .user = &e,
                           .state = &kernel->state};
    double began = an_now();
    an_code code = an_program_run(kernel->shared->program, tensors, count, hooks, AN_ERROR(call));
    an_note_evaluation(call, kernel, an_now() - began);
    if (e.own.error.code != ANNEAL_OK) call->failure = e.own;
    an_account(kernel, code, call->evaluation_s);
    free(tensors);
    return code;
}

an_code an_execute(an_ticket *ticket, an_kernel *kernel, const an_item *inputs, size_t count, an_items *outputs) {
    an_call *call = ticket->call;
    an_code code = an_await_turn(ticket);
    if (code == ANNEAL_OK) code = expect_outputs(call, kernel);
    if (code == ANNEAL_OK) code = run(call, kernel, inputs, count, outputs);
    an_leave(ticket);
    if (code != ANNEAL_OK) an_discard(call, outputs);
    return code;
}

an_code an_evaluate(an_call *call, an_kernel *kernel, const an_item *inputs, size_t count, an_items *outputs) {
    if (call->service->fleet) {
        AN_TRY(expect_outputs(call, kernel));
        return an_fleet_evaluate(call, kernel, inputs, count, outputs);
    }
    an_ticket ticket;
    AN_TRY(an_accept(call, kernel, inputs, count, &ticket));
    return an_execute(&ticket, kernel, inputs, count, outputs);
}

void an_discard(an_call *call, an_items *outputs) {
    call->held_bytes -= an_items_bytes(outputs);
    an_items_free(outputs);
}

an_code an_reset(an_call *call, an_kernel *kernel) {
    if (!kernel->state_bytes) return ANNEAL_OK;
    an_ticket ticket;
    an_line_up(call, lane_of(kernel), &ticket);
    an_code code = an_await_turn(&ticket);
    if (code == ANNEAL_OK) an_program_forget(kernel->shared->program, &kernel->state);
    an_leave(&ticket);
    return code;
}

/* ---- Batches ---- */

static an_code check_batch(an_call *call, const an_kernel *kernel, const an_items *inputs, size_t each) {
    if (!inputs->count) return an_malformed(call, "inputs", "a batch needs at least one");
    if (!each || inputs->count % each)
        return an_malformed(call, "inputs_per_item", "it is %zu, expected a divisor of the %zu inputs", each,
                            inputs->count);
    if (inputs->count / each > AN_LARGEST_BATCH)
        return an_refuse(call, AN_TOO_LARGE, "the batch has %zu items, and the most is %d", inputs->count / each,
                         AN_LARGEST_BATCH);
    size_t takes = kernel->shared->program->info.input_count;
    if (each != takes)
        return an_malformed(call, "inputs_per_item", "it is %zu, but the function takes %zu", each, takes);
    return ANNEAL_OK;
}

an_code an_evaluate_batch(an_call *call, an_kernel *kernel, const an_items *inputs, size_t inputs_per_item,
                          an_item_fn *on_item, void *user) {
    AN_TRY(check_batch(call, kernel, inputs, inputs_per_item));
    for (size_t first = 0; first < inputs->count; first += inputs_per_item) {
        an_items outputs = {0};
        an_code code = an_evaluate(call, kernel, inputs->at + first, inputs_per_item, &outputs);
        an_reason reason = code == ANNEAL_OK ? AN_BY_CODE : an_reason_of(&call->failure);
        if (reason == AN_ABANDONED || (!first && (reason == AN_BUSY || reason == AN_LATE || reason == AN_ABSENT)))
            return code;
        on_item(code == ANNEAL_OK ? &outputs : NULL, user);
        an_items_free(&outputs); /* they still count, since the answer holds them */
        an_forget_failure(call);
    }
    return ANNEAL_OK;
}
