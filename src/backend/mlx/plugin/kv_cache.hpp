/* kv_cache.hpp: the pages of a language model's keys and values, which steps write in place.
 *
 * A block has an array for each cache state, fp16 [2, kv_heads, positions, size], and holds one page or several. A page
 * begins in a block of its own. MLX's fused attention reads a single array, so for that a sequence's pages are joined:
 *
 *     block  [ page 0 | page 1 | page 2 of one sequence | page 2 of another that shares the first two ]
 *
 * A page is in one block only, and a block has no room to spare, so the memory held is that of the pages. */
#pragma once

#include <memory>
#include <vector>

#include "backend/mlx/plugin/arrays.hpp"

extern "C" {
#include "backend/state.h"
}

enum { PAGE_TOKENS = 256, POSITION_AXIS = 2 };

struct Block {
    std::vector<array> caches;
    std::vector<an_page *> pages; /* NULL for one that was freed while there was no memory to split the block */
};

struct an_page {
    std::shared_ptr<Block> block; /* NULL until the page is first written */
    int start = 0;                /* its first position in the block */
    bool lost = false;            /* a copy into it failed */
};

/* Steps keep only KV caches of every position, so neither windows nor recurrent state. */
bool is_kept_in_steps(const an_type &state);
/* For a refusal: names the kind of a state that is not kept. */
std::string state_problem(const an_type &state);

class KvCache {
  public:
    /* Gives a state its place in every page. */
    void declare(const an_type &state);
    uint64_t page_bytes() const;

    /* Gives the page a block, if it has none. */
    void allocate(an_page *page) const;
    /* Moves the pages into one new block. Any other page that shared a block with them gets its own. */
    void join(const std::vector<an_page *> &pages) const;
    void copy(an_page *to, const an_page *from, int count) const;
    /* Gives back the page's memory. */
    void release(an_page *page) const;

    /* `count` positions of one cache, without a copy. */
    static array read(const an_page *page, size_t cache, int offset, int count);
    /* MLX does this in place only if nothing that was read from the block is still held. */
    static void write(const an_page *page, size_t cache, int offset, const array &positions);

  private:
    std::vector<mx::Shape> page_shapes;

    std::shared_ptr<Block> block_of(const std::vector<an_page *> &pages) const;
    void rearrange(const std::vector<std::vector<an_page *>> &groups) const;
};
