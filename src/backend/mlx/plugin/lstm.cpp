#include "backend/mlx/plugin/lstm.hpp"

namespace {

using Activation = array (*)(const array &x);

/* NULL for one that is not here. */
Activation activation_of(const an_op *op, const char *argument, const char *usual) {
    std::string name = an_arg_string(op, argument, usual);
    if (name == "sigmoid") return [](const array &x) { return mx::sigmoid(x); };
    if (name == "tanh") return [](const array &x) { return mx::tanh(x); };
    if (name == "relu") return [](const array &x) { return mx::maximum(x, array(0.0F)); };
    if (name == "linear") return [](const array &x) { return x; };
    return nullptr;
}

struct Activations {
    Activation gate, cell, output;
};

Activations activations_of(const an_op *op) {
    return {.gate = activation_of(op, "recurrent_activation", "sigmoid"),
            .cell = activation_of(op, "cell_activation", "tanh"),
            .output = activation_of(op, "activation", "tanh")};
}

/* `sums` has the input, forget, output and cell gates side by side. */
void advance(Call &c, const char *peephole, const array &sums, array &hidden, array &cell) {
    Activations activate = activations_of(c.op);
    std::vector<array> gates = mx::split(sums, 4, 1);
    std::vector<array> peeps = c.has(peephole) ? mx::split(c[peephole], 3) : std::vector<array>(3, array(0.0F));
    auto gate = [&](int i) { return activate.gate(gates[i] + peeps[i] * cell); };
    float clip = c.number("clip", INFINITY);
    cell = mx::clip(gate(1) * cell + gate(0) * activate.cell(gates[3]), array(-clip), array(clip));
    hidden = gate(2) * activate.output(cell);
}

} // namespace

const char *lstm_problem(const an_op *op) {
    Activations activate = activations_of(op);
    bool known = activate.gate && activate.cell && activate.output;
    return known ? nullptr : "its activations must be sigmoid, tanh, relu or linear";
}

std::vector<array> lstm(Call &c) {
    std::string direction = an_arg_string(c.op, "direction", "forward");
    int ways = direction == "bidirectional" ? 2 : 1;
    int steps = c.stored("x").shape(0);
    std::vector<array> hidden = mx::split(c["initial_h"], ways, 1);
    std::vector<array> cell = mx::split(c["initial_c"], ways, 1);
    std::vector<array> sequences;
    for (int way = 0; way < ways; way++) {
        const auto [input_weights, hidden_weights, bias, peephole] = an_lstm_weights[way];
        array inputs = mx::matmul(c["x"], mx::transpose(c[input_weights]));
        if (c.has(bias)) inputs = inputs + c[bias];
        array recurrent = mx::transpose(c[hidden_weights]);
        bool backwards = way == 1 || direction == "reverse";
        std::vector<array> all(steps, hidden[way]);
        for (int i = 0; i < steps; i++) {
            int step = backwards ? steps - 1 - i : i;
            array sums = mx::take(inputs, step, 0) + mx::matmul(hidden[way], recurrent);
            advance(c, peephole, sums, hidden[way], cell[way]);
            all[step] = hidden[way];
        }
        sequences.push_back(c.flag("output_sequence") ? mx::stack(all) : hidden[way]);
    }
    return {mx::concatenate(sequences, -1), mx::concatenate(hidden, 1), mx::concatenate(cell, 1)};
}
