/* attention.cpp: there is a way for each precision.
 *
 * In half precision MLX's fused attention reads the fp16 block where it lies. A sequence's pages are joined again only
 * when it gains one, which is also when mlx-lm lengthens its cache.
 *
 * In full precision the pages stay apart and are never copied. Each is widened in turn and merged into a running
 * softmax, so a step's memory does not grow with the context. */
#include "backend/mlx/plugin/attention.hpp"

#include <algorithm>
#include <climits>
#include <map>
#include <set>

#include <mlx/fast.h>

extern "C" {
#include "base/assert.h"
}

namespace {

constexpr int MANY_ROWS = 32;

int end_of(const an_span &span) { return span.position + span.count; }

std::span<an_page *const> pages_of(const an_span &span) {
    return {span.pages, an_ceil_div((size_t)end_of(span), PAGE_TOKENS)};
}

/* The pages from the one where the span begins. */
std::span<an_page *const> written_pages_of(const an_span &span) {
    return pages_of(span).subspan((size_t)span.position / PAGE_TOKENS);
}

/* A page that the span writes from its first position no longer needs what it held. */
void check_pages(const an_span &span) {
    for (size_t i = 0; i < pages_of(span).size(); i++) {
        if ((int)i * PAGE_TOKENS >= span.position) span.pages[i]->lost = false;
        if (span.pages[i]->lost) fail(ANNEAL_BACKEND, "MLX failed to copy a page of the cache");
    }
}

bool share_a_block(const std::vector<an_page *> &pages) {
    const Block *block = pages[0]->block.get();
    return block && std::ranges::all_of(pages, [&](const an_page *page) { return page->block.get() == block; });
}

/* As fp16 [2, kv_heads, tokens, size]. A masked value is still weighed by zero, and may be another sequence's, so one
 * that overflows is stored as zero. Its key becomes NaN instead, which fails only the tokens that do attend to it. */
array fresh_positions(const array &keys, const array &values) {
    array halves = mx::astype(values, mx::float16);
    array finite = mx::isfinite(halves);
    array kept_keys = mx::where(finite, mx::astype(keys, mx::float16), array(NAN, mx::float16));
    array kept_values = mx::where(finite, halves, array(0, mx::float16));
    return mx::swapaxes(mx::stack({kept_keys, kept_values}), 1, 2);
}

/* `fresh` is [2, kv_heads, the span's tokens, size]. */
void write_span(const an_span &span, size_t cache, const array &fresh) {
    int position = span.position;
    for (const an_page *page : written_pages_of(span)) {
        int offset = position % PAGE_TOKENS;
        int count = std::min(PAGE_TOKENS - offset, end_of(span) - position);
        KvCache::write(page, cache, offset, range_of(fresh, POSITION_AXIS, position - span.position, count));
        position += count;
    }
}

/* [the span's tokens, keys]: whether the token may see the key at that position. */
array causal_mask(const an_span &span, const array &key_positions) {
    return mx::expand_dims(mx::arange(span.position, end_of(span)), 1) >= key_positions;
}

/* `queries` is [1, heads, the span's tokens, size], and so is the result. */
array page_by_page(const an_span &span, size_t cache, const array &queries, float scale) {
    int kv_heads = span.pages[0]->block->caches[cache].shape(1);
    int group = queries.shape(1) / kv_heads;
    /* The query heads that share a key head become rows of one product. */
    array rows = mx::reshape(mx::astype(queries, mx::float32) * scale, {1, kv_heads, group * span.count, -1});
    array peak(-INFINITY), total(0.0F), sums(0.0F);
    for (int start = 0; start < end_of(span); start += PAGE_TOKENS) {
        int count = std::min((int)PAGE_TOKENS, end_of(span) - start);
        array page = mx::astype(KvCache::read(span.pages[start / PAGE_TOKENS], cache, 0, count), mx::float32);
        array keys = mx::swapaxes(range_of(page, 0, 0, 1), 2, 3);
        /* The BLAS that comes with MLX on Linux takes twice as long over a transposed matrix. With many rows it pays to
         * lay the page's keys out again. */
        if (rows.shape(2) >= MANY_ROWS) keys = mx::contiguous(keys);
        array scores = mx::matmul(rows, keys);
        if (start + count - 1 > span.position) {
            array visible = mx::tile(causal_mask(span, mx::arange(start, start + count)), {group, 1});
            scores = mx::where(visible, scores, array(-INFINITY));
        }
        array new_peak = mx::maximum(peak, mx::max(scores, -1, true));
        array weights = mx::exp(scores - new_peak);
        array decay = mx::exp(peak - new_peak);
        total = total * decay + mx::sum(weights, -1, true);
        sums = sums * decay + mx::matmul(weights, range_of(page, 0, 1, 1));
        peak = new_peak;
        /* MLX allocates well ahead of its arithmetic, and would otherwise hold many widened pages at once. */
        mx::eval(total, sums);
    }
    return mx::reshape(sums / total, queries.shape());
}

} // namespace

