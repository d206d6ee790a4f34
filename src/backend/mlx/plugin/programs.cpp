#include "backend/mlx/plugin/programs.hpp"

#include <mlx/memory.h>

#include "backend/mlx/plugin/operations.hpp"

/* MLX computes only when asked, and cannot be stopped then. Asking this often lets a cancellation through. */
enum { OPERATIONS_PER_EVALUATION = 16 };

struct an_state {
    States values; /* one that is absent is zeros */
};

struct an_runnable {
    Graph graph;
    std::vector<array> outputs;
};

namespace {

void bind_inputs(Graph &g, const an_evaluation &evaluation, States &states) {
    for (size_t i = 0; i < g.func->input_count; i++) {
        an_value *input = g.func->inputs[i];
        if (input->type.state)
            states.try_emplace(input, mx::zeros(shape_of(input->type), dtype_of(input->type.dtype)));
        else
            g.bind(input, from_memory(evaluation.inputs[i].type, evaluation.inputs[i].data));
    }
}

/* A state is no array of the graph. Constants are passed over, since a product never needs a quantised one whole. */
void evaluate_arguments(const Graph &g, const an_op *op) {
    std::vector<array> wanted;
    for (size_t i = 0; i < op->arg_count; i++) {
        const an_value *value = op->args[i].value;
        if (value->type.state || an_value_is_constant(value)) continue;
        wanted.push_back(g[value]);
    }
    mx::eval(wanted);
}

void run(an_runnable &r, const an_evaluation &evaluation) {
    Graph &g = r.graph;
    an_state **kept = evaluation.state;
    auto next = std::make_unique<an_state>(kept && *kept ? **kept : an_state{});
    States &states = next->values;
    bind_inputs(g, evaluation, states);
    size_t count = 0;
    g.run([&](const an_op *op) {
        if (evaluation.interrupted && evaluation.interrupted(evaluation.user))
            fail(ANNEAL_CANCELLED, "the evaluation was cancelled");
        count++;
        if (count % OPERATIONS_PER_EVALUATION == 0) evaluate_arguments(g, op);
        Call call{.graph = g, .op = op, .states = &states};
        compute(call);
    });
    r.outputs.clear();
    for (size_t i = 0; i < g.func->output_count; i++) r.outputs.push_back(mx::contiguous(g[g.func->outputs[i]]));
    g.clear(); /* before evaluating, so that MLX can reuse the memory of intermediate values */
    std::vector<array> wanted = r.outputs;
    for (auto &[input, state] : states) wanted.push_back(state);
    mx::eval(wanted);
    for (size_t i = 0; i < r.outputs.size(); i++)
        evaluation.outputs[i] = {g.func->outputs[i]->type, r.outputs[i].size() ? r.outputs[i].data<char>() : ""};
    an_error error;
    if (evaluation.deliver) must(evaluation.deliver(evaluation.user, &error), error);
    if (!kept || states.empty()) return;
    delete *kept;
    *kept = next.release();
}

} // namespace

an_code program_compile(const an_func *func, const an_runnable_options *options, an_runnable **out, an_error *error) {
    *out = nullptr;
    return guarded(error, [&] {
        auto made = std::unique_ptr<an_runnable>(new an_runnable{Graph(func, lower_operation), {}});
        uint64_t bytes = made->graph.constant_bytes();
        if (options->memory_limit && bytes > options->memory_limit)
            fail(ANNEAL_NO_MEMORY, "the program needs at least " + std::to_string(bytes) +
                                       " bytes of memory, and the limit is " + std::to_string(options->memory_limit));
        made->graph.load_constants();
        *out = made.release();
    });
}

an_code program_evaluate(an_runnable *r, const an_evaluation *evaluation, an_error *error) {
    return guarded(error, [&] {
        r->graph.clear();
        run(*r, *evaluation);
    });
}

void program_free_state(an_runnable *, an_state *state) {
    guarded(nullptr, [&] { delete state; });
}

void program_trim(an_runnable *r) {
    guarded(nullptr, [&] {
        r->graph.clear();
        r->outputs.clear();
    });
}

an_runnable_info program_describe(const an_runnable *r) {
    uint64_t bytes = r->graph.constant_bytes();
    for (const array &output : r->outputs) bytes += output.nbytes();
    return {.kernels = mx::is_available(mx::Device::gpu) ? "gpu" : "cpu", .threads = 1, .bytes = bytes};
}

void program_destroy(an_runnable *r) {
    guarded(nullptr, [&] {
        delete r;
        mx::clear_cache();
    });
}
