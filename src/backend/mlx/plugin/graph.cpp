#include "backend/mlx/plugin/graph.hpp"

#include <condition_variable>
#include <mutex>
#include <thread>

extern "C" {
#include "ir/lower.h"
}

void fail(an_code code, const std::string &message) {
    an_error error;
    an_error_set(&error, code, "%s", message.c_str());
    throw error;
}

namespace {

struct Worker {
    std::mutex turn, lock;
    std::condition_variable changed;
    const std::function<void()> *job = nullptr;

    Worker() {
        std::thread([this] {
            for (std::unique_lock held(lock);; job = nullptr, changed.notify_all()) {
                changed.wait(held, [this] { return job; });
                (*job)();
            }
        }).detach();
    }

    void run(const std::function<void()> &work) {
        std::lock_guard mine(turn);
        std::unique_lock held(lock);
        job = &work;
        changed.notify_all();
        changed.wait(held, [this] { return !job; });
    }
};

an_code attempt(an_error *error, const std::function<void()> &work) {
    try {
        work();
        return ANNEAL_OK;
    } catch (const an_error &thrown) {
        return an_fail(error, thrown.code, "%s", thrown.message);
    } catch (const std::bad_alloc &) {
        return an_no_memory(error);
    } catch (const std::exception &thrown) {
        return an_fail(error, ANNEAL_BACKEND, "MLX failed: %s", thrown.what());
    }
}

bool lower(an_builder *b, an_op *op, void *) {
    if (op->kind != AN_OP_EINSUM && op->kind != AN_OP_SCALED_DOT_PRODUCT_ATTENTION) return false;
    an_define(b, op->results,
              op->kind == AN_OP_EINSUM ? an_lower_einsum(b, op) : an_lower_dot_attention(b, op, AN_FP32));
    return true;
}

bool is_constant(const an_op *op) {
    return op->kind == AN_OP_CONST || op->kind == AN_OP_SCALE_BIAS || an_op_is(op->kind, AN_CONSTEXPR);
}

} // namespace

an_code guarded(an_error *error, const std::function<void()> &work) {
    an_code code = ANNEAL_OK;
    an_code outer = attempt(error, [&] {
        static Worker &worker = *new Worker; /* it lasts as long as the process */
        worker.run([&] { code = attempt(error, work); });
    });
    return outer != ANNEAL_OK ? outer : code;
}

mx::Dtype dtype_of(an_dtype dtype) {
    switch (dtype) {
    case AN_FP32: return mx::float32;
    case AN_FP16: return mx::float16;
    case AN_BF16: return mx::bfloat16;
    case AN_BOOL: return mx::bool_;
    case AN_INT8: return mx::int8;
    case AN_INT16: return mx::int16;
    case AN_INT32: return mx::int32;
    case AN_UINT8: return mx::uint8;
    case AN_UINT16: return mx::uint16;
    default: return mx::uint32;
    }
}

mx::Shape shape_of(const an_type &type) { return mx::Shape(type.dims, type.dims + type.rank); }

array from_memory(const an_type &type, const void *data) {
    array x(mx::allocator::malloc(an_type_bytes(&type)), shape_of(type), dtype_of(type.dtype));
    if (x.size()) memcpy(x.data<char>(), data, x.nbytes());
    for (size_t i = 0; type.dtype == AN_BOOL && i < x.size(); i++) x.data<char>()[i] = x.data<char>()[i] != 0;
    return x;
}

array readable(const array &x) {
    array dense = mx::contiguous(x);
    dense.eval();
    return dense;
}

/* Codes narrower than a byte stay packed, in rows of 32-bit words, which is MLX's own form. */
void Graph::load(an_value *value) {
    if (values[value->id] || value->type.dtype == AN_STRING) return;
    an_type type = value->type;
    size_t bytes = an_type_bytes(&type);
    if (an_dtype_bits(type.dtype) < 8) {
        type.dims[1] = type.dims[1] * (int64_t)an_dtype_bits(type.dtype) / 32;
        type.dtype = AN_UINT32;
    }
    array x(mx::allocator::malloc(bytes), shape_of(type), dtype_of(type.dtype));
    an_error error;
    if (bytes) must(an_value_expand(value, an_bounds{}, x.data<char>(), &error), error);
    values[value->id] = x;
    constant_bytes += bytes;
}

Graph::Graph(const an_func *source) {
    an_error error;
    if (!program) throw std::bad_alloc();
    must(an_func_clone(source, program.get(), &func, &error), error);
    must(an_rewrite(func, lower, nullptr, &error), error);
    values.resize(func->value_count);
    declared.resize(func->value_count);
    for (an_op *op = func->ops; op; op = op->next) {
        for (size_t i = 0; i < op->result_count; i++) {
            an_type &type = declared[op->results[i].id] = op->results[i].type;
            for (int axis = 0; axis < type.rank; axis++)
                type.dims[axis] = type.dims[axis] < 0 ? AN_UNKNOWN : type.dims[axis];
        }
        for (size_t i = 0; !an_op_is(op->kind, AN_CONSTEXPR) && i < op->arg_count; i++)
            if (an_value_is_constant(op->args[i].value)) load(op->args[i].value);
    }
    for (size_t i = 0; i < func->output_count; i++)
        if (an_value_is_constant(func->outputs[i])) load(func->outputs[i]);
    for (an_op *op = func->ops; op; op = op->next) /* long constants still point into the caller's program */
        if (op->kind == AN_OP_CONST && an_type_bytes(&op->results->type) > AN_LITERAL_BYTES) op->data = an_data{};
}

void Graph::bind(an_value *value, const array &x) {
    std::copy(x.shape().begin(), x.shape().end(), value->type.dims);
    values[value->id] = x;
}

array Graph::wide(const an_op *op, const char *name) const {
    return mx::astype(arg(op, name), an_dtype_is_float(an_op_arg(op, name)->type.dtype) ? mx::float32 : mx::int32);
}

void Graph::give(const an_op *op, const array &x, size_t result) {
    const an_value &value = op->results[result];
    values[value.id] = mx::reshape(mx::astype(x, dtype_of(value.type.dtype)), shape_of(value.type));
}

void Graph::infer(const an_op *op) {
    for (const an_arg *given = op->args; given < op->args + op->arg_count; given++) {
        if (an_value_known(given->value) || !(an_op_param(op->kind, given->name)->flags & AN_SIZES)) continue;
        revealed.push_back(readable(wide(op, given->name)));
        given->value->live =
            given->value->type.rank && !revealed.back().size() ? (const void *)this : revealed.back().data<char>();
    }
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

void Graph::run(const Special &special, const std::function<void()> &between) {
    for (const an_op *op = func->ops; op; op = op->next) {
        if (is_constant(op)) continue;
        between();
        infer(op);
        bool empty = op->result_count > 0;
        for (size_t i = 0; i < op->result_count; i++) empty &= an_type_elements(&op->results[i].type, 0) == 0;
        for (size_t i = 0; empty && i < op->result_count; i++) give(op, mx::zeros(shape_of(op->results[i].type)), i);
        if (!empty && !special(op)) compute(*this, op);
    }
}

void Graph::clear() {
    auto forget = [this](an_value &value) {
        value.live = nullptr;
        if (!an_value_is_constant(&value)) values[value.id].reset();
    };
    for (size_t i = 0; i < func->input_count; i++) forget(*func->inputs[i]);
    for (an_op *op = func->ops; op; op = op->next)
        for (size_t i = 0; i < op->result_count; i++) forget(op->results[i]);
    revealed.clear();
}
