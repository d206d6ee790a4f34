#include "backend/cpu/step/attention.h"

#include <string.h>

#include "backend/cpu/step/rowwise.h"
#include "base/assert.h"

enum {
    LINE = AN_PANEL * 2, /* one column of an F16 panel */
    VALUE_PANEL = AN_SEGMENT * LINE,
    TASKS_PER_THREAD = 8, /* with fewer, the segments are split */
    PARTIAL_HEAD = 16,    /* floats before a partial result's values: its an_softmax_state */
};

enum { HALF_NAN = 0x7E00 };

static const an_weight_format HALVES = {.encoding = AN_W_F16};

typedef struct {
    const an_exec *exec;
    const an_instruction *in;
    size_t group;  /* query heads for each key-value head */
    size_t padded; /* the head size in whole panels */
    size_t blocks;
    size_t segments; /* of the longest span */
} attention_job;

static uint8_t *head_in_page(const an_instruction *in, const void *page, size_t head) {
    return (uint8_t *)page + in->page_offset + head * an_head_bytes(in->head_size);
}

static size_t token_of(const attention_job *job, const an_query_block *block, size_t row) {
    return block->first_token + (block->first + row) / job->group;
}

/* The positions that a row attends to. */
static size_t reach(const attention_job *job, const an_query_block *block, size_t row) {
    return (size_t)job->exec->positions[token_of(job, block, row)] + 1;
}

static size_t query_head(const attention_job *job, const an_query_block *block, size_t head, size_t row) {
    return head * job->group + (block->first + row) % job->group;
}

/* Asks for all of a block's part of a slot at once, so that the misses overlap. */
static void prefetch_heads(const attention_job *job, const an_query_block *block, const an_slot *slot, size_t head) {
    size_t width = slot->width / job->in->kv_heads;
    for (size_t token = token_of(job, block, 0), last = token_of(job, block, block->count - 1); token <= last; token++)
        an_prefetch(an_slot_row(job->exec, slot, token) + head * width, width);
}

static bool all_finite(const uint16_t *halves, size_t count) {
    int finite = 1;
    for (size_t i = 0; i < count; i++) finite &= an_half_is_finite(halves[i]);
    return finite;
}

static void store_token(const attention_job *job, const an_span *span, size_t token, size_t head, float *buffer) {
    const an_exec *exec = job->exec;
    size_t size = job->in->head_size, position = (size_t)exec->positions[token], at = position % AN_SEGMENT;
    uint16_t key[AN_MAX_HEAD_SIZE], value[AN_MAX_HEAD_SIZE];
    exec->kernels->row->to_half(key, an_operand_read(exec, &job->in->y, token, head * size, size, buffer), size);
    exec->kernels->row->to_half(value, an_slot_row(exec, job->in->z.slot, token) + head * size, size);
    memset(value + size, 0, (job->padded - size) * sizeof *value);
    /* Earlier tokens of a tile weigh this value by zero, so it must be finite. A NaN in the key instead fails every
     * token that does attend to it, and no other. */
    if (!all_finite(key, size) || !all_finite(value, size)) {
        key[0] = HALF_NAN;
        memset(value, 0, size * sizeof *value);
    }
    uint8_t *memory = head_in_page(job->in, span->pages[position / AN_SEGMENT], head);
    uint16_t *keys = (uint16_t *)(memory + at / AN_PANEL * size * LINE) + at % AN_PANEL;
    for (size_t i = 0; i < size; i++) keys[i * AN_PANEL] = key[i];
    uint8_t *values = memory + an_key_bytes(size) + at * LINE;
    for (size_t i = 0; i < size; i += AN_PANEL, values += VALUE_PANEL) memcpy(values, value + i, LINE);
}

/* A token belongs to the block that holds its first row. */
static void store_task(void *context, size_t task, int thread) {
    const attention_job *job = context;
    const an_query_block *block = &job->exec->blocks[task % job->blocks];
    prefetch_heads(job, block, job->in->y.slot, task / job->blocks);
    prefetch_heads(job, block, job->in->z.slot, task / job->blocks);
    for (size_t token = an_ceil_div(block->first, job->group); token * job->group < block->first + block->count;
         token++)
        store_token(job, block->span, block->first_token + token, task / job->blocks, job->exec->scratch[thread].row);
}

