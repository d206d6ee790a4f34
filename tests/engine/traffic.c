#include "engine/traffic.h"

#include "engine/check.h"
#include "engine/hash_model.h"

enum { MOST_OPEN = 6, REMEMBERED = 4, ACTIONS = 120, LONGEST_PROMPT = 700, SPARE_PAGES = 4 };

static const char *const SALTS[] = {NULL, NULL, NULL, "other"};
static const char SCHEMA[] = "{\"enum\": [\"a_long_stretch_that_leaves_no_choice\", \"another_one_that_leaves_none\"]}";

typedef struct {
    anneal_stream *stream; /* NULL if the slot is free */
    anneal_request request;
    rig_text prompt;
} client;

typedef struct {
    uint64_t random;
    rig_options options;
    an_state_layout fallback;
    anneal_model *model;
    client clients[MOST_OPEN];
    rig_text remembered[REMEMBERED]; /* earlier prompts with their replies */
    void (*allow_failures)(bool);
    traffic_tally *tally;
} schedule;

static size_t below(schedule *s, size_t bound) {
    s->random = model_mix(s->random, 1);
    return (size_t)(s->random % bound);
}

#define ONE_OF(s, ...) ((const size_t[]){__VA_ARGS__}[below(s, AN_COUNT(((const size_t[]){__VA_ARGS__})))])

static void allow_failures(const schedule *s, bool allowed) {
    if (s->allow_failures) s->allow_failures(allowed);
}

/* ---- The model ---- */

static an_state_layout random_layout(schedule *s, unsigned kinds) {
    an_state_layout layout = {.page_tokens = (int32_t)ONE_OF(s, 4, 16, 16, 128)};
    if (kinds & WITH_WINDOW) layout.window = (int32_t)ONE_OF(s, 2, 16, 17, 18, 50, 129);
    if (kinds & WITH_PAGED) layout.page_bytes[AN_STATE_PAGED] = 8 * (uint64_t)layout.page_tokens;
    if (kinds & WITH_WINDOW) layout.page_bytes[AN_STATE_WINDOW] = ONE_OF(s, 3, 20) * (uint64_t)layout.page_tokens;
    if (kinds & WITH_RECURRENT) layout.page_bytes[AN_STATE_RECURRENT] = ONE_OF(s, 50, 1500);
    return layout;
}

/* Roughly what a sequence of so many tokens holds. */
static uint64_t bytes_for(const an_state_layout *layout, int32_t chunk, size_t tokens) {
    size_t page_tokens = (size_t)layout->page_tokens;
    size_t in_window = an_min(tokens, (size_t)(layout->window + chunk) + page_tokens);
    return an_ceil_div(tokens, page_tokens) * layout->page_bytes[AN_STATE_PAGED] +
           an_ceil_div(in_window, page_tokens) * layout->page_bytes[AN_STATE_WINDOW] +
           layout->page_bytes[AN_STATE_RECURRENT];
}

static void load(schedule *s, unsigned kinds) {
    rig_options *options = &s->options;
    options->layout = random_layout(s, kinds);
    options->chunk = (int32_t)ONE_OF(s, 3, 16, 37, 100, 512);
    uint64_t one_sequence = bytes_for(&options->layout, options->chunk, 400);
    options->page_room = one_sequence * ONE_OF(s, 0, 1, 1, 2, 3, 6);
    options->cache_bytes = one_sequence * ONE_OF(s, 0, 1, 3, 10, 1000);
    s->fallback = random_layout(s, 1 + (unsigned)below(s, WITH_ALL));
    options->fallback = below(s, 3) == 0 ? &s->fallback : NULL;
    s->model = rig_load(options);
    if (options->fallback) fakes[0].failing_step = 1 + below(s, 200);
}

static void plan_a_fault(schedule *s) {
    fake_record *fake = &fakes[fakes[1].loaded];
    size_t choice = below(s, 4);
    if (choice == 0)
        fake->failing_page = fake->pages_made + 1 + below(s, 4);
    else if (choice == 1)
        fake->failing_step = fake->steps + 1 + below(s, 8);
    else
        fake->interrupted_step = fake->steps + 1 + below(s, 8);
}

/* ---- Requests ---- */

static void write_prompt(schedule *s, rig_text *prompt) {
    const rig_text *earlier = &s->remembered[below(s, REMEMBERED)];
    prompt->count = 0;
    if (earlier->count && earlier->count < LONGEST_PROMPT && below(s, 2)) {
        prompt->count = earlier->count - an_min(ONE_OF(s, 0, 0, 1, 2, 30), earlier->count - 1);
        memcpy(prompt->tokens, earlier->tokens, prompt->count * sizeof *prompt->tokens);
    } else {
        size_t length = ONE_OF(s, 1, 15, 16, 17, 64, 100, 128, 129, 200, 256, 600);
        rig_add_letters(prompt, length, below(s, 2));
    }
    for (size_t messages = below(s, 3); messages > 0; messages--) {
        if (below(s, 2)) rig_add_token(prompt, MODEL_END);
        size_t length = ONE_OF(s, 1, 3, 20, 70);
        rig_add_letters(prompt, length, 2 + below(s, 3));
    }
}

