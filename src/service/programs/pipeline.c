#include "service/programs/pipeline.h"

#include <stdio.h>
#include <stdlib.h>

#include "service/core/admission.h"
#include "service/programs/catalog.h"
#include "service/programs/evaluate.h"
#include "service/programs/lease.h"
#include "service/programs/lease_internal.h"
#include "service/programs/outputs.h"

/* A tensor that steps can be wired to. It has no bytes until its step has run, nor after its last use. */
typedef struct {
    an_item item;
    size_t uses;
    bool made;            /* by a step, so that its bytes count against the call's limit */
    size_t uses_foreseen; /* those that most_held has passed */
} tensor_link;

typedef struct {
    an_lease *lease;
    tensor_link *outputs;
} stage;

typedef struct {
    an_call *call;
    an_pipeline *pipeline;
    stage stages[AN_MOST_STEPS];
    an_table links;
    an_arena arena;
} plan;

/* ---- Checking ---- */

static an_code add_link(plan *p, tensor_link *l, const char *name, const an_item *from) {
    if (an_table_get(&p->links, name))
        return an_malformed(p->call, "name", "two tensors would be named \"%.130s\"", name);
    AN_TRY(an_item_copy(&l->item, name, from, AN_ERROR(p->call)));
    if (an_table_put(&p->links, name, l)) return ANNEAL_OK;
    an_item_free(&l->item);
    return an_no_memory(AN_ERROR(p->call));
}

static an_code add_input(plan *p, const an_item *input) {
    if (!input->name) return an_malformed(p->call, "name", "a pipeline's input needs one, for steps to refer to");
    tensor_link *l = an_arena_alloc(&p->arena, sizeof *l);
    return l ? add_link(p, l, input->name, input) : an_no_memory(AN_ERROR(p->call));
}

static an_code use(plan *p, const char *name) {
    tensor_link *l = an_table_get(&p->links, name);
    if (!l)
        return an_refuse(p->call, AN_MALFORMED, "\"%.130s\" is neither an input nor STEP.OUTPUT of an earlier step",
                         name);
    l->uses++;
    return ANNEAL_OK;
}

/* The step's inputs as they now are, borrowed. NULL if memory ran out. */
static an_item *gather(plan *p, const an_pipeline_step *step) {
    an_item *inputs = an_arena_alloc(&p->arena, step->wire_count * sizeof *inputs);
    if (!inputs) return NULL;
    for (size_t i = 0; i < step->wire_count; i++) {
        inputs[i] = ((const tensor_link *)an_table_get(&p->links, step->wires[i].from))->item;
        inputs[i].name = (char *)step->wires[i].input;
    }
    return inputs;
}

static an_code find_lease(an_call *call, const an_pipeline_step *step, an_lease **out) {
    if (step->model) return an_in_field(call, an_catalog_find(call, AN_CATALOG_MODELS, step->model, out), "model");
    if (step->kernel_id)
        return an_in_field(call, an_catalog_find(call, AN_CATALOG_KERNELS, step->kernel_id, out), "kernel_id");
    return an_lease_new(call, &step->source, NULL, out);
}

static an_code add_outputs(plan *p, size_t index) {
    stage *s = &p->stages[index];
    const an_items *outputs = &s->lease->outputs;
    const char *given = p->pipeline->steps[index].name;
    char number[24];
    (void)snprintf(number, sizeof number, "%zu", index);
    s->outputs = an_arena_alloc(&p->arena, outputs->count * sizeof *s->outputs);
    an_code code = s->outputs ? ANNEAL_OK : an_no_memory(AN_ERROR(p->call));
    for (size_t i = 0; code == ANNEAL_OK && i < outputs->count; i++) {
        an_buffer name = {0};
        an_buffer_printf(&name, "%s.%s", given ? given : number, outputs->at[i].name);
        s->outputs[i].made = true;
        code = name.failed ? an_no_memory(AN_ERROR(p->call)) : add_link(p, &s->outputs[i], name.data, &outputs->at[i]);
        an_buffer_free(&name);
    }
    return code;
}

static an_code add_step(plan *p, size_t index) {
    const an_pipeline_step *step = &p->pipeline->steps[index];
    if (step->name && strlen(step->name) > AN_LONGEST_NAME)
        return an_malformed(p->call, "name", "expected at most %d bytes", AN_LONGEST_NAME);
    AN_TRY(find_lease(p->call, step, &p->stages[index].lease));
    for (size_t i = 0; i < step->wire_count; i++) AN_TRY(an_in_field(p->call, use(p, step->wires[i].from), "inputs"));
    const an_item *inputs = gather(p, step);
    if (!inputs) return an_no_memory(AN_ERROR(p->call));
    AN_TRY(an_lease_check_inputs(p->call, p->stages[index].lease, inputs, step->wire_count));
    return add_outputs(p, index);
}

static size_t result_count(const plan *p) {
    const an_pipeline *pipeline = p->pipeline;
    return pipeline->outputs ? pipeline->output_count : p->stages[pipeline->step_count - 1].lease->outputs.count;
}

static const char *result_name(const plan *p, size_t i) {
    const an_pipeline *pipeline = p->pipeline;
    return pipeline->outputs ? pipeline->outputs[i] : p->stages[pipeline->step_count - 1].outputs[i].item.name;
}

