#include "backend/mlx/plugin/kv_cache.hpp"

#include <set>

bool is_kept_in_steps(const an_type &state) {
    return state.state_kind == AN_STATE_PAGED && state.dtype == AN_FP16 && state.rank == 4 && state.dims[1] == 2;
}

std::string state_problem(const an_type &state) {
    if (state.state_kind == AN_STATE_PAGED) return "the only paged state that its steps keep is a KV cache";
    return std::string("its steps keep no ") + an_state_kind_name((an_state_kind)state.state_kind) + " state";
}

void KvCache::declare(const an_type &state) {
    page_shapes.push_back({2, (int)state.dims[2], PAGE_TOKENS, (int)state.dims[3]});
}

uint64_t KvCache::page_bytes() const {
    uint64_t bytes = 0;
    for (const mx::Shape &shape : page_shapes)
        bytes += (uint64_t)shape[0] * shape[1] * shape[2] * shape[3] * mx::float16.size();
    return bytes;
}

array KvCache::read(const an_page *page, size_t cache, int offset, int count) {
    return range_of(page->block->caches[cache], POSITION_AXIS, page->start + offset, count);
}

void KvCache::write(const an_page *page, size_t cache, int offset, const array &positions) {
    array &held = page->block->caches[cache];
    if (positions.shape() == held.shape()) {
        /* MLX would keep the update itself, which may be a view that holds a larger buffer. */
        held = mx::contiguous(positions);
        return;
    }
    mx::Shape first(held.ndim(), 0), stop = held.shape();
    first[POSITION_AXIS] = page->start + offset;
    stop[POSITION_AXIS] = first[POSITION_AXIS] + positions.shape(POSITION_AXIS);
    held = mx::slice_update(held, positions, first, stop);
}

/* A new block with what these pages hold, not yet computed. */
std::shared_ptr<Block> KvCache::block_of(const std::vector<an_page *> &pages) const {
    auto block = std::make_shared<Block>();
    block->pages = pages;
    for (size_t cache = 0; cache < page_shapes.size(); cache++) {
        std::vector<array> parts;
        for (const an_page *page : pages)
            parts.push_back(page->block ? read(page, cache, 0, PAGE_TOKENS)
                                        : mx::zeros(page_shapes[cache], mx::float16));
        block->caches.push_back(parts.size() > 1 ? mx::concatenate(parts, POSITION_AXIS) : mx::contiguous(parts[0]));
    }
    return block;
}

/* Puts each group of pages in a new block. */
void KvCache::rearrange(const std::vector<std::vector<an_page *>> &groups) const {
    std::vector<std::shared_ptr<Block>> blocks;
    for (const auto &group : groups) blocks.push_back(block_of(group));
    for (const auto &block : blocks)
        for (size_t i = 0; i < block->pages.size(); i++) {
            block->pages[i]->block = block;
            block->pages[i]->start = (int)i * PAGE_TOKENS;
        }
    /* Each old array goes as soon as it has been copied, so only one cache at a time is held twice. */
    for (size_t cache = 0; cache < page_shapes.size(); cache++) {
        std::vector<array> moved;
        for (const auto &block : blocks) moved.push_back(block->caches[cache]);
        mx::eval(moved);
        mx::synchronize();
    }
}

void KvCache::allocate(an_page *page) const {
    if (page->block) return;
    page->block = block_of({page});
}

void KvCache::join(const std::vector<an_page *> &pages) const {
    std::vector<std::vector<an_page *>> groups = {pages};
    std::set<const an_page *> placed(pages.begin(), pages.end());
    for (const an_page *page : pages) {
        if (!page->block) continue;
        for (an_page *neighbour : page->block->pages) {
            if (!neighbour || placed.contains(neighbour)) continue;
            placed.insert(neighbour);
            groups.push_back({neighbour});
        }
    }
    rearrange(groups);
}

void KvCache::copy(an_page *to, const an_page *from, int count) const {
    allocate(to);
    if (!from->block || count == 0) return;
    /* The positions are copied out first, so that no view of the block is held while it is written. */
    std::vector<array> copies;
    for (size_t cache = 0; cache < page_shapes.size(); cache++)
        copies.push_back(mx::contiguous(read(from, cache, 0, count)));
    mx::eval(copies);
    mx::synchronize();
    for (size_t cache = 0; cache < page_shapes.size(); cache++) write(to, cache, 0, copies[cache]);
    mx::eval(to->block->caches);
    mx::synchronize();
}

/* The rest of the block is split into single pages, because pages are often freed one after another. */
void KvCache::release(an_page *page) const {
    if (!page->block) return;
    page->block->pages[page->start / PAGE_TOKENS] = nullptr;
    std::vector<std::vector<an_page *>> groups;
    for (an_page *neighbour : page->block->pages)
        if (neighbour) groups.push_back({neighbour});
    page->block.reset();
    if (!groups.empty()) rearrange(groups);
}
