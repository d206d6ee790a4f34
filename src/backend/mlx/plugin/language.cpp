/* language.cpp: whole language models on MLX, and the plug-in's entry. */
#include <set>

#include <mlx/memory.h>

#include "backend/mlx/plugin/attention.hpp"
#include "backend/mlx/plugin/operations.hpp"
#include "backend/mlx/plugin/programs.hpp"

extern "C" {
#include "backend/mlx/mlx.h"
#include "base/assert.h"
#include "ir/language.h"
}

/* What MLX may keep of freed buffers. Some change their size with every token, so it would keep them all. */
constexpr size_t CACHED_BYTES = 64 << 20;

struct an_exec {
    Graph graph;
    Precision precision;
    std::vector<const an_value *> states; /* in the order in which `kv` has them */
    KvCache kv;
    const an_op *last_attention;
    an_exec_info info;
    std::vector<std::vector<float>> answers; /* the last step's rows of each of the function's outputs */
};

namespace {

bool on_gpu() { return mx::default_device() == mx::Device::gpu; }

Precision choose_precision() {
    const char *chosen = getenv("ANNEAL_MLX_PRECISION");
    if (!chosen || !*chosen) return on_gpu() ? Precision::half : Precision::full;
    if (strcmp(chosen, "half") == 0) return Precision::half;
    if (strcmp(chosen, "full") == 0) return Precision::full;
    fail(ANNEAL_INVALID, std::string("ANNEAL_MLX_PRECISION is ") + chosen + ", expected half or full");
}

void declare_states(an_exec &exec) {
    const an_func *func = exec.graph.func;
    for (const an_value *input : std::span(func->inputs, func->input_count)) {
        if (!input->type.state) continue;
        if (!is_kept_in_steps(input->type))
            fail(ANNEAL_UNSUPPORTED,
                 std::string("the mlx backend cannot keep ") + input->name + ": " + state_problem(input->type));
        exec.states.push_back(input);
        exec.kv.declare(input->type);
    }
}

/* In full precision MLX makes an fp32 copy of each 16-bit matrix while it multiplies by it. */
uint64_t widest_copy_bytes(const an_func *func) {
    uint64_t most = 0;
    for (const an_op *op = func->ops; op; op = op->next) {
        if (op->kind != AN_OP_LINEAR) continue;
        const an_value *weight = an_op_arg(op, "weight");
        if (!an_value_data(weight) || weight->type.dtype == AN_FP32) continue;
        most = std::max(most, (uint64_t)an_type_elements(&weight->type, 0) * sizeof(float));
    }
    return most;
}

an_exec_info summarise(const an_exec &exec, const an_compile_options &options) {
    const an_func *func = exec.graph.func;
    const an_value *logits = an_language_output_of(func, AN_LOGITS);
    an_exec_info info{};
    info.kernels = on_gpu() ? "gpu" : "cpu";
    info.threads = 1;
    info.vocabulary = logits ? (int32_t)logits->type.dims[1] : 0;
    info.state.page_tokens = PAGE_TOKENS;
    info.state.page_bytes[AN_STATE_PAGED] = exec.kv.page_bytes();
    info.free_tokens = 2;
    info.weight_bytes = exec.graph.constant_bytes();
    info.step_bytes = info.weight_bytes;
    info.bytes = info.weight_bytes + CACHED_BYTES;
    if (exec.precision == Precision::full) info.bytes += widest_copy_bytes(func);
    for (const an_value *output : std::span(func->outputs, func->output_count))
        info.bytes += (uint64_t)options.max_rows * (uint64_t)output->type.dims[1] * sizeof(float);
    for (const an_op *op = func->ops; op; op = op->next) {
        if (op->kind == AN_OP_LINEAR && op->results != logits)
            info.token_ops += 2 * an_type_elements(&an_op_arg(op, "weight")->type, 0);
        if (op->kind == AN_OP_ATTENTION) info.position_ops += 4 * an_type_elements(&op->results->type, 1);
    }
    return info;
}

/* All of a compile but reading the weights. */
std::unique_ptr<an_exec> plan(const an_func *func, const an_compile_options &options) {
    an_error error;
    must(an_language_check(func, &error), error);
    if (options.weights != ANNEAL_WEIGHTS_EXACT)
        fail(ANNEAL_UNSUPPORTED, "MLX takes the folder's own weights: quantise the folder with mlx-lm instead");
    std::unique_ptr<an_exec> exec(new an_exec{.graph = Graph(func, lower_operation), .precision = choose_precision()});
    declare_states(*exec);
    exec->answers.resize(func->output_count);
    for (const an_op *op = exec->graph.func->ops; op; op = op->next)
        if (op->kind == AN_OP_ATTENTION) exec->last_attention = op;
    exec->info = summarise(*exec, options);
    return exec;
}

void bind_inputs(Graph &g, const an_step &step) {
    std::vector<int> positions, rows;
    for (const an_span &span : std::span(step.spans, step.span_count))
        for (int i = 0; i < span.count; i++) positions.push_back(span.position + i);
    for (const an_logits &logits : std::span(step.logits, step.logits_count)) rows.push_back(logits.row);
    an_language_inputs inputs = an_language_inputs_of(g.func);
    g.bind(inputs.tokens, array(step.tokens, {(int)positions.size()}));
    g.bind(inputs.positions, array(positions.begin(), {(int)positions.size()}));
    g.bind(inputs.rows, array(rows.begin(), {(int)rows.size()}));
}

size_t output_index(const an_func *func, const char *name) {
    for (size_t i = 0; i < func->output_count; i++)
        if (strcmp(func->outputs[i]->name, name) == 0) return i;
    fail(ANNEAL_INVALID, std::string("the model has no output named ") + name);
}

/* The outputs that the step asks for. MLX computes no others. */
std::vector<size_t> asked_outputs(const an_exec &exec, const an_step &step) {
    std::set<size_t> asked;
    if (exec.info.vocabulary) asked.insert(output_index(exec.graph.func, AN_LOGITS));
    for (const an_step_output &output : std::span(step.outputs, step.output_count))
        asked.insert(output_index(exec.graph.func, output.name));
    if (!step.logits_count) return {};
    return {asked.begin(), asked.end()};
}

void give_answers(an_exec &exec, const an_step &step) {
    const an_func *func = exec.graph.func;
    for (an_step_output &output : std::span(step.outputs, step.output_count)) {
        size_t index = output_index(func, output.name);
        output.values = exec.answers[index].data();
        output.width = (size_t)func->outputs[index]->type.dims[1];
        output.stride = output.width;
    }
    float *logits = exec.info.vocabulary ? exec.answers[output_index(func, AN_LOGITS)].data() : nullptr;
    for (size_t i = 0; i < step.logits_count; i++) {
        AN_ASSERT(step.logits[i].limit <= exec.info.vocabulary);
        step.logits[i].values = logits + i * (size_t)exec.info.vocabulary;
        step.logits[i].count = (size_t)step.logits[i].limit;
        step.logits[i].ids = nullptr;
    }
}

void run_step(an_exec &exec, const an_step &step) {
    Graph &g = exec.graph;
    std::vector<size_t> asked = asked_outputs(exec, step);
    g.clear();
    bind_inputs(g, step);
    StepAttention attention(exec.kv, exec.states, {step.spans, step.span_count}, exec.precision);
    if (asked.empty()) attention.unread = exec.last_attention;
    g.run([&](const an_op *op) {
        if (step.interrupted && step.interrupted(step.user)) fail(ANNEAL_CANCELLED, "cancelled");
        Call call{.graph = g, .op = op, .precision = exec.precision, .attention = &attention};
        compute(call);
    });
    std::vector<array> wanted;
    for (size_t index : asked) wanted.push_back(mx::contiguous(g[g.func->outputs[index]]));
    for (const array &cache : attention.written()) wanted.push_back(cache);
    g.clear();
    mx::eval(wanted);
    /* Until its stream is idle MLX may still hold what it read of the cache, and the next step would copy it. */
    mx::synchronize();
    for (size_t i = 0; i < asked.size(); i++)
        exec.answers[asked[i]].assign(wanted[i].data<float>(), wanted[i].data<float>() + wanted[i].size());
    give_answers(exec, step);
}

bool supports(const an_op *op, an_op_use use, an_error *why_not) {
    return supports_operation(op, use == AN_IN_STEP ? Mode::step : Mode::program, why_not);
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
    AN_TRY(guarded(error, [&] {
        std::unique_ptr<an_exec> exec = plan(func, *options);
        if (options->memory_limit && exec->info.bytes > options->memory_limit)
            fail(ANNEAL_NO_MEMORY, "the model needs " + std::to_string(exec->info.bytes) +
                                       " bytes of memory, and the limit is " + std::to_string(options->memory_limit));
        mx::set_cache_limit(CACHED_BYTES);
        exec->graph.load_constants();
        *out = exec.release();
    }));
    if (!options->progress || options->progress(1, options->progress_user)) return ANNEAL_OK;
    destroy(*out);
    *out = nullptr;
    return an_fail(error, ANNEAL_CANCELLED, "the load was cancelled");
}

an_code measure(const an_func *func, const an_compile_options *options, an_exec_info *out, an_error *error) {
    return guarded(error, [&] { *out = plan(func, *options)->info; });
}

an_exec_info describe(const an_exec *exec) { return exec->info; }

an_code step(an_exec *exec, const an_step *asked, an_error *error) {
    return guarded(error, [&] { run_step(*exec, *asked); });
}

an_code page_new(an_exec *, an_state_kind kind, an_page **out, an_error *error) {
    AN_ASSERT(kind == AN_STATE_PAGED);
    *out = new (std::nothrow) an_page;
    return *out ? ANNEAL_OK : an_no_memory(error);
}

/* It has no way to fail, so a failure is left for the step that reads the page. */
void page_copy(an_exec *exec, an_state_kind, an_page *to, const an_page *from, int32_t count) {
    to->lost = guarded(nullptr, [&] { exec->kv.copy(to, from, count); }) != ANNEAL_OK || from->lost;
}

void page_free(an_exec *exec, an_state_kind, an_page *page) {
    guarded(nullptr, [&] {
        std::unique_ptr<an_page> owned(page);
        exec->kv.release(page);
    });
}

const an_backend backend = {.name = "mlx",
                            .device = "mlx",
                            .supports = supports,
                            .measure = measure,
                            .compile = compile,
                            .destroy = destroy,
                            .describe = describe,
                            .step = step,
                            .page_new = page_new,
                            .page_copy = page_copy,
                            .page_free = page_free,
                            .compile_program = program_compile,
                            .evaluate = program_evaluate,
                            .free_state = program_free_state,
                            .trim = program_trim,
                            .describe_program = program_describe,
                            .destroy_program = program_destroy};

} // namespace

extern "C" __attribute__((visibility("default"))) const an_backend *anneal_mlx_backend(const char *version,
                                                                                       size_t layout) {
    return strcmp(version, ANNEAL_VERSION) == 0 && layout == AN_MLX_LAYOUT ? &backend : nullptr;
}
