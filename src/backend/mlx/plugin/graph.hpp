/* graph.hpp: a function as MLX arrays. anneal's own type rules give every size, so the two cannot disagree. */
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <mlx/mlx.h>

extern "C" {
#include "backend/mlx/mlx.h"
#include "ir/geometry.h"
}

namespace mx = mlx::core;
using mx::array;

/* Throws the error, which guarded() gives back to C. */
inline void must(an_code code, const an_error &error) {
    if (code != ANNEAL_OK) throw error;
}
[[noreturn]] void fail(an_code code, const std::string &message);

/* Runs the work on MLX's one thread, since a stream belongs to the thread that made it. Nothing is thrown past it. */
an_code guarded(an_error *error, const std::function<void()> &work);

mx::Dtype dtype_of(an_dtype dtype);
mx::Shape shape_of(const an_type &type);
array from_memory(const an_type &type, const void *data);
/* Evaluated and row-major, so that data() can be read. */
array readable(const array &x);

class Graph {
  public:
    explicit Graph(const an_func *source);

    an_func *func;
    uint64_t constant_bytes = 0;

    /* Computes what run() cannot, and says whether it did. */
    using Special = std::function<bool(const an_op *op)>;
    void bind(an_value *value, const array &x);
    void run(const Special &special, const std::function<void()> &between);
    /* Lets go of everything but the constants. */
    void clear();

    const array &operator[](const an_value *value) const { return values[value->id].value(); }
    array arg(const an_op *op, const char *name) const { return (*this)[an_op_arg(op, name)]; }
    /* In fp32 or int32, in which every operation computes before its result is rounded to its own type. */
    array wide(const an_op *op, const char *name) const;
    void give(const an_op *op, const array &x, size_t result = 0);

  private:
    std::unique_ptr<an_program, decltype(&an_program_free)> program{an_program_new(), an_program_free};
    std::vector<std::optional<array>> values;
    std::vector<an_type> declared;
    std::vector<array> revealed; /* what `live` points into */

    void load(an_value *value);
    void infer(const an_op *op);
};

/* operations.cpp */
bool has_operation(const an_op *op);
void compute(Graph &graph, const an_op *op);
/* windows.cpp */
array convolve(const Graph &graph, const an_op *op);
array pool(const Graph &graph, const an_op *op);
array upsample(const Graph &graph, const an_op *op);
void recur(Graph &graph, const an_op *op);
/* The elements at start, start + step, ... on one axis. */
array stepped(const array &x, int axis, int64_t start, int64_t step, int64_t count);

/* programs.cpp */
extern const an_runner mlx_runner;
