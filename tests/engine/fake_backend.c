#include "engine/fake_backend.h"

#include "engine/check.h"
#include "engine/hash_model.h"

enum { MOST_PAGES = 8192, MOST_ROWS = 64 };

/* What is kept of one token: the hash of the text before it, and with it. */
typedef struct {
    uint64_t before, after;
} cell;

/* Pages are never given back to the system, so that one which is used after it was freed can be recognised. */
struct an_page {
    const an_exec *owner; /* NULL while it is free */
    an_state_kind kind;
    size_t written_in, written_by; /* the last step that wrote it, and that step's span */
    bool awaits_commit;
    cell cells[FAKE_LONGEST_PAGE]; /* a recurrent page uses only the first one's `after` */
};

/* A span's recurrent state after each number of its tentative tokens. */
typedef struct {
    an_page *page;
    int32_t tentative;
    uint64_t hashes[MOST_ROWS];
} pending_commit;

struct an_exec {
    fake_record *record;
    an_compile_options options;
    pending_commit pending[MOST_ROWS];
    size_t span_count;
    float logits[MOST_ROWS][MODEL_VOCABULARY];
};

fake_record fakes[FAKE_COUNT];
static an_exec execs[FAKE_COUNT];
static an_page pages[MOST_PAGES];

static uint64_t noise(void) {
    static uint64_t count;
    return model_mix(0, ++count);
}

static bool has_kind(const an_exec *exec, an_state_kind kind) { return exec->record->layout.page_bytes[kind] != 0; }

/* ---- Pages ---- */

static void poison(an_page *page) {
    int32_t count = page->kind == AN_STATE_RECURRENT ? 1 : page->owner->record->layout.page_tokens;
    for (int32_t i = 0; i < count; i++) page->cells[i] = (cell){noise(), noise()};
}

static void check_page(const an_exec *exec, an_state_kind kind, const an_page *page) {
    assert_true(page && page->owner == exec && page->kind == kind);
}

static an_code page_new(an_exec *exec, an_state_kind kind, an_page **out, an_error *error) {
    fake_record *record = exec->record;
    assert_true(has_kind(exec, kind));
    record->pages_made++;
    if (record->pages_made == record->failing_page) return an_no_memory(error);
    an_page *page = pages;
    while (page < pages + MOST_PAGES && page->owner) page++;
    assert_true(page < pages + MOST_PAGES);
    page->owner = exec;
    page->kind = kind;
    page->written_in = 0;
    page->awaits_commit = false;
    poison(page);
    record->pages[kind]++;
    record->most_pages[kind] = an_max(record->most_pages[kind], record->pages[kind]);
    record->page_bytes += record->layout.page_bytes[kind];
    assert_true(FAKE_MODEL_BYTES + record->page_bytes <= exec->options.memory_limit);
    *out = page;
    return ANNEAL_OK;
}

static void page_copy(an_exec *exec, an_state_kind kind, an_page *to, const an_page *from, int32_t count) {
    check_page(exec, kind, to);
    check_page(exec, kind, from);
    assert_true(to != from && !from->awaits_commit);
    if (kind == AN_STATE_RECURRENT)
        count = 1;
    else
        assert_in_range(count, 1, exec->record->layout.page_tokens);
    poison(to);
    memcpy(to->cells, from->cells, (size_t)count * sizeof(cell));
    to->awaits_commit = false;
    exec->record->copies++;
}

static void page_free(an_exec *exec, an_state_kind kind, an_page *page) {
    check_page(exec, kind, page);
    poison(page);
    page->owner = NULL;
    exec->record->pages[kind]--;
    exec->record->page_bytes -= exec->record->layout.page_bytes[kind];
}

/* ---- Steps ---- */

static an_page *page_at(const an_exec *exec, const an_span *span, an_state_kind kind, int32_t position) {
    an_page *const *table = kind == AN_STATE_PAGED ? span->pages : span->window_pages;
    return table[position / exec->record->layout.page_tokens];
}

static cell *cell_at(const an_exec *exec, const an_span *span, an_state_kind kind, int32_t position) {
    return &page_at(exec, span, kind, position)->cells[position % exec->record->layout.page_tokens];
}

static int32_t first_read(const an_exec *exec, const an_span *span, an_state_kind kind) {
    int32_t first = span->position - exec->record->layout.window + 1;
    return kind == AN_STATE_WINDOW && first > 0 ? first : 0;
}