/* A tensor that was asked for twice would be sent twice, and be counted once. */
static an_code add_results(plan *p) {
    an_table seen = {0};
    an_code code = ANNEAL_OK;
    for (size_t i = 0; code == ANNEAL_OK && i < result_count(p); i++) {
        const char *name = result_name(p, i);
        code = an_table_get(&seen, name) ? an_refuse(p->call, AN_MALFORMED, "it is asked for twice") : use(p, name);
        if (code == ANNEAL_OK && !an_table_put(&seen, name, p)) code = an_no_memory(AN_ERROR(p->call));
        code = an_in_item(p->call, code, "outputs", i);
    }
    an_table_free(&seen);
    return code;
}

static an_code check(plan *p) {
    const an_pipeline *pipeline = p->pipeline;
    for (size_t i = 0; i < pipeline->inputs.count; i++)
        AN_TRY(an_in_item(p->call, add_input(p, &pipeline->inputs.at[i]), "inputs", i));
    for (size_t i = 0; i < pipeline->step_count; i++) AN_TRY(an_in_item(p->call, add_step(p, i), "steps", i));
    return add_results(p);
}

/* ---- Running ---- */

static void free_if_unused(an_call *call, tensor_link *l) {
    if (l->uses || !l->made || !l->item.bytes) return;
    call->held_bytes -= l->item.bytes->length;
    an_bytes_release(l->item.bytes);
    l->item.bytes = NULL;
}

static an_code run_step(plan *p, size_t index) {
    an_pipeline_step *step = &p->pipeline->steps[index];
    const stage *s = &p->stages[index];
    const an_item *inputs = gather(p, step);
    an_items outputs = {0};
    if (!inputs) return an_no_memory(AN_ERROR(p->call));
    AN_TRY(an_evaluate(p->call, s->lease, inputs, step->wire_count, &outputs));
    step->seconds = p->call->evaluation_s;
    (void)snprintf(step->backend, sizeof step->backend, "%s", an_lease_info(s->lease)->backend);
    for (size_t i = 0; i < outputs.count; i++) {
        s->outputs[i].item.type = outputs.at[i].type;
        s->outputs[i].item.bytes = outputs.at[i].bytes;
        outputs.at[i].bytes = NULL;
        free_if_unused(p->call, &s->outputs[i]);
    }
    an_items_free(&outputs);
    for (size_t i = 0; i < step->wire_count; i++) {
        tensor_link *l = an_table_get(&p->links, step->wires[i].from);
        l->uses--;
        free_if_unused(p->call, l);
    }
    return ANNEAL_OK;
}

/* The most that the steps' outputs hold at one time, as far as their sizes are known. */
static uint64_t most_held(const plan *p) {
    uint64_t held = 0, most = 0;
    for (size_t i = 0; i < p->pipeline->step_count; i++) {
        const an_pipeline_step *step = &p->pipeline->steps[i];
        const stage *s = &p->stages[i];
        uint64_t unused = 0;
        for (tensor_link *l = s->outputs; l < s->outputs + s->lease->outputs.count; l++) {
            held += an_outputs_known_bytes(&l->item.type);
            if (!l->uses) unused += an_outputs_known_bytes(&l->item.type);
        }
        most = an_max(most, held);
        held -= unused;
        for (size_t w = 0; w < step->wire_count; w++) {
            tensor_link *l = an_table_get(&p->links, step->wires[w].from);
            l->uses_foreseen++;
            if (l->made && l->uses_foreseen == l->uses) held -= an_outputs_known_bytes(&l->item.type);
        }
    }
    return most;
}

/* Before the first step, so that none runs in vain. An input that is among the results counts as an output. */
static an_code reserve(plan *p) {
    for (size_t i = 0; i < result_count(p); i++) {
        const tensor_link *l = an_table_get(&p->links, result_name(p, i));
        if (!l->made) AN_TRY(an_in_field(p->call, an_outputs_hold(p->call, l->item.bytes->length), "outputs"));
    }
    return an_outputs_reserve(p->call, most_held(p));
}

static an_code run(plan *p, an_items *outputs) {
    an_call *call = p->call;
    AN_TRY(reserve(p));
    for (size_t i = 0; i < p->pipeline->step_count; i++) {
        an_code code = run_step(p, i);
        if (code != ANNEAL_OK && i) an_error_prefix(AN_ERROR(call), "the steps before it have run");
        AN_TRY(an_in_item(call, code, "steps", i));
    }
    for (size_t i = 0; i < result_count(p); i++) {
        const tensor_link *l = an_table_get(&p->links, result_name(p, i));
        AN_TRY(an_items_add(outputs, l->item.name, &l->item, AN_ERROR(call)));
    }
    return ANNEAL_OK;
}

an_code an_pipeline_run(an_call *call, an_pipeline *pipeline, an_items *outputs) {
    if (pipeline->step_count < 1 || pipeline->step_count > AN_MOST_STEPS)
        return an_malformed(call, "steps", "it has %zu items, expected 1 to %d", pipeline->step_count, AN_MOST_STEPS);
    AN_TRY(an_admission_check_room(call));
    plan p = {.call = call, .pipeline = pipeline};
    an_code code = check(&p);
    if (code == ANNEAL_OK) code = run(&p, outputs);
    for (void *at = an_table_first(&p.links); at; at = an_table_next(&p.links, at))
        an_item_free(&((tensor_link *)an_table_value(at))->item);
    for (size_t i = 0; i < pipeline->step_count; i++) an_lease_release(p.stages[i].lease);
    an_table_free(&p.links);
    an_arena_free(&p.arena);
    return code;
}
