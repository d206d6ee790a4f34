#include "backend/mlx/plugin/graph.hpp"

#include <span>

namespace {

std::span<const an_arg> args_of(const an_op *op) { return {op->args, op->arg_count}; }
std::span<an_value> results_of(const an_op *op) { return {op->results, op->result_count}; }

/* A quantised matrix stays as its parts, which MLX multiplies by, so it counts as an operation on them. */
bool is_constant(const an_op *op) {
    return op->kind == AN_OP_CONST || (an_op_is(op->kind, AN_CONSTEXPR) && op->kind != AN_OP_SCALE_BIAS);
}
bool is_loaded(const an_value *value) { return value->op && is_constant(value->op); }

bool gives_only_empty_tensors(const an_op *op) {
    for (const an_value &result : results_of(op))
        if (an_type_elements(&result.type, 0) != 0) return false;
    return op->result_count > 0;
}

/* Codes narrower than a byte stay packed, in rows of 32-bit words, which is MLX's own form. */
array read_constant(const an_value *value) {
    an_type type = value->type;
    size_t bytes = an_type_bytes(&type);
    if (an_dtype_bits(type.dtype) < 8) {
        type.dims[1] = type.dims[1] * (int64_t)an_dtype_bits(type.dtype) / 32;
        type.dtype = AN_UINT32;
    }
    array x(mx::allocator::malloc(bytes), shape_of(type), dtype_of(type.dtype));
    an_error error;
    if (bytes) must(an_value_expand(value, an_bounds{}, x.data<char>(), &error), error);
    return x;
}

} // namespace

Graph::Graph(const an_func *source, an_rewrite_fn lower) {
    an_error error;
    if (!program) throw std::bad_alloc();
    must(an_func_clone(source, program.get(), &func, &error), error);
    must(an_rewrite(func, lower, nullptr, &error), error);
    values.resize(func->value_count);
    note_declared_types();
    note_uses();
}

void Graph::note_declared_types() {
    declared.resize(func->value_count);
    for (const an_op *op = func->ops; op; op = op->next)
        for (const an_value &result : results_of(op)) {
            an_type type = result.type;
            for (int axis = 0; axis < type.rank; axis++)
                if (type.dims[axis] < 0) type.dims[axis] = AN_UNKNOWN;
            declared[result.id] = type;
        }
}

void Graph::note_uses() {
    last_use.resize(func->value_count);
    std::vector<bool> listed(func->value_count);
    auto note = [&](an_value *value, const an_op *user) {
        if (!is_loaded(value)) {
            last_use[value->id] = user;
        } else if (!listed[value->id] && value->type.dtype != AN_STRING) {
            listed[value->id] = true;
            constants.push_back(value);
        }
    };
    for (const an_op *op = func->ops; op; op = op->next) {
        if (is_constant(op)) continue;
        for (const an_arg &arg : args_of(op)) note(arg.value, op);
    }
    for (size_t i = 0; i < func->output_count; i++) note(func->outputs[i], nullptr);
}

uint64_t Graph::constant_bytes() const {
    uint64_t bytes = 0;
    for (const an_value *constant : constants) bytes += an_type_bytes(&constant->type);
    return bytes;
}

void Graph::load_constants() {
    for (const an_value *constant : constants) values[constant->id] = read_constant(constant);
    /* Long constants still point into the caller's program, which may now be freed. */
    for (an_op *op = func->ops; op; op = op->next)
        if (op->kind == AN_OP_CONST && an_type_bytes(&op->results->type) > AN_LITERAL_BYTES) op->data = an_data{};
}

void Graph::bind(an_value *input, const array &x) {
    std::copy(x.shape().begin(), x.shape().end(), input->type.dims);
    values[input->id] = x;
}

array Graph::wide(const an_op *op, const char *name) const {
    return mx::astype(arg(op, name), an_dtype_is_float(an_op_arg(op, name)->type.dtype) ? mx::float32 : mx::int32);
}

void Graph::give(const an_op *op, const array &x, size_t result) {
    const an_value &value = op->results[result];
    values[value.id] = mx::reshape(mx::astype(x, dtype_of(value.type.dtype)), shape_of(value.type));
}

/* Computes the arguments whose elements decide the results' sizes, and shows them to the type rules. */
void Graph::reveal_sizes(const an_op *op) {
    for (const an_arg &arg : args_of(op)) {
        if (an_value_known(arg.value) || !(an_op_param(op->kind, arg.name)->flags & AN_SIZES)) continue;
        array elements = readable(wide(op, arg.name));
        revealed.push_back(elements);
        /* An empty array has no data, but a value counts as known only if `live` points somewhere. */
        arg.value->live = elements.size() ? elements.data<char>() : "";
    }
}

void Graph::infer(const an_op *op) {
    reveal_sizes(op);
    std::vector<an_type> types(op->result_count + 1);
    an_error error;
    must(an_op_infer(op, func->opset, types.data(), &error), error);
    for (size_t i = 0; i < op->result_count; i++) {
        an_value &result = op->results[i];
        if (!an_type_compatible(&declared[result.id], &types[i]))
            fail(ANNEAL_INVALID, std::string(result.name) + " is declared " +
                                     an_type_format(&declared[result.id]).text + ", but " + an_op_name(op) + " gives " +
                                     an_type_format(&types[i]).text);
        result.type = types[i];
    }
}

void Graph::run(const std::function<void(const an_op *op)> &compute) {
    for (const an_op *op = func->ops; op; op = op->next) {
        if (is_constant(op)) continue;
        infer(op);
        if (gives_only_empty_tensors(op))
            for (size_t i = 0; i < op->result_count; i++) give(op, mx::zeros(shape_of(op->results[i].type)), i);
        else
            compute(op);
        for (const an_arg &arg : args_of(op))
            if (last_use[arg.value->id] == op) values[arg.value->id].reset();
    }
}

void Graph::clear() {
    auto forget = [this](an_value &value) {
        value.live = nullptr;
        if (!is_loaded(&value)) values[value.id].reset();
    };
    for (size_t i = 0; i < func->input_count; i++) forget(*func->inputs[i]);
    for (const an_op *op = func->ops; op; op = op->next)
        for (an_value &result : results_of(op)) forget(result);
    revealed.clear();
}