static void open_stream(schedule *s, client *c) {
    write_prompt(s, &c->prompt);
    c->request = rig_request(&c->prompt, (int32_t)ONE_OF(s, 0, 1, 2, 20, 60, 150));
    c->request.cache_salt = SALTS[below(s, AN_COUNT(SALTS))];
    c->request.json_schema = below(s, 8) == 0 ? SCHEMA : NULL;
    c->request.ignore_eos = c->request.max_tokens && !c->request.json_schema && below(s, 2);
    an_error error;
    allow_failures(s, true);
    an_code code = anneal_stream_open(s->model, &c->request, &c->stream, &error);
    allow_failures(s, false);
    if (code == ANNEAL_OK) return;
    assert_int_equal(code, ANNEAL_NO_MEMORY);
    s->tally->refused++;
}

static void read_pieces(const schedule *s, client *c, size_t count) {
    allow_failures(s, true);
    while (count > 0 && anneal_stream_next(c->stream)) count--;
    allow_failures(s, false);
}

/* Only a fault that was planted, or a reply that cannot fit even alone, may fail a request. */
static void check_failure(const schedule *s, const an_error *error) {
    if (strstr(error->message, "the fake step was abandoned") || strstr(error->message, "this request needs")) return;
    bool may_lack_memory = s->allow_failures || fakes[0].failing_page || fakes[1].failing_page;
    if (!may_lack_memory || !strstr(error->message, "out of memory")) fail_msg("%s", error->message);
}

static void count_result(schedule *s, const client *c, const anneal_result *result) {
    traffic_tally *tally = s->tally;
    tally->cancelled += result->finish == ANNEAL_FINISH_CANCELLED;
    tally->finished += result->finish != ANNEAL_FINISH_CANCELLED;
    tally->fell_back += result->fallback_count;
    tally->cached += (size_t)result->cached_tokens;
    tally->drafted += (size_t)result->drafted_tokens;
    tally->accepted += (size_t)result->accepted_tokens;
    if (c->request.json_schema) tally->forced += (size_t)result->accepted_tokens;
}

static void close_stream(schedule *s, client *c, bool to_the_end) {
    if (to_the_end) read_pieces(s, c, SIZE_MAX);
    an_error error;
    anneal_result *result = NULL;
    allow_failures(s, true);
    an_code code = anneal_stream_close(c->stream, &result, &error);
    allow_failures(s, false);
    c->stream = NULL;
    if (code != ANNEAL_OK) {
        check_failure(s, &error);
        s->tally->failed++;
        return;
    }
    rig_check(&c->request, result);
    if (to_the_end) assert_int_not_equal(result->finish, ANNEAL_FINISH_CANCELLED);
    if (!s->options.cache_bytes) assert_int_equal(result->cached_tokens, 0);
    count_result(s, c, result);
    rig_text *text = &s->remembered[below(s, REMEMBERED)];
    *text = c->prompt;
    for (size_t i = 0; i < result->token_count; i++) rig_add_token(text, result->tokens[i]);
    anneal_result_free(result);
}

/* ---- The schedule ---- */

static void act(schedule *s) {
    client *c = &s->clients[below(s, MOST_OPEN)];
    size_t choice = below(s, 100);
    if (choice < 1)
        anneal_reset(s->model);
    else if (choice < 6)
        plan_a_fault(s);
    else if (!c->stream)
        open_stream(s, c);
    else if (choice < 50)
        read_pieces(s, c, 1 + below(s, 6));
    else
        close_stream(s, c, choice < 85);
}

static void check_idle_bytes(const schedule *s) {
    const an_state_layout *layout = &fakes[fakes[1].loaded].layout;
    uint64_t spares = SPARE_PAGES * (layout->page_bytes[AN_STATE_PAGED] + layout->page_bytes[AN_STATE_WINDOW]) +
                      layout->page_bytes[AN_STATE_RECURRENT];
    assert_true(rig_page_bytes(s->model) <= s->options.cache_bytes + spares);
    anneal_reset(s->model);
    assert_int_equal(rig_page_bytes(s->model), 0);
}

void traffic_run(unsigned kinds, uint64_t seed, void (*allow)(bool), traffic_tally *tally) {
    static schedule s;
    s = (schedule){.random = model_mix(seed, kinds), .allow_failures = allow, .tally = tally};
    load(&s, kinds);
    for (size_t i = 0; i < ACTIONS; i++) {
        act(&s);
        (void)rig_page_bytes(s.model);
    }
    for (client *c = s.clients; c < s.clients + MOST_OPEN; c++)
        if (c->stream) close_stream(&s, c, true);
    check_idle_bytes(&s);
    rig_unload(s.model);
}
