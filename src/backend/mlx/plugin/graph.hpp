/* graph.hpp: a function's values as MLX arrays. anneal's own type rules give every size, so the two cannot disagree. */
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "backend/mlx/plugin/arrays.hpp"

extern "C" {
#include "ir/builder.h"
#include "ir/check.h"
#include "ir/clone.h"
#include "ir/geometry.h"
}

class Graph {
  public:
    /* Copies the function, and offers each operation to `lower`. It reads no constant. */
    Graph(const an_func *source, an_rewrite_fn lower);

    an_func *func;

    /* What load_constants() takes. */
    uint64_t constant_bytes() const;
    /* After this the graph no longer needs the source. */
    void load_constants();

    void bind(an_value *input, const array &x);
    /* Has `compute` give the results of each operation in turn, and lets go of each value after its last use. */
    void run(const std::function<void(const an_op *op)> &compute);
    /* Lets go of everything but the constants. */
    void clear();

    const array &operator[](const an_value *value) const { return values[value->id].value(); }
    array arg(const an_op *op, const char *name) const { return (*this)[an_op_arg(op, name)]; }
    /* In fp32 or int32, in which every operation computes before its result is rounded to its own type. */
    array wide(const an_op *op, const char *name) const;
    /* Rounds a result to its type, and gives it its shape. */
    void give(const an_op *op, const array &x, size_t result = 0);

  private:
    std::unique_ptr<an_program, decltype(&an_program_free)> program{an_program_new(), an_program_free};
    std::vector<an_value *> constants; /* those that an operation or an output reads */
    /* By a value's id */
    std::vector<std::optional<array>> values;
    std::vector<an_type> declared;
    std::vector<const an_op *> last_use; /* NULL for a value that must stay */

    std::vector<array> revealed; /* what the values' `live` points into */

    void note_declared_types();
    void note_uses();
    void reveal_sizes(const an_op *op);
    void infer(const an_op *op);
};