StepAttention::StepAttention(const KvCache &kv, const std::vector<const an_value *> &states,
                             std::span<const an_span> spans, Precision precision)
    : kv(kv), states(states), spans(states.empty() ? spans.first(0) : spans), precision(precision) {
    for (const an_span &span : this->spans) check_pages(span);
    if (precision == Precision::half) {
        join_pages();
        for (const an_span &span : this->spans) reaches.push_back(reach_of(span));
        return;
    }
    for (const an_span &span : this->spans)
        for (an_page *page : pages_of(span)) kv.allocate(page);
}

/* Leaves all the pages of each span in one block. Sequences that share any page share their first, so it stands for
 * all of them. */
void StepAttention::join_pages() const {
    std::map<const an_page *, std::vector<an_page *>> by_first_page;
    std::set<const an_page *> listed;
    for (const an_span &span : spans)
        for (an_page *page : pages_of(span)) {
            if (listed.contains(page)) continue;
            listed.insert(page);
            by_first_page[span.pages[0]].push_back(page);
        }
    /* Joining one list may split the block where an earlier one lay. A list that has been joined has its block to
     * itself, so a second round is the last. */
    for (int round = 0; round < 2; round++)
        for (const auto &[first, pages] : by_first_page)
            if (!share_a_block(pages)) kv.join(pages);
}

StepAttention::Reach StepAttention::reach_of(const an_span &span) {
    std::span<an_page *const> pages = pages_of(span);
    bool in_order = true;
    for (size_t i = 0; i < pages.size(); i++) {
        AN_ASSERT(pages[i]->block == pages[0]->block);
        if (pages[i]->start != pages[0]->start + (int)i * PAGE_TOKENS) in_order = false;
    }
    if (in_order) return {.start = pages[0]->start, .count = end_of(span)};

    auto [lowest, highest] = std::ranges::minmax(pages, {}, &an_page::start);
    int count = highest->start + PAGE_TOKENS - lowest->start;
    std::vector<int> positions((size_t)count, INT_MAX);
    for (int position = 0; position < end_of(span); position++)
        positions[pages[position / PAGE_TOKENS]->start - lowest->start + position % PAGE_TOKENS] = position;
    return {.start = lowest->start, .count = count, .mask = causal_mask(span, array(positions.begin(), {count}))};
}

array StepAttention::fused(size_t span, size_t cache, const array &queries, float scale) const {
    const Reach &reach = reaches[span];
    array seen = range_of(spans[span].pages[0]->block->caches[cache], POSITION_AXIS, reach.start, reach.count);
    const char *mode = !reach.mask && spans[span].count > 1 ? "causal" : "";
    return mx::fast::scaled_dot_product_attention(mx::astype(queries, mx::float16), range_of(seen, 0, 0, 1),
                                                  range_of(seen, 0, 1, 1), scale, /* window */ -1, mode, reach.mask);
}

array StepAttention::run(const an_op *op, const array &queries, const array &keys, const array &values) {
    size_t cache = (size_t)(std::ranges::find(states, an_op_arg(op, "cache")) - states.begin());
    AN_ASSERT(cache < states.size());
    /* Every span writes before any reads, because a block that is being read could not be written in place. */
    array fresh = fresh_positions(keys, values);
    int first = 0;
    for (const an_span &span : spans) {
        write_span(span, cache, range_of(fresh, POSITION_AXIS, first, span.count));
        first += span.count;
    }
    if (op == unread) return queries;

    array by_head = mx::expand_dims(mx::swapaxes(queries, 0, 1), 0);
    float scale = (float)an_arg_number(op, "scale", 1);
    std::vector<array> results;
    first = 0;
    for (size_t i = 0; i < spans.size(); i++) {
        array own = range_of(by_head, POSITION_AXIS, first, spans[i].count);
        results.push_back(precision == Precision::half ? fused(i, cache, own, scale)
                                                       : page_by_page(spans[i], cache, own, scale));
        first += spans[i].count;
    }
    return mx::swapaxes(mx::concatenate(results, POSITION_AXIS), 1, 2);
}

std::vector<array> StepAttention::written() const {
    std::vector<array> arrays;
    for (const an_span &span : spans)
        for (const an_page *page : written_pages_of(span))
            arrays.insert(arrays.end(), page->block->caches.begin(), page->block->caches.end());
    return arrays;
}
