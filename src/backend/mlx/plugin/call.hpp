/* call.hpp: one operation that is being computed, with what it may read. */
#pragma once

#include <map>

#include "backend/mlx/plugin/graph.hpp"
#include "backend/mlx/plugin/precision.hpp"

class StepAttention;
/* A program's states, by the function's input. */
using States = std::map<const an_value *, array>;

struct Call {
    Graph &graph;
    const an_op *op;
    Precision precision = Precision::full;
    States *states = nullptr;           /* in a program */
    StepAttention *attention = nullptr; /* in a step */
    an_error error{};

    /* An argument in fp32 or int32, and in its own type. */
    array operator[](const char *name) const { return graph.wide(op, name); }
    array stored(const char *name) const { return graph.arg(op, name); }

    bool has(const char *name) const { return an_op_arg(op, name); }
    bool flag(const char *name) const { return an_arg_number(op, name, 0) != 0; }
    float number(const char *name, double usual) const { return (float)an_arg_number(op, name, usual); }
    int rank() const { return an_op_arg(op, "x")->type.rank; }
    const an_type &out() const { return op->results->type; }

    /* A default has the precision of the result. */
    array setting(const char *name, float usual) const {
        return has(name) ? (*this)[name] : mx::astype(array(usual, dtype_of(out().dtype)), mx::float32);
    }

    int axis(int usual, int rank) {
        int found;
        must(an_axis_of(op, "axis", usual, rank, &found, &error), error);
        return found;
    }

    /* The argument "axis" or "axes", of x. */
    int axis(int usual) { return axis(usual, rank()); }
    std::vector<int> axes() {
        bool chosen[AN_MAX_RANK];
        must(an_axes_of(op, rank(), chosen, &error), error);
        std::vector<int> list;
        for (int i = 0; i < rank(); i++)
            if (chosen[i]) list.push_back(i);
        return list;
    }

    /* A vector that runs along one axis of the result. */
    array along(const char *name, int position) const {
        array x = (*this)[name];
        mx::Shape shape(x.ndim() ? out().rank - position : 0, 1);
        if (x.ndim()) shape[0] = -1;
        return mx::reshape(x, shape);
    }
};
