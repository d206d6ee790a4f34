#include "server/compute/pipeline.h"

#include "server/compute/read_source.h"
#include "server/compute/read_tensors.h"
#include "server/compute/write_tensors.h"
#include "server/http/fields.h"
#include "server/http/reply.h"
#include "service/programs/pipeline.h"

static an_code read_wire(an_exchange *x, const json_t *item, size_t index, void *wires) {
    return an_fields_as_text(x, item, &((an_pipeline_wire *)wires)[index].from);
}

/* A step's inputs are an object by the function's input names, or an array in their order. */
static an_code read_wires(an_exchange *x, const json_t *object, an_pipeline_step *step) {
    json_t *inputs = an_json_given(object, "inputs");
    step->wire_count = json_object_size(inputs) + json_array_size(inputs);
    step->wires = an_arena_alloc(&x->arena, step->wire_count * sizeof *step->wires);
    if (!step->wires) return an_exchange_no_memory(x);
    if (json_is_array(inputs)) return an_fields_each(x, object, "inputs", read_wire, step->wires);
    if (!json_is_object(inputs)) return an_malformed(&x->call, "inputs", "expected an object or an array");
    an_pipeline_wire *wire = step->wires;
    const json_t *from;
    const char *name;
    json_object_foreach(inputs, name, from) {
        wire->input = name;
        an_code code = an_in_field(&x->call, an_fields_as_text(x, from, &wire->from), name);
        AN_TRY(an_in_field(&x->call, code, "inputs"));
        wire++;
    }
    return ANNEAL_OK;
}

static an_code read_step(an_exchange *x, const json_t *item, size_t index, void *steps) {
    an_pipeline_step *step = (an_pipeline_step *)steps + index;
    const char *optional =
        an_json_given(item, "mil") ? "name kernel_id model mil " AN_COMPUTE_SOURCE_FIELDS : "name kernel_id model mil";
    AN_TRY(an_fields_expect(x, item, "inputs", optional));
    AN_TRY(an_fields_expect_one(x, item, "kernel_id model mil"));
    AN_TRY(an_fields_text(x, item, "name", &step->name));
    AN_TRY(an_fields_text(x, item, "kernel_id", &step->kernel_id));
    AN_TRY(an_fields_text(x, item, "model", &step->model));
    AN_TRY(an_compute_read_source(x, item, &step->source));
    return read_wires(x, item, step);
}

static json_t *steps_json(const an_pipeline *pipeline) {
    json_t *list = json_array();
    for (size_t i = 0; i < pipeline->step_count; i++) {
        const an_pipeline_step *step = &pipeline->steps[i];
        list = an_json_push(list, json_pack("{s:o, s:s, s:f}", "name",
                                            step->name ? json_string(step->name) : json_sprintf("%zu", i), "backend",
                                            step->backend, "evaluation_s", step->seconds));
    }
    return list;
}

static an_code run(an_exchange *x, an_pipeline *pipeline) {
    AN_TRY(an_fields_each(x, x->json, "steps", read_step, pipeline->steps));
    AN_TRY(an_fields_texts(x, x->json, "outputs", &pipeline->outputs, &pipeline->output_count));
    AN_TRY(an_pipeline_run(&x->call, pipeline, &x->outputs));
    an_http_write_open(x, json_pack("{s:o}", "steps", steps_json(pipeline)));
    return an_compute_write_outputs(x, &x->outputs);
}

an_code an_compute_pipeline(an_exchange *x) {
    AN_TRY(an_fields_expect(x, x->json, "steps", "inputs outputs"));
    AN_TRY(an_compute_get_inputs(x, x->json, &x->inputs));
    an_pipeline pipeline = {.inputs = x->inputs, .step_count = json_array_size(an_json_given(x->json, "steps"))};
    pipeline.steps = an_arena_alloc(&x->arena, pipeline.step_count * sizeof *pipeline.steps);
    if (!pipeline.steps) return an_exchange_no_memory(x);
    an_code code = run(x, &pipeline);
    for (size_t i = 0; i < pipeline.step_count; i++) an_items_free(&pipeline.steps[i].source.weights);
    return code;
}
