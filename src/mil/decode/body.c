#include "mil/decode/body.h"

#include <string.h>

#include "mil/decode/names.h"
#include "mil/decode/values.h"

enum { INPUTS = 1 }; /* of a Function and of a Block */
enum { BLOCK_OUTPUTS = 2, BLOCK_OPS = 3, NAMED_NAME = 1, NAMED_TYPE = 2 };
enum { OP_TYPE = 1, OP_ARGS = 2, OP_RESULTS = 3, OP_BLOCKS = 4, OP_ATTRIBUTES = 5 };
enum { ARG_BINDINGS = 1, BINDING_NAME = 1, BINDING_VALUE = 2 };

static an_code decode_block(an_mil_decoder *decoder, an_proto message, an_block *block, int depth);

static an_code declare(an_mil_decoder *decoder, an_proto message, an_value *value) {
    decoder->subject = NULL;
    AN_TRY(an_decode_name(decoder, an_proto_get(message, NAMED_NAME), &value->name));
    decoder->subject = value->name;
    AN_TRY(an_decode_type(decoder, an_proto_get(message, NAMED_TYPE), &value->type));
    decoder->subject = NULL;
    return ANNEAL_OK;
}

static an_code define(an_mil_decoder *decoder, an_value *value) {
    if (an_scope_find(&decoder->scope, value->name, strlen(value->name)))
        return an_fail(decoder->error, ANNEAL_INVALID, "%.80s is defined twice", value->name);
    value->id = decoder->func->value_count++;
    return an_scope_define(&decoder->scope, value) ? ANNEAL_OK : an_no_memory(decoder->error);
}

static an_code resolve(an_mil_decoder *decoder, an_proto text, an_value **out) {
    *out = text.at ? an_scope_find(&decoder->scope, (const char *)text.at, an_proto_length(text)) : NULL;
    if (*out) return ANNEAL_OK;
    const char *name;
    AN_TRY(an_decode_name(decoder, text, &name));
    return an_fail(decoder->error, ANNEAL_INVALID, "%.80s is not defined", name);
}

static an_code decode_inputs(an_mil_decoder *decoder, an_proto message, an_value ***inputs, size_t *count) {
    AN_TRY(an_decode_alloc(decoder, an_proto_count(message, INPUTS), sizeof(an_value *), inputs));
    for (an_proto named; an_proto_each(&message, INPUTS, &named);) {
        an_value **input = &(*inputs)[*count];
        AN_TRY(an_decode_alloc(decoder, 1, sizeof **input, input));
        AN_TRY(declare(decoder, named, *input));
        AN_TRY(define(decoder, *input));
        *count += 1;
    }
    return ANNEAL_OK;
}

/* The operations of the block that is being read. */
typedef struct {
    an_op **end; /* where the next one goes */
} op_list;

static void append(op_list *list, an_op *op) {
    *list->end = op;
    list->end = &op->next;
}

static an_code add_inline(an_mil_decoder *decoder, an_proto message, an_arg *arg, op_list *list) {
    an_op *op;
    AN_TRY(an_decode_alloc(decoder, 1, sizeof *op, &op));
    AN_TRY(an_decode_alloc(decoder, 1, sizeof *arg->value, &arg->value));
    *op = (an_op){.kind = AN_OP_CONST, .results = arg->value, .result_count = 1, .is_inline = true};
    *arg->value = (an_value){.name = arg->name, .op = op, .id = decoder->func->value_count};
    decoder->func->value_count++;
    append(list, op);
    return an_decode_constant(decoder, message, &arg->value->type, &op->data);
}

static an_code add_bindings(an_mil_decoder *decoder, an_decode_entry entry, an_op *op, op_list *list) {
    for (an_proto binding; an_proto_each(&entry.value, ARG_BINDINGS, &binding);) {
        an_arg *arg = &op->args[op->arg_count++];
        arg->name = entry.name;
        an_proto constant = an_proto_get(binding, BINDING_VALUE);
        if (constant.at)
            AN_TRY(add_inline(decoder, constant, arg, list));
        else
            AN_TRY(resolve(decoder, an_proto_get(binding, BINDING_NAME), &arg->value));
    }
    return ANNEAL_OK;
}

static an_code set_value(an_mil_decoder *decoder, an_proto message, an_op *op) {
    an_type type;
    AN_TRY(an_decode_constant(decoder, message, &type, &op->data));
    if (op->result_count != 1)
        return an_fail(decoder->error, ANNEAL_INVALID, "a const has one result, not %zu", op->result_count);
    if (an_type_equal(&type, &op->results[0].type)) return ANNEAL_OK;
    return an_fail(decoder->error, ANNEAL_INVALID, "%.80s is declared %s, but its value is %s", op->results[0].name,
                   an_type_format(&op->results[0].type).text, an_type_format(&type).text);
}

/* The ios16 constexpr operations have their operands among the attributes, so those become arguments too. */
static an_code add_attribute(an_mil_decoder *decoder, an_decode_entry entry, an_op *op, op_list *list) {
    if (op->kind == AN_OP_CONST && strcmp(entry.name, "val") == 0) return set_value(decoder, entry.value, op);
    if (!an_op_is(op->kind, AN_CONSTEXPR) || strcmp(entry.name, "name") == 0) return ANNEAL_OK;
    an_arg *arg = &op->args[op->arg_count++];
    arg->name = entry.name;
    return add_inline(decoder, entry.value, arg, list);
}

