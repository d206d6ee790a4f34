/* programs.cpp: MIL programs on MLX. */
#include <map>

#include "backend/mlx/plugin/graph.hpp"

struct an_runnable {
    Graph graph;
    std::map<const an_value *, array> states; /* one that is absent is zeros */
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
        auto made = std::unique_ptr<an_runnable>(new an_runnable{Graph(func), {}, {}});
        if (options->memory_limit && made->graph.constant_bytes > options->memory_limit)
            fail(ANNEAL_NO_MEMORY, "the program needs at least " + std::to_string(made->graph.constant_bytes) +
                                       " bytes of memory, and the limit is " + std::to_string(options->memory_limit));
        *out = made.release();
    });
}

void run(an_runnable &r, const an_evaluation &evaluation) {
    Graph &g = r.graph;
    auto states = r.states;
    for (size_t i = 0; i < g.func->input_count; i++) {
        an_value *input = g.func->inputs[i];
        if (input->type.state)
            states.try_emplace(input, mx::zeros(shape_of(input->type), dtype_of(input->type.dtype)));
        else
            g.bind(input, from_memory(evaluation.inputs[i].type, evaluation.inputs[i].data));
    }
    auto touch_state = [&](const an_op *op) {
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
    r.states = states;
}

an_code evaluate(an_runnable *r, const an_evaluation *evaluation, an_error *error) {
    return guarded(error, [&] {
        r->graph.clear();
        run(*r, *evaluation);
    });
}

void reset(an_runnable *r) {
    guarded(nullptr, [&] { r->states.clear(); });
}

an_runnable_info describe(const an_runnable *r) {
    return {mx::is_available(mx::Device::gpu) ? "gpu" : "cpu", 1, r->graph.constant_bytes};
}

void destroy(an_runnable *r) {
    guarded(nullptr, [&] {
        delete r;
        mx::clear_cache();
    });
}

} // namespace

const an_runner mlx_runner = {supports, compile, evaluate, reset, describe, destroy};
