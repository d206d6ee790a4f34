#include "mil/port/boundary.h"

#include <stdlib.h>

#include "ir/builder.h"
#include "mil/scope.h"

/* A value, or NULL, for each id that existed when the table was made. */
typedef struct {
    an_value **values;
    size_t count;
} table;

static an_value *look_up(const table *t, an_value *value) {
    return value->id < t->count && t->values[value->id] ? t->values[value->id] : value;
}

static an_builder at_the_end(an_func *func) {
    an_builder b = {.func = func, .tail = &func->ops};
    while (*b.tail) b.tail = &(*b.tail)->next;
    return b;
}

static an_code outcome(const an_builder *b, an_error *error) {
    return an_builder_failed(b) ? an_fail(error, b->error.code, "%s", b->error.message) : ANNEAL_OK;
}

/* ---- States ---- */

static bool thread_state(an_builder *b, an_op *op, void *user) {
    table *latest = user;
    an_value *state = an_op_arg(op, "input");
    if (op->kind == AN_OP_WRITE_STATE) latest->values[state->id] = an_op_arg(op, "data");
    if (op->kind == AN_OP_READ_STATE) an_define(b, op->results, look_up(latest, state));
    return op->kind == AN_OP_WRITE_STATE || op->kind == AN_OP_READ_STATE;
}

static const char *unused_name(an_builder *b, const an_scope *taken, const char *stem) {
    an_buffer name = {0};
    an_buffer_printf(&name, "%s_next", stem);
    while (!name.failed && an_scope_find(taken, name.data, name.length)) an_buffer_add_text(&name, "_");
    char *kept = an_builder_alloc(b, name.length + 1);
    if (name.failed) (void)an_no_memory(&b->error);
    if (kept && !name.failed) memcpy(kept, name.data, name.length);
    an_buffer_free(&name);
    return kept;
}

static bool list_names(const an_func *func, an_scope *taken) {
    for (size_t i = 0; i < func->input_count; i++)
        if (!an_scope_define(taken, func->inputs[i])) return false;
    for (an_op *op = func->ops; op; op = op->next)
        for (size_t i = 0; i < op->result_count; i++)
            if (!an_scope_define(taken, &op->results[i])) return false;
    return true;
}

/* The Neural Engine refuses a final identity, and takes a product with 1. */
static an_value *copy_of(an_builder *b, an_value *value) {
    if (!an_dtype_is_float(value->type.dtype)) return AN_EMIT(b, AN_OP_IDENTITY, {"x", value});
    return AN_BINARY(b, MUL, value, an_scalar(b, value->type.dtype, 1));
}

static an_code add_state_outputs(an_func *func, const table *latest, an_buffer *notes, an_error *error) {
    an_builder b = at_the_end(func);
    an_scope taken = {0};
    an_value **outputs = an_builder_alloc(&b, (func->output_count + func->input_count) * sizeof(an_value *));
    if (!outputs || !list_names(func, &taken)) (void)an_no_memory(&b.error);
    if (outputs) func->outputs = memcpy(outputs, func->outputs, func->output_count * sizeof(an_value *));
    for (size_t i = 0; i < func->input_count && !an_builder_failed(&b); i++) {
        an_value *state = func->inputs[i];
        if (!latest->values[state->id]) continue;
        an_value *next = copy_of(&b, latest->values[state->id]);
        if (!next) continue;
        next->name = unused_name(&b, &taken, state->name);
        if (!next->name) continue;
        func->outputs[func->output_count++] = next;
        an_buffer_printf(notes, "the state %s is now an input: pass zeros at first, and then the output %s\n",
                         state->name, next->name);
    }
    an_scope_free(&taken);
    return outcome(&b, error);
}

an_code an_port_states(an_func *func, an_buffer *notes, an_error *error) {
    table latest = {calloc(func->value_count + 1, sizeof(an_value *)), func->value_count};
    if (!latest.values) return an_no_memory(error);
    for (size_t i = 0; i < func->input_count; i++) {
        if (func->inputs[i]->type.state) latest.values[func->inputs[i]->id] = func->inputs[i];
        func->inputs[i]->type.state = false;
    }
    an_code code = an_rewrite(func, thread_state, &latest, error);
    if (code == ANNEAL_OK) code = add_state_outputs(func, &latest, notes, error);
    free(latest.values);
    return code;
}