static an_code decode_arguments(an_mil_decoder *decoder, an_proto message, an_op *op, op_list *list) {
    an_decode_entry *args, *attributes;
    size_t arg_count, attribute_count;
    AN_TRY(an_decode_map(decoder, message, OP_ARGS, &args, &arg_count));
    AN_TRY(an_decode_map(decoder, message, OP_ATTRIBUTES, &attributes, &attribute_count));
    size_t most = attribute_count;
    for (size_t i = 0; i < arg_count; i++) most += an_proto_count(args[i].value, ARG_BINDINGS);
    AN_TRY(an_decode_alloc(decoder, most, sizeof *op->args, &op->args));
    for (size_t i = 0; i < arg_count; i++) {
        decoder->subject = args[i].name;
        AN_TRY(add_bindings(decoder, args[i], op, list));
    }
    for (size_t i = 0; i < attribute_count; i++) {
        decoder->subject = attributes[i].name;
        AN_TRY(add_attribute(decoder, attributes[i], op, list));
    }
    decoder->subject = NULL;
    if (op->kind == AN_OP_CONST && !op->data.bytes && !op->data.blob.path)
        return an_fail(decoder->error, ANNEAL_INVALID, "the attribute val is missing");
    return ANNEAL_OK;
}

static an_code decode_nested(an_mil_decoder *decoder, an_proto message, an_op *op, int depth) {
    an_block **link = &op->blocks;
    for (an_proto block; an_proto_each(&message, OP_BLOCKS, &block); link = &(*link)->next) {
        if (op->kind != AN_OP_OTHER) return an_fail(decoder->error, ANNEAL_INVALID, "it takes no blocks");
        if (depth == AN_MAX_BLOCK_DEPTH)
            return an_fail(decoder->error, ANNEAL_LIMIT, "blocks are nested more than %d deep", AN_MAX_BLOCK_DEPTH);
        AN_TRY(an_decode_alloc(decoder, 1, sizeof **link, link));
        size_t outer = an_scope_mark(&decoder->scope);
        AN_TRY(decode_block(decoder, block, *link, depth + 1));
        an_scope_forget(&decoder->scope, outer);
        decoder->operation = op->other;
    }
    return ANNEAL_OK;
}

static an_code decode_op(an_mil_decoder *decoder, an_proto message, op_list *list, int depth) {
    an_op *op;
    AN_TRY(an_decode_alloc(decoder, 1, sizeof *op, &op));
    AN_TRY(an_decode_name(decoder, an_proto_get(message, OP_TYPE), &decoder->operation));
    if (strcmp(decoder->operation, "classify") == 0)
        return an_fail(decoder->error, ANNEAL_UNSUPPORTED,
                       "a classifier's labels are not tensors; convert the model without classifier_config");
    op->kind = an_op_find(decoder->operation, strlen(decoder->operation));
    if (op->kind == AN_OP_OTHER) op->other = decoder->operation;
    AN_TRY(an_decode_alloc(decoder, an_proto_count(message, OP_RESULTS), sizeof *op->results, &op->results));
    for (an_proto rest = message, named; an_proto_each(&rest, OP_RESULTS, &named); op->result_count++) {
        op->results[op->result_count].op = op;
        AN_TRY(declare(decoder, named, &op->results[op->result_count]));
    }
    AN_TRY(decode_arguments(decoder, message, op, list));
    AN_TRY(decode_nested(decoder, message, op, depth));
    for (size_t i = 0; i < op->result_count; i++) AN_TRY(define(decoder, &op->results[i]));
    append(list, op);
    decoder->operation = NULL;
    return ANNEAL_OK;
}

static an_code decode_block(an_mil_decoder *decoder, an_proto message, an_block *block, int depth) {
    AN_TRY(decode_inputs(decoder, message, &block->inputs, &block->input_count));
    op_list list = {.end = &block->ops};
    for (an_proto rest = message, op; an_proto_each(&rest, BLOCK_OPS, &op);)
        AN_TRY(decode_op(decoder, op, &list, depth));
    decoder->subject = "outputs";
    AN_TRY(an_decode_alloc(decoder, an_proto_count(message, BLOCK_OUTPUTS), sizeof(an_value *), &block->outputs));
    for (an_proto name; an_proto_each(&message, BLOCK_OUTPUTS, &name); block->output_count++)
        AN_TRY(resolve(decoder, name, &block->outputs[block->output_count]));
    decoder->subject = NULL;
    return ANNEAL_OK;
}

an_code an_decode_body(an_mil_decoder *decoder, an_proto function, an_proto block) {
    an_func *func = decoder->func;
    AN_TRY(decode_inputs(decoder, function, &func->inputs, &func->input_count));
    if (an_proto_count(block, INPUTS)) return an_fail(decoder->error, ANNEAL_INVALID, "its body has inputs of its own");
    an_block body = {0};
    AN_TRY(decode_block(decoder, block, &body, 0));
    func->ops = body.ops;
    func->outputs = body.outputs;
    func->output_count = body.output_count;
    return ANNEAL_OK;
}
