/* language.cpp: whole language models on MLX, and the plug-in's entry. */
#include <map>

#include "backend/mlx/plugin/graph.hpp"

enum { PAGE_TOKENS = 256 };
/* What MLX may keep of freed buffers. Their sizes change with every token, so it would keep them all. */
constexpr size_t CACHED_BYTES = 64 << 20;

/* For each layer, keys and values as [2, heads, PAGE_TOKENS, size]. Arrays never change, so copies share them. */
struct an_page {
    std::map<const an_op *, array> layers;
};

struct an_exec {
    Graph graph;
    an_exec_info info;
    std::vector<float> logits;
};

namespace {

bool on_gpu() { return mx::default_device() == mx::Device::gpu; }

struct Quantized {
    array codes, scales, biases;
    int group, bits;
};

Quantized quantized(const Graph &g, const an_op *op) {
    const an_type &data = an_op_arg(op, "data")->type;
    array codes = g.arg(op, "data"), scales = g.arg(op, "scale");
    return {mx::view(codes, mx::uint32), scales, g.arg(op, "bias"), (int)data.dims[1] / scales.shape(1),
            (int)an_dtype_bits(data.dtype)};
}

/* A GPU multiplies in the weights' type, as mlx-lm does. MLX's CPU is fast only in fp32. */
array linear(const Graph &g, const an_op *op) {
    const an_op *packed = an_value_from(an_op_arg(op, "weight"), AN_OP_SCALE_BIAS);
    array x = mx::astype(g.arg(op, "x"), on_gpu() ? dtype_of(an_op_arg(op, "weight")->type.dtype) : mx::float32);
    if (packed) {
        Quantized w = quantized(g, packed);
        x = mx::quantized_matmul(x, w.codes, w.scales, w.biases, true, w.group, w.bits);
    } else {
        x = mx::matmul(x, mx::transpose(g.arg(op, "weight")));
    }
    return an_op_arg(op, "bias") ? x + g.wide(op, "bias") : x;
}

array pick_rows(const Graph &g, const an_op *op) {
    const an_op *packed = an_value_from(an_op_arg(op, "x"), AN_OP_SCALE_BIAS);
    array rows = g.arg(op, "indices");
    if (!packed) return mx::take(g.arg(op, "x"), rows, 0);
    Quantized w = quantized(g, packed);
    auto wide = [&](const array &x) { return mx::astype(mx::take(x, rows, 0), mx::float32); };
    return mx::dequantize(mx::take(w.codes, rows, 0), wide(w.scales), wide(w.biases), w.group, w.bits);
}

array rotate(const Graph &g, const an_op *op) {
    array angles = mx::reshape(mx::astype(g.arg(op, "positions"), mx::float32), {-1, 1, 1}) * g.arg(op, "frequencies");
    array cos = mx::cos(angles) * g.arg(op, "scale"), sin = mx::sin(angles) * g.arg(op, "scale");
    std::vector<array> x = mx::split(g.arg(op, "x"), 2, -1);
    return mx::concatenate({x[0] * cos - x[1] * sin, x[1] * cos + x[0] * sin}, -1);
}

/* Writes a span's keys and values into its pages, and gives all that it can see. */
array remember(const an_op *op, const an_span &span, const array &fresh, std::vector<array> &written) {
    std::vector<array> parts;
    int end = span.position + span.count, heads = fresh.shape(1), size = fresh.shape(3);
    for (int start = 0; start < end; start += PAGE_TOKENS) {
        auto &layers = span.pages[start / PAGE_TOKENS]->layers;
        if (!layers.count(op)) layers.emplace(op, mx::zeros({2, heads, PAGE_TOKENS, size}, mx::float16));
        int from = std::max(start, span.position), to = std::min(start + PAGE_TOKENS, end);
        if (from < to) {
            array part = stepped(fresh, 2, from - span.position, 1, to - from);
            written.push_back(layers.at(op) = mx::slice_update(layers.at(op), part, mx::Shape{0, 0, from - start, 0},
                                                               mx::Shape{2, heads, to - start, size}));
        }
        parts.push_back(stepped(layers.at(op), 2, 0, 1, to - start));
    }
    return mx::astype(mx::concatenate(parts, 2), mx::float32);
}

array attend(const Graph &g, const an_op *op, const an_step &step, std::vector<array> &written) {
    array queries = mx::expand_dims(mx::swapaxes(g.arg(op, "query"), 0, 1), 0);
    array fresh = mx::astype(mx::swapaxes(mx::stack({g.arg(op, "key"), g.arg(op, "value")}), 1, 2), mx::float16);
    std::vector<array> parts;
    for (size_t i = 0, first = 0; i < step.span_count; first += step.spans[i++].count) {
        const an_span &span = step.spans[i];
        std::vector<array> seen =
            mx::split(remember(op, span, stepped(fresh, 2, (int64_t)first, 1, span.count), written), 2, 0);
        parts.push_back(mx::fast::scaled_dot_product_attention(stepped(queries, 2, (int64_t)first, 1, span.count),
                                                               seen[0], seen[1], (float)an_arg_number(op, "scale", 1),
                                                               /* window */ -1, span.count > 1 ? "causal" : ""));
    }
    return mx::swapaxes(mx::concatenate(parts, 2), 1, 2);
}

void bind_inputs(Graph &g, const an_step &step) {
    std::vector<int> positions, rows;
    for (size_t i = 0; i < step.span_count; i++)
        for (int j = 0; j < step.spans[i].count; j++) positions.push_back(step.spans[i].position + j);
    for (size_t i = 0; i < step.logits_count; i++) rows.push_back(step.logits[i].row);
    if (rows.empty()) rows.push_back(0); /* its logits are never evaluated */
    g.bind(an_func_input(g.func, "tokens"), array(step.tokens, {(int)positions.size()}));
    g.bind(an_func_input(g.func, "positions"), array(positions.begin(), {(int)positions.size()}));
    g.bind(an_func_input(g.func, "rows"), array(rows.begin(), {(int)rows.size()}));
}

void run_step(an_exec &exec, const an_step &step) {
    Graph &g = exec.graph;
    std::vector<array> wanted;
    g.clear();
    bind_inputs(g, step);
    auto special = [&](const an_op *op) {
        switch (op->kind) {
        case AN_OP_LINEAR: g.give(op, linear(g, op)); return true;
        case AN_OP_GATHER: g.give(op, pick_rows(g, op)); return true;
        case AN_OP_ROPE: g.give(op, rotate(g, op)); return true;
        case AN_OP_ATTENTION: g.give(op, attend(g, op, step, wanted)); return true;
        case AN_OP_RMS_NORM:
            g.give(op, mx::fast::rms_norm(g.arg(op, "x"), g.wide(op, "gamma"), (float)an_arg_number(op, "epsilon", 0)));
            return true;
        default: return false;
        }
    };
    if (step.interrupted && step.interrupted(step.user)) fail(ANNEAL_CANCELLED, "cancelled");
    g.run(special, [] {});
    array logits = mx::contiguous(g[g.func->outputs[0]]);
    if (step.logits_count) wanted.push_back(logits);
    g.clear();
    mx::eval(wanted);
    if (!step.logits_count) return;
    exec.logits.assign(logits.data<float>(), logits.data<float>() + logits.size());
    for (size_t i = 0; i < step.logits_count; i++) {
        step.logits[i].values = exec.logits.data() + i * (size_t)exec.info.vocabulary;
        step.logits[i].count = (size_t)step.logits[i].limit;
        step.logits[i].ids = nullptr;
    }
}

an_exec_info summarise(const an_func *func) {
    an_exec_info info{};
    info.kernels = on_gpu() ? "gpu" : "cpu";
    info.threads = 1;
    info.vocabulary = (int32_t)func->outputs[0]->type.dims[1];
    info.state.page_tokens = PAGE_TOKENS;
    info.free_tokens = 2;
    for (const an_op *op = func->ops; op; op = op->next) {
        if (op->kind == AN_OP_CONST) info.weight_bytes += an_type_bytes(&op->results->type);
        if (op->kind == AN_OP_LINEAR && op->results != func->outputs[0])
            info.token_ops += 2 * an_type_elements(&an_op_arg(op, "weight")->type, 0);
        if (op->kind != AN_OP_ATTENTION) continue;
        info.state.page_bytes[AN_STATE_PAGED] += 2 * PAGE_TOKENS * an_type_elements(&an_op_arg(op, "cache")->type, 1);
        info.position_ops += 4 * an_type_elements(&op->results->type, 1);
    }
    info.bytes = info.weight_bytes;
    info.step_bytes = info.weight_bytes;
    return info;
}

bool supports(const an_op *op, an_error *why_not) {
    return an_op_is(op->kind, AN_COMPOSITE) || mlx_runner.supports(op, why_not);
}

void destroy(an_exec *exec) {
    guarded(nullptr, [&] {
        delete exec;
        mx::clear_cache();
    });
}

/* The caller's progress function must run on the caller's thread, so it hears only of the end. */
an_code compile(const an_func *func, const an_compile_options *options, an_exec **out, an_error *error) {
    *out = nullptr;
    if (options->weights != ANNEAL_WEIGHTS_EXACT)
        return an_fail(error, ANNEAL_UNSUPPORTED,
                       "MLX takes the folder's own weights: quantise the folder with mlx-lm instead");
    uint64_t bytes = 0;
    for (const an_op *op = func->ops; op; op = op->next)
        bytes += op->kind == AN_OP_CONST ? an_type_bytes(&op->results->type) : 0;
    if (options->memory_limit && bytes > options->memory_limit)
        return an_fail(error, ANNEAL_NO_MEMORY, "the model needs %llu bytes of memory, and the limit is %llu",
                       (unsigned long long)bytes, (unsigned long long)options->memory_limit);
    AN_TRY(guarded(error, [&] {
        mx::set_cache_limit(CACHED_BYTES);
        *out = new an_exec{Graph(func), {}, {}};
        (*out)->info = summarise(func);
    }));
    if (!options->progress || options->progress(1, options->progress_user)) return ANNEAL_OK;
    destroy(*out);
    *out = nullptr;
    return an_fail(error, ANNEAL_CANCELLED, "the load was cancelled");
}

an_code measure(const an_func *func, const an_compile_options *, an_exec_info *out, an_error *error) {
    return guarded(error, [&] { *out = summarise(func); });
}

an_exec_info describe(const an_exec *exec) { return exec->info; }

an_code step(an_exec *exec, const an_step *asked, an_error *error) {
    return guarded(error, [&] { run_step(*exec, *asked); });
}

an_code page_new(an_exec *, an_state_kind, an_page **out, an_error *error) {
    *out = new (std::nothrow) an_page;
    return *out ? ANNEAL_OK : an_no_memory(error);
}

void page_copy(an_exec *, an_state_kind, an_page *to, const an_page *from, int32_t) {
    guarded(nullptr, [&] { *to = *from; });
}

void page_free(an_exec *, an_state_kind, an_page *page) {
    guarded(nullptr, [&] { delete page; });
}

const an_backend backend = {.name = "mlx",
                            .runner = &mlx_runner,
                            .supports = supports,
                            .measure = measure,
                            .compile = compile,
                            .destroy = destroy,
                            .describe = describe,
                            .step = step,
                            .page_new = page_new,
                            .page_copy = page_copy,
                            .page_free = page_free};

} // namespace

extern "C" __attribute__((visibility("default"))) const an_backend *anneal_mlx_backend(const char *version,
                                                                                       size_t layout) {
    return strcmp(version, ANNEAL_VERSION) == 0 && layout == AN_MLX_LAYOUT ? &backend : nullptr;
}
