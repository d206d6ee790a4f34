/* programs.cpp: MIL programs on MLX. */
#include <map>

#include "backend/mlx/plugin/graph.hpp"

/* MLX computes only when asked, and cannot be stopped then. Asking this often lets a cancellation through. */
enum { OPERATIONS_A_TURN = 16 };

struct an_state {
    std::map<const an_value *, array> values; /* one that is absent is zeros */
};

struct an_runnable {
    Graph graph;
    std::vector<array> outputs;
};

namespace {

bool supports(const an_op *op, an_error *why_not) {
    if (!has_operation(op)) an_error_set(why_not, ANNEAL_UNSUPPORTED, "it has no kernel for it");
    return has_operation(op);
}

an_code compile(const an_func *func, const an_runner_options *options, an_runnable **out, an_error *error) {
    *out = nullptr;
    return guarded(error, [&] {
        auto made = std::unique_ptr<an_runnable>(new an_runnable{Graph(func), {}});
        if (options->memory_limit && made->graph.constant_bytes > options->memory_limit)
            fail(ANNEAL_NO_MEMORY, "the program needs at least " + std::to_string(made->graph.constant_bytes) +
                                       " bytes of memory, and the limit is " + std::to_string(options->memory_limit));
        *out = made.release();
    });
}

void compute_arguments(const Graph &g, const an_op *op) {
    std::vector<array> wanted;
    for (const an_arg *arg = op->args; arg < op->args + op->arg_count; arg++)
        if (!an_value_is_constant(arg->value)) wanted.push_back(g[arg->value]);
    mx::eval(wanted);
}

void run(an_runnable &r, const an_evaluation &evaluation) {
    Graph &g = r.graph;
    an_state **kept = evaluation.state;
    auto next = std::make_unique<an_state>(kept && *kept ? **kept : an_state{});
    auto &states = next->values;
    for (size_t i = 0; i < g.func->input_count; i++) {
        an_value *input = g.func->inputs[i];
        if (input->type.state)
            states.try_emplace(input, mx::zeros(shape_of(input->type), dtype_of(input->type.dtype)));
        else
            g.bind(input, from_memory(evaluation.inputs[i].type, evaluation.inputs[i].data));
    }
    size_t count = 0;
    auto touch_state = [&](const an_op *op) {
        if (++count % OPERATIONS_A_TURN == 0) compute_arguments(g, op);
        if (op->kind == AN_OP_READ_STATE) g.give(op, states.at(an_op_arg(op, "input")));
        if (op->kind == AN_OP_WRITE_STATE) states.at(an_op_arg(op, "input")) = g.arg(op, "data");
        return an_op_is(op->kind, AN_READS_STATE | AN_WRITES_STATE);
    };
    g.run(touch_state, [&] {
        if (evaluation.interrupted && evaluation.interrupted(evaluation.user))
            fail(ANNEAL_CANCELLED, "the evaluation was cancelled");
    });
    r.outputs.clear();
    for (size_t i = 0; i < g.func->output_count; i++) r.outputs.push_back(mx::contiguous(g[g.func->outputs[i]]));
    g.clear(); /* first, so that MLX can reuse what lies between */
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

an_code evaluate(an_runnable *r, const an_evaluation *evaluation, an_error *error) {
    return guarded(error, [&] {
        r->graph.clear();
        run(*r, *evaluation);
    });
}

void free_state(an_runnable *, an_state *state) {
    guarded(nullptr, [&] { delete state; });
}

void trim(an_runnable *r) {
    guarded(nullptr, [&] {
        r->graph.clear();
        r->outputs.clear();
    });
}

an_runnable_info describe(const an_runnable *r) {
    uint64_t bytes = r->graph.constant_bytes;
    for (const array &output : r->outputs) bytes += output.nbytes();
    return {mx::is_available(mx::Device::gpu) ? "gpu" : "cpu", 1, bytes};
}

void destroy(an_runnable *r) {
    guarded(nullptr, [&] {
        delete r;
        mx::clear_cache();
    });
}

} // namespace

const an_runner mlx_runner = {supports, compile, evaluate, free_state, trim, describe, destroy};