/* As the dense kernels take activations, and scaled so that scores are in base 2. */
static void load_queries(const attention_job *job, const an_query_block *block, size_t head,
                         const an_step_scratch *own) {
    size_t size = job->in->head_size;
    for (size_t row = 0; row < block->count; row++) {
        const float *query = an_operand_read(job->exec, &job->in->x, token_of(job, block, row),
                                             query_head(job, block, head, row) * size, size, own->row);
        for (size_t i = 0; i < size; i += AN_SEGMENT)
            job->exec->kernels->row->scale(own->queries + i * AN_QUERY_ROWS + row * AN_SEGMENT, query + i,
                                           job->in->scale * (float)M_LOG2E, an_min(AN_SEGMENT, size - i));
    }
}

static void score(const attention_job *job, const uint8_t *keys, const float *queries, size_t rows, size_t positions,
                  float *scores) {
    size_t size = job->in->head_size;
    for (size_t p = 0; p < positions; p += AN_PANEL)
        for (size_t i = 0; i < size; i += AN_SEGMENT) {
            const uint8_t *w = keys + (p / AN_PANEL * size + i) * LINE;
            an_tile tile = {.format = &HALVES,
                            .w = w,
                            .x = (const uint8_t *)(queries + i * AN_QUERY_ROWS),
                            .sums = scores + p,
                            .sums_stride = AN_SEGMENT,
                            .k = an_min(AN_SEGMENT, size - i),
                            .first = i == 0,
                            .ahead = w + AN_PREFETCH,
                            .ahead_bytes = VALUE_PANEL};
            job->exec->kernels->floats->gemv_packed(&tile, rows);
        }
}

static void mix(const attention_job *job, const uint8_t *values, const float *weights, size_t rows, size_t positions,
                float *out) {
    for (size_t i = 0; i < job->padded; i += AN_PANEL, values += VALUE_PANEL) {
        an_tile tile = {.format = &HALVES,
                        .w = values,
                        .x = (const uint8_t *)weights,
                        .sums = out + i,
                        .sums_stride = job->padded,
                        .k = positions,
                        .first = true,
                        .ahead = values + AN_PREFETCH,
                        .ahead_bytes = VALUE_PANEL};
        job->exec->kernels->floats->gemv_packed(&tile, rows);
    }
}

/* Leaves the weighted values in own->fresh. Gives the first row that reaches the segment; all later ones do. */
static size_t attend_segment(const attention_job *job, const an_query_block *block, size_t head, size_t segment,
                             const an_step_scratch *own, an_softmax_state *softmaxes) {
    size_t start = segment * AN_SEGMENT, height = job->exec->kernels->floats->rows, first = 0;
    while (first < block->count && reach(job, block, first) <= start) first++;
    for (size_t row = first; row < block->count; row += height) {
        const uint8_t *memory = head_in_page(job->in, block->span->pages[segment], head);
        size_t rows = an_min(height, block->count - row);
        size_t positions = an_min(AN_SEGMENT, reach(job, block, row + rows - 1) - start);
        score(job, memory, own->queries + row * AN_SEGMENT, rows, positions, own->scores);
        for (size_t i = 0; i < rows; i++)
            softmaxes[row + i] = job->exec->kernels->row->softmax_segment(
                own->scores + i * AN_SEGMENT, an_min(AN_SEGMENT, reach(job, block, row + i) - start));
        mix(job, memory + an_key_bytes(job->in->head_size), own->scores, rows, positions,
            own->fresh + row * job->padded);
    }
    return first;
}

static void finish_row(const attention_job *job, const an_query_block *block, size_t head, size_t row,
                       const float *values, an_softmax_state softmax) {
    size_t size = job->in->head_size;
    float *out =
        an_slot_row(job->exec, job->in->out, token_of(job, block, row)) + query_head(job, block, head, row) * size;
    job->exec->kernels->row->scale(out, values, 1 / softmax.total, size);
}

static void whole_task(void *context, size_t task, int thread) {
    const attention_job *job = context;
    const an_step_scratch *own = &job->exec->scratch[thread];
    const an_query_block *block = &job->exec->blocks[task % job->blocks];
    size_t head = task / job->blocks;
    an_softmax_state so_far[AN_QUERY_ROWS], fresh[AN_QUERY_ROWS];
    for (size_t row = 0; row < block->count; row++) so_far[row] = (an_softmax_state){-INFINITY, 0};
    prefetch_heads(job, block, job->in->x.slot, head);
    memset(own->values, 0, block->count * job->padded * sizeof(float));
    load_queries(job, block, head, own);
    prefetch_heads(job, block, job->in->out, head);
    for (size_t segment = 0; segment * AN_SEGMENT < reach(job, block, block->count - 1); segment++)
        for (size_t row = attend_segment(job, block, head, segment, own, fresh); row < block->count; row++)
            job->exec->kernels->row->softmax_merge(&so_far[row], own->values + row * job->padded, fresh[row],
                                                   own->fresh + row * job->padded, job->in->head_size);
    for (size_t row = 0; row < block->count; row++)
        finish_row(job, block, head, row, own->values + row * job->padded, so_far[row]);
}

