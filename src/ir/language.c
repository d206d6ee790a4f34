#include "ir/language.h"

#define TOKEN_COUNT AN_SYMBOL(0)
#define ROW_COUNT AN_SYMBOL(1)
#define POSITION_COUNT AN_SYMBOL(2)

an_language_inputs an_language_begin(an_builder *builder) {
    an_language_inputs inputs;
    inputs.tokens = an_input(builder, "tokens", AN_TENSOR(AN_INT32, TOKEN_COUNT));
    inputs.positions = an_input(builder, "positions", AN_TENSOR(AN_INT32, TOKEN_COUNT));
    inputs.rows = an_input(builder, "rows", AN_TENSOR(AN_INT32, ROW_COUNT));
    return inputs;
}

an_value *an_language_kv_cache(an_builder *builder, const char *name, int32_t kv_heads, int32_t head_size,
                               int32_t window) {
    an_type type = AN_TENSOR(AN_FP16, POSITION_COUNT, 2, kv_heads, head_size);
    type.state = true;
    type.state_kind = window ? AN_STATE_WINDOW : AN_STATE_PAGED;
    type.window = window;
    return an_input(builder, name, type);
}

an_value *an_language_attention(an_builder *builder, const an_language_inputs *inputs, an_attention_args args) {
    an_value *scale = an_float(builder, args.scale);
    return AN_EMIT(builder, AN_OP_ATTENTION, {"query", args.query}, {"key", args.key}, {"value", args.value},
                   {"cache", args.cache}, {"positions", inputs->positions}, {"scale", scale});
}

an_value *an_language_output(an_builder *builder, const char *name, an_value *value) {
    char *copy = an_builder_alloc(builder, strlen(name) + 1);
    if (!copy || !value) return NULL;
    value->name = strcpy(copy, name);
    return value;
}

an_language_inputs an_language_inputs_of(const an_func *func) {
    return (an_language_inputs){.tokens = an_func_input(func, "tokens"),
                                .positions = an_func_input(func, "positions"),
                                .rows = an_func_input(func, "rows")};
}

an_value *an_language_output_of(const an_func *func, const char *name) {
    for (size_t i = 0; i < func->output_count; i++)
        if (strcmp(func->outputs[i]->name, name) == 0) return func->outputs[i];
    return NULL;
}

static bool is_index_list(const an_value *input) {
    if (!input) return false;
    const an_type *type = &input->type;
    return type->dtype == AN_INT32 && !type->state && type->rank == 1 && an_dim_is_symbol(type->dims[0]);
}

static an_code check_inputs(const an_func *func, an_error *error) {
    an_language_inputs inputs = an_language_inputs_of(func);
    bool present = is_index_list(inputs.tokens) && is_index_list(inputs.positions) && is_index_list(inputs.rows);
    if (!present || !an_type_equal(&inputs.tokens->type, &inputs.positions->type) ||
        an_type_equal(&inputs.tokens->type, &inputs.rows->type))
        return an_fail(
            error, ANNEAL_UNSUPPORTED,
            "function %s is no language model: expected the int32 inputs tokens [T], positions [T] and rows [R]",
            func->name);
    for (size_t i = 0; i < func->input_count; i++) {
        const an_value *input = func->inputs[i];
        if (!input->type.state && input != inputs.tokens && input != inputs.positions && input != inputs.rows)
            return an_fail(error, ANNEAL_UNSUPPORTED, "a step has no value for the input %s", input->name);
    }
    return ANNEAL_OK;
}

an_code an_language_check(const an_func *func, an_error *error) {
    AN_TRY(check_inputs(func, error));
    int64_t rows = an_func_input(func, "rows")->type.dims[0];
    for (size_t i = 0; i < func->output_count; i++) {
        const an_value *output = func->outputs[i];
        const an_type *type = &output->type;
        if (type->dtype != AN_FP32 || type->rank != 2 || type->dims[0] != rows || type->dims[1] < 1)
            return an_fail(error, ANNEAL_UNSUPPORTED, "the output %s is %s, expected an fp32 vector for each of rows",
                           output->name, an_type_format(type).text);
    }
    return ANNEAL_OK;
}
