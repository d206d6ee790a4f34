/* attention.hpp: causal attention over the pages of one step's sequences. */
#pragma once

#include <optional>
#include <span>

#include "backend/mlx/plugin/kv_cache.hpp"
#include "backend/mlx/plugin/precision.hpp"

extern "C" {
#include "ir/ir.h"
}

class StepAttention {
  public:
    /* Makes the spans' pages ready. `states` are the function's caches, in the order in which `kv` has them. */
    StepAttention(const KvCache &kv, const std::vector<const an_value *> &states, std::span<const an_span> spans,
                  Precision precision);

    /* An operation whose result nobody will read, so that it need only write its cache. */
    const an_op *unread = nullptr;

    /* Writes the keys and values [T, kv_heads, size] to the operation's cache, and gives [T, heads, size]. */
    array run(const an_op *op, const array &queries, const array &keys, const array &values);
    /* The arrays that the step has written, which must be evaluated. */
    std::vector<array> written() const;

  private:
    /* Where a span's positions lie in the block that has all its pages. */
    struct Reach {
        int start, count;
        std::optional<array> mask; /* needed if they are out of order, or if another sequence's lie among them */
    };

    const KvCache &kv;
    const std::vector<const an_value *> &states;
    std::span<const an_span> spans;
    Precision precision;
    std::vector<Reach> reaches; /* for each span, in half precision */

    void join_pages() const;
    static Reach reach_of(const an_span &span);
    array fused(size_t span, size_t cache, const array &queries, float scale) const;
};