static float *partial(const attention_job *job, const an_query_block *block, size_t head, size_t row, size_t segment) {
    size_t index = token_of(job, block, row) * job->in->heads + query_head(job, block, head, row);
    return job->exec->partials + (index * job->segments + segment) * (PARTIAL_HEAD + job->padded);
}

/* Heads vary fastest, because a page holds them one after another. */
static void segment_task(void *context, size_t task, int thread) {
    const attention_job *job = context;
    const an_step_scratch *own = &job->exec->scratch[thread];
    size_t head = task % job->in->kv_heads, segment = task / job->in->kv_heads % job->segments;
    const an_query_block *block = &job->exec->blocks[task / job->in->kv_heads / job->segments];
    if (segment * AN_SEGMENT >= reach(job, block, block->count - 1)) return;
    an_softmax_state fresh[AN_QUERY_ROWS];
    load_queries(job, block, head, own);
    for (size_t row = attend_segment(job, block, head, segment, own, fresh); row < block->count; row++) {
        float *to = partial(job, block, head, row, segment);
        to[0] = fresh[row].peak;
        to[1] = fresh[row].total;
        memcpy(to + PARTIAL_HEAD, own->fresh + row * job->padded, job->padded * sizeof *to);
    }
}

static void merge_task(void *context, size_t task, int thread) {
    const attention_job *job = context;
    const an_query_block *block = &job->exec->blocks[task % job->blocks];
    float *values = job->exec->scratch[thread].values;
    for (size_t row = 0, head = task / job->blocks; row < block->count; row++) {
        an_softmax_state so_far = {-INFINITY, 0};
        memset(values, 0, job->padded * sizeof *values);
        for (size_t segment = 0; segment * AN_SEGMENT < reach(job, block, row); segment++) {
            const float *from = partial(job, block, head, row, segment);
            job->exec->kernels->row->softmax_merge(&so_far, values, (an_softmax_state){from[0], from[1]},
                                                   from + PARTIAL_HEAD, job->in->head_size);
        }
        finish_row(job, block, head, row, values, so_far);
    }
}

static void list_blocks(attention_job *job) {
    const an_step *step = job->exec->step;
    size_t token = 0;
    for (const an_span *span = step->spans; span < step->spans + step->span_count; span++) {
        size_t rows = (size_t)span->count * job->group;
        for (size_t first = 0; first < rows; first += AN_QUERY_ROWS)
            job->exec->blocks[job->blocks++] =
                (an_query_block){span, token, first, an_min(AN_QUERY_ROWS, rows - first)};
        job->segments = an_max(job->segments, an_ceil_div((size_t)span->position + (size_t)span->count, AN_SEGMENT));
        token += (size_t)span->count;
    }
}

void an_step_attention(an_exec *exec, const an_instruction *in) {
    attention_job job = {
        .exec = exec, .in = in, .group = in->heads / in->kv_heads, .padded = an_round_up(in->head_size, AN_PANEL)};
    list_blocks(&job);
    size_t tasks = job.blocks * in->kv_heads, threads = (size_t)exec->info.threads;
    an_pool_run(exec->pool, tasks, store_task, &job);
    bool fits = exec->tokens * in->heads * job.segments * (PARTIAL_HEAD + job.padded) <= AN_PARTIAL_FLOATS;
    if (threads > 1 && job.segments > 1 && tasks < TASKS_PER_THREAD * threads && fits) {
        an_pool_run(exec->pool, tasks * job.segments, segment_task, &job);
        an_pool_run(exec->pool, tasks, merge_task, &job);
    } else {
        an_pool_run(exec->pool, tasks, whole_task, &job);
    }
}

void an_attention_copy_page(const an_instruction *in, uint8_t *to, const uint8_t *from, size_t count) {
    AN_ASSERT(in->action == AN_DO_ATTENTION && count <= AN_SEGMENT && to != from);
    for (size_t head = 0; head < in->kv_heads; head++) {
        uint8_t *target = head_in_page(in, to, head);
        const uint8_t *source = head_in_page(in, from, head);
        memcpy(target, source, an_ceil_div(count, AN_PANEL) * in->head_size * LINE);
        for (size_t at = an_key_bytes(in->head_size); at < an_head_bytes(in->head_size); at += VALUE_PANEL)
            memcpy(target + at, source + at, count * LINE);
    }
}