static void visit_page(const an_exec *exec, an_state_kind kind, an_page *page, size_t span, bool writes) {
    check_page(exec, kind, page);
    assert_true(page->written_in != exec->record->steps || page->written_by == span);
    if (!writes) return;
    page->written_in = exec->record->steps;
    page->written_by = span;
}

/* Visits the pages that a span writes, or else all that it uses, and checks that no other span writes them. */
static void visit_pages(const an_exec *exec, const an_step *step, size_t index, bool writes) {
    const an_span *span = &step->spans[index];
    int32_t page_tokens = exec->record->layout.page_tokens;
    if (has_kind(exec, AN_STATE_RECURRENT)) visit_page(exec, AN_STATE_RECURRENT, span->recurrent, index, writes);
    for (an_state_kind kind = AN_STATE_PAGED; kind <= AN_STATE_WINDOW; kind++) {
        if (!has_kind(exec, kind)) continue;
        int32_t first = writes ? span->position : first_read(exec, span, kind);
        for (int32_t at = first - first % page_tokens; at < span->position + span->count; at += page_tokens)
            visit_page(exec, kind, page_at(exec, span, kind, at), index, writes);
    }
}

static void check_step(const an_exec *exec, const an_step *step) {
    int32_t tokens = 0;
    assert_in_range(step->span_count, 1, exec->options.max_rows);
    assert_true(step->logits_count <= (size_t)exec->options.max_rows);
    for (size_t i = 0; i < step->span_count; i++) {
        const an_span *span = &step->spans[i];
        assert_true(span->position >= 0 && span->position + span->count <= exec->options.max_context);
        assert_true(span->tentative >= 0 && span->tentative < span->count && span->tentative < exec->options.max_rows);
        tokens += span->count;
        visit_pages(exec, step, i, true);
    }
    for (size_t i = 0; i < step->span_count; i++) visit_pages(exec, step, i, false);
    assert_true(tokens <= exec->options.max_tokens);
    for (size_t i = 0; i < step->logits_count; i++) assert_in_range(step->logits[i].row, 0, tokens - 1);
}

/* The hash of the text before the span, if each position that it reads continues the one before. */
static uint64_t read_positions(const an_exec *exec, const an_span *span, an_state_kind kind) {
    int32_t first = first_read(exec, span, kind);
    uint64_t hash = first ? cell_at(exec, span, kind, first)->before : MODEL_EMPTY_HASH;
    uint64_t damage = 0;
    for (int32_t at = first; at < span->position; at++) {
        const cell *held = cell_at(exec, span, kind, at);
        if (held->before != hash) damage = noise();
        hash = held->after;
    }
    return hash ^ damage;
}

/* The same, if every kind agrees on it. */
static uint64_t read_state(const an_exec *exec, const an_span *span) {
    uint64_t hashes[AN_STATE_KIND_COUNT] = {MODEL_EMPTY_HASH};
    size_t count = 0;
    if (has_kind(exec, AN_STATE_RECURRENT) && span->position) hashes[count++] = span->recurrent->cells[0].after;
    if (has_kind(exec, AN_STATE_PAGED)) hashes[count++] = read_positions(exec, span, AN_STATE_PAGED);
    if (has_kind(exec, AN_STATE_WINDOW)) hashes[count++] = read_positions(exec, span, AN_STATE_WINDOW);
    for (size_t i = 1; i < count; i++)
        if (hashes[i] != hashes[0]) return noise();
    return hashes[0];
}

static void write_position(const an_exec *exec, const an_span *span, int32_t position, cell value) {
    for (an_state_kind kind = AN_STATE_PAGED; kind <= AN_STATE_WINDOW; kind++)
        if (has_kind(exec, kind)) *cell_at(exec, span, kind, position) = value;
}

static void answer_row(an_exec *exec, const an_step *step, int32_t row, uint64_t hash) {
    for (size_t i = 0; i < step->logits_count; i++) {
        an_logits *logits = &step->logits[i];
        if (logits->row != row) continue;
        model_logits(hash, step->tokens[row], exec->logits[i]);
        logits->count = MODEL_VOCABULARY;
        logits->ids = NULL;
        logits->values = exec->logits[i];
    }
}