/* ---- fp16 ---- */

static void note_narrowing(an_buffer *notes, const char *role, const an_value *value) {
    an_buffer_printf(notes, "the %s %s is now %s: ", role, value->name, an_type_format(&value->type).text);
    size_t bytes = an_type_is_fixed(&value->type) ? an_type_bytes(&value->type) : 0;
    if (an_type_is_fixed(&value->type))
        an_buffer_printf(notes, "%zu bytes, not %zu\n", bytes, 2 * bytes);
    else
        an_buffer_add_text(notes, "2 bytes an element, not 4\n");
}

static void replace_arguments(an_op *op, void *user) {
    for (an_arg *arg = op->args; arg < op->args + op->arg_count; arg++) arg->value = look_up(user, arg->value);
    for (an_block *block = op->blocks; block; block = block->next)
        for (size_t i = 0; i < block->output_count; i++) block->outputs[i] = look_up(user, block->outputs[i]);
}

/* Each input gets a cast back to fp32, for the operations that need that. Where the program cast it to fp16, the input
 * itself is used, and pruning then removes both casts. */
static void narrow_inputs(an_builder *b, table *instead, an_buffer *notes) {
    an_func *func = b->func;
    an_op *first = func->ops;
    for (size_t i = 0; i < func->input_count; i++) {
        an_value *input = func->inputs[i];
        if (input->type.dtype != AN_FP32 || input->type.state) continue;
        input->type.dtype = AN_FP16;
        instead->values[input->id] = an_cast(b, input, AN_FP32);
        note_narrowing(notes, "input", input);
    }
    for (an_op *op = first; op; op = op->next) {
        an_value *x = op->kind == AN_OP_CAST ? an_op_arg(op, "x") : NULL;
        if (x && !x->op && look_up(instead, x) != x && op->results->type.dtype == AN_FP16)
            instead->values[op->results->id] = x;
    }
    an_each_op(first, replace_arguments, instead);
}

/* The fp16 value swaps names with the output. `taken` has the values that must keep their names, which are copied. */
static an_value *narrow_output(an_builder *b, an_value *output, table *taken) {
    const an_op *cast = an_value_from(output, AN_OP_CAST);
    an_value *narrow = cast ? an_op_arg(cast, "x") : NULL;
    if (!narrow || narrow->type.dtype != AN_FP16)
        narrow = an_cast(b, output, AN_FP16);
    else if (!narrow->op || narrow->op->is_inline || narrow->id >= taken->count || taken->values[narrow->id])
        narrow = copy_of(b, narrow);
    if (!narrow) return output;
    if (narrow->id < taken->count) taken->values[narrow->id] = narrow;
    an_value swapped = *output;
    output->name = narrow->name;
    narrow->name = swapped.name;
    if (narrow->id >= taken->count) { /* ids are swapped too, so that the builder's name is replaced later */
        output->id = narrow->id;
        narrow->id = swapped.id;
    }
    return narrow;
}

static void narrow_outputs(an_builder *b, table *taken, an_buffer *notes) {
    an_func *func = b->func;
    for (size_t i = 0; i < func->output_count; i++) taken->values[func->outputs[i]->id] = func->outputs[i];
    for (size_t i = 0; i < func->output_count; i++) {
        an_value *output = func->outputs[i];
        if (output->type.dtype != AN_FP32 || output->type.state) continue;
        an_value *narrow = narrow_output(b, output, taken);
        for (size_t j = i; j < func->output_count; j++)
            if (func->outputs[j] == output) func->outputs[j] = narrow;
        note_narrowing(notes, "output", narrow);
    }
}

an_code an_port_fp16_io(an_func *func, an_buffer *notes, an_error *error) {
    table scratch = {calloc(func->value_count + 1, sizeof(an_value *)), func->value_count};
    if (!scratch.values) return an_no_memory(error);
    an_builder start = {.func = func, .tail = &func->ops};
    narrow_inputs(&start, &scratch, notes);
    memset(scratch.values, 0, scratch.count * sizeof(an_value *));
    an_builder end = at_the_end(func);
    if (!an_builder_failed(&start)) narrow_outputs(&end, &scratch, notes);
    free(scratch.values);
    AN_TRY(outcome(&start, error));
    return outcome(&end, error);
}