static void run_span(an_exec *exec, const an_step *step, size_t index, int32_t first_row) {
    const an_span *span = &step->spans[index];
    pending_commit *pending = &exec->pending[index];
    int32_t certain = span->count - span->tentative;
    uint64_t hash = read_state(exec, span);
    for (int32_t i = 0; i < span->count; i++) {
        cell value = {hash, model_mix(hash, (uint64_t)step->tokens[first_row + i])};
        hash = value.after;
        write_position(exec, span, span->position + i, value);
        answer_row(exec, step, first_row + i, hash);
        if (i + 1 >= certain) pending->hashes[i + 1 - certain] = hash;
    }
    pending->page = span->recurrent;
    pending->tentative = span->tentative;
    if (!has_kind(exec, AN_STATE_RECURRENT)) return;
    span->recurrent->awaits_commit = span->tentative > 0;
    span->recurrent->cells[0].after = span->tentative ? noise() : hash;
}

static an_code abandon_step(const an_exec *exec, const an_step *step, an_code code, an_error *error) {
    for (const an_span *span = step->spans; span < step->spans + step->span_count; span++) {
        for (int32_t i = 0; i < span->count; i++)
            write_position(exec, span, span->position + i, (cell){noise(), noise()});
        if (has_kind(exec, AN_STATE_RECURRENT)) poison(span->recurrent);
    }
    return an_fail(error, code, "the fake step was abandoned");
}

static an_code run_step(an_exec *exec, const an_step *step, an_error *error) {
    fake_record *record = exec->record;
    record->steps++;
    exec->span_count = 0;
    check_step(exec, step);
    if (record->steps == record->failing_step) return abandon_step(exec, step, ANNEAL_BACKEND, error);
    if (record->steps == record->interrupted_step || step->interrupted(step->user))
        return abandon_step(exec, step, ANNEAL_CANCELLED, error);
    int32_t row = 0;
    for (size_t i = 0; i < step->span_count; i++) {
        run_span(exec, step, i, row);
        row += step->spans[i].count;
    }
    record->tokens += (size_t)row;
    exec->span_count = step->span_count;
    return ANNEAL_OK;
}

static void commit(an_exec *exec, size_t span, int32_t accepted) {
    assert_true(has_kind(exec, AN_STATE_RECURRENT) && span < exec->span_count);
    const pending_commit *pending = &exec->pending[span];
    check_page(exec, AN_STATE_RECURRENT, pending->page);
    assert_true(pending->page->awaits_commit);
    assert_in_range(accepted, 0, pending->tentative);
    pending->page->cells[0].after = pending->hashes[accepted];
    pending->page->awaits_commit = false;
}

/* ---- The tables ---- */

static bool supports(const an_op *op, an_op_use use, an_error *why_not) {
    (void)use;
    (void)op;
    (void)why_not;
    return true;
}

static an_exec_info describe(const an_exec *exec) {
    return (an_exec_info){.kernels = "fake",
                          .threads = 1,
                          .vocabulary = MODEL_VOCABULARY,
                          .state = exec->record->layout,
                          .free_tokens = 8,
                          .bytes = FAKE_MODEL_BYTES};
}

static an_code load(size_t index, const an_compile_options *options, an_exec **out) {
    assert_false(fakes[index].loaded);
    assert_true(fakes[index].layout.page_tokens <= FAKE_LONGEST_PAGE && options->max_rows <= MOST_ROWS);
    fakes[index].loaded = true;
    execs[index].record = &fakes[index];
    execs[index].options = *options;
    *out = &execs[index];
    return ANNEAL_OK;
}

static an_code compile_first(const an_func *func, const an_compile_options *options, an_exec **out, an_error *error) {
    (void)func;
    (void)error;
    return load(0, options, out);
}

static an_code compile_second(const an_func *func, const an_compile_options *options, an_exec **out, an_error *error) {
    (void)func;
    (void)error;
    assert_false(fakes[0].loaded);
    return load(1, options, out);
}

static void destroy(an_exec *exec) {
    if (!exec) return;
    assert_int_equal(exec->record->page_bytes, 0);
    exec->record->loaded = false;
}

#define SHARED_FUNCTIONS                                                                                               \
    .supports = supports, .destroy = destroy, .describe = describe, .step = run_step, .commit = commit,                \
    .page_new = page_new, .page_copy = page_copy, .page_free = page_free

const an_backend fake_backends[FAKE_COUNT] = {{.name = "first", .compile = compile_first, SHARED_FUNCTIONS},
                                              {.name = "second", .compile = compile_second, SHARED_FUNCTIONS}};
