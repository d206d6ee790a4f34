/* test_prefix_cache.c: how much is reused, and how much is held, with each kind of state. */
#include "engine/check.h"
#include "engine/hash_model.h"
#include "engine/rig.h"

enum { PAGE = 16, WINDOW = 40, PAGED_BYTES = 128, WINDOW_BYTES = 320, RECURRENT_BYTES = 50000, PLENTY = 1 << 28 };

static an_state_layout layout_of(unsigned kinds) {
    return (an_state_layout){.page_tokens = kinds == WITH_RECURRENT ? 0 : PAGE,
                             .window = kinds & WITH_WINDOW ? WINDOW : 0,
                             .page_bytes = {[AN_STATE_PAGED] = kinds & WITH_PAGED ? PAGED_BYTES : 0,
                                            [AN_STATE_WINDOW] = kinds & WITH_WINDOW ? WINDOW_BYTES : 0,
                                            [AN_STATE_RECURRENT] = kinds & WITH_RECURRENT ? RECURRENT_BYTES : 0}};
}

static unsigned kinds_of(void **state) { return *(const unsigned *)*state; }

/* With the test's kinds of state. */
static anneal_model *load(void **state, rig_options options) {
    options.layout = layout_of(kinds_of(state));
    return rig_load(&options);
}

/* It lasts until the next call. */
static rig_text *letters(size_t count, uint64_t seed) {
    static rig_text text;
    text.count = 0;
    rig_add_letters(&text, count, seed);
    return &text;
}

static size_t cached(anneal_model *model, const rig_text *prompt) { return rig_generate(model, prompt, 1, NULL); }

static void add_message(rig_text *text, size_t length, uint64_t seed) {
    rig_add_letters(text, length - 1, seed);
    rig_add_token(text, MODEL_END);
}

/* What a template writes to open a reply. */
enum { OPENER = 6 };
static void add_opener(rig_text *text) { rig_add_letters(text, OPENER, 18); }

/* Runs copies of one request together, and gives the sum of their cached tokens. */
static size_t run_choices(anneal_model *model, const rig_text *prompt, size_t count) {
    anneal_stream *streams[8];
    anneal_request request = rig_request(prompt, 10);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(anneal_stream_open(model, &request, &streams[i], NULL), ANNEAL_OK);
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        anneal_result *result = NULL;
        while (anneal_stream_next(streams[i])) continue;
        assert_int_equal(anneal_stream_close(streams[i], &result, NULL), ANNEAL_OK);
        rig_check(&request, result);
        total += (size_t)result->cached_tokens;
        anneal_result_free(result);
    }
    return total;
}

/* A page may be why a backend fails, and would then fail every retry. */
static void test_a_failed_step_leaves_nothing_to_reuse(void **state) {
    anneal_model *model = load(state, (rig_options){.cache_bytes = PLENTY});
    assert_int_equal(cached(model, letters(100, 0)), 0);
    fakes[0].failing_step = fakes[0].steps + 1;
    anneal_request request = rig_request(letters(100, 0), 1);
    anneal_stream *stream;
    assert_int_equal(anneal_stream_open(model, &request, &stream, NULL), ANNEAL_OK);
    assert_null(anneal_stream_next(stream));
    assert_int_equal(anneal_stream_close(stream, NULL, NULL), ANNEAL_BACKEND);
    assert_int_equal(cached(model, letters(100, 0)), 0);
    assert_true(cached(model, letters(100, 0)) > 0);
    rig_unload(model);
}

/* A step has room for 64 tokens of prompts, so three of these end in the first. */
static void test_short_prompts_are_ended_and_not_all_begun(void **state) {
    anneal_model *model = load(state, (rig_options){.cache_bytes = PLENTY, .chunk = 64});
    static const size_t lengths[] = {24, 20, 20, 21, 22, 21};
    anneal_stream *streams[AN_COUNT(lengths)];
    for (size_t i = 0; i < AN_COUNT(lengths); i++) {
        anneal_request request = rig_request(letters(lengths[i], 100 + i), 1);
        assert_int_equal(anneal_stream_open(model, &request, &streams[i], NULL), ANNEAL_OK);
    }
    for (size_t i = 0; i < 3; i++) assert_non_null(anneal_stream_next(streams[i]));
    assert_int_equal(fakes[0].steps, 1);
    for (size_t i = 0; i < AN_COUNT(lengths); i++) (void)anneal_stream_close(streams[i], NULL, NULL);
    rig_unload(model);
}

/* ---- Paged state ---- */

static void test_paged_state_is_reused_to_the_token(void **state) {
    anneal_model *model = load(state, (rig_options){.cache_bytes = PLENTY});
    assert_int_equal(cached(model, letters(100, 0)), 0);
    for (size_t common = 1; common <= 100; common++) {
        rig_text *prompt = letters(common, 0);
        rig_add_letters(prompt, 5, 1);
        size_t before = fakes[0].tokens;
        assert_int_equal(cached(model, prompt), common);
        assert_int_equal(fakes[0].tokens - before, 5);
    }
    rig_unload(model);
}

static void test_paged_state_leaves_from_the_end_of_the_least_recently_used(void **state) {
    anneal_model *model = load(state, (rig_options){.cache_bytes = 10 * PAGED_BYTES});
    for (uint64_t seed = 0; seed < 3; seed++) assert_int_equal(cached(model, letters(4 * PAGE, seed)), 0);
    assert_int_equal(cached(model, letters(4 * PAGE, 1)), 4 * PAGE - 1);
    assert_int_equal(cached(model, letters(4 * PAGE, 0)), 2 * PAGE);
    rig_unload(model);
}

/* Two replies with no budget fit at first. When the older has grown, the newer gives up its pages and starts again. */
static void test_a_preempted_reply_goes_on_unchanged(void **state) {
    anneal_model *model = load(state, (rig_options){.page_room = 40 * PAGED_BYTES, .no_draft = true});
    anneal_request request = rig_request(letters(20, 0), 0);
    anneal_stream *streams[2];
    for (size_t i = 0; i < 2; i++) assert_int_equal(anneal_stream_open(model, &request, &streams[i], NULL), ANNEAL_OK);
    for (size_t i = 0; i < 2; i++) {
        anneal_result *result = NULL;
        for (size_t read = 0; read < 500; read++) assert_non_null(anneal_stream_next(streams[i]));
        assert_int_equal(anneal_stream_close(streams[i], &result, NULL), ANNEAL_OK);
        rig_check(&request, result);
        anneal_result_free(result);
    }
    assert_int_equal(fakes[0].tokens, 2 * (20 + 499) + 20 * PAGE);
    rig_unload(model);
}

/* ---- Any state ---- */

static void test_choices_share_one_prefill(void **state) {
    anneal_model *model = load(state, (rig_options){.cache_bytes = PLENTY, .no_draft = true});
    assert_int_equal(run_choices(model, letters(1200, 0), 8), 7 * 1199);
    assert_int_equal(fakes[0].tokens, 1199 + 8 * 10);
    rig_unload(model);
}

static void test_prompts_that_arrive_together_compute_their_common_part_once(void **state) {
    static rig_text prompts[3];
    anneal_stream *streams[3];
    anneal_model *model = load(state, (rig_options){.cache_bytes = PLENTY});
    for (size_t i = 0; i < 3; i++) {
        prompts[i] = *letters(i == 2 ? 300 : 777, 0);
        rig_add_letters(&prompts[i], 1000, 1 + i);
        anneal_request request = rig_request(&prompts[i], 1);
        assert_int_equal(anneal_stream_open(model, &request, &streams[i], NULL), ANNEAL_OK);
    }
    for (size_t i = 0; i < 3; i++) {
        assert_non_null(anneal_stream_next(streams[i]));
        assert_int_equal(anneal_stream_close(streams[i], NULL, NULL), ANNEAL_OK);
    }
    assert_int_equal(fakes[0].tokens, 777 + 3 * 1000);
    rig_unload(model);
}

static void test_only_equal_salts_share_a_prefix(void **state) {
    static const char *const salts[] = {"a", "b", NULL};
    anneal_model *model = load(state, (rig_options){.cache_bytes = PLENTY});
    anneal_request request = rig_request(letters(300, 0), 1);
    for (size_t i = 0; i < 2 * AN_COUNT(salts); i++) {
        anneal_result *result = NULL;
        request.cache_salt = salts[i % AN_COUNT(salts)];
        assert_int_equal(anneal_generate(model, &request, NULL, NULL, &result, NULL), ANNEAL_OK);
        assert_int_equal(result->cached_tokens, i < AN_COUNT(salts) ? 0 : 299);
        anneal_result_free(result);
    }
    rig_unload(model);
}

static void test_a_repeated_request_adds_nothing_to_the_cache(void **state) {
    anneal_model *model = load(state, (rig_options){.cache_bytes = PLENTY});
    assert_int_equal(rig_generate(model, letters(300, 0), 50, NULL), 0);
    assert_int_equal(rig_generate(model, letters(300, 0), 50, NULL), 299);
    uint64_t held = rig_page_bytes(model);
    for (size_t i = 0; i < 5; i++) assert_int_equal(rig_generate(model, letters(300, 0), 50, NULL), 299);
    assert_int_equal(rig_page_bytes(model), held);
    rig_unload(model);
}

static void test_each_turn_reuses_the_last(void **state) {
    anneal_model *model = load(state, (rig_options){.cache_bytes = PLENTY});
    rig_text *chat = letters(0, 0);
    for (uint64_t turn = 0; turn < 6; turn++) {
        size_t computed = turn ? chat->count - 1 : 0; /* a reply's last token is never fed back */
        rig_add_token(chat, MODEL_END);
        add_message(chat, 100, turn);
        add_opener(chat);
        assert_int_equal(rig_generate(model, chat, 70, chat), computed);
    }
    rig_unload(model);
}

/* Qwen's template writes an earlier reply without the think block that opened it. */
static void test_a_turn_that_rewrites_the_last_reply_reuses_all_before_it(void **state) {
    anneal_model *model = load(state, (rig_options){.cache_bytes = PLENTY});
    rig_text *chat = letters(0, 0);
    size_t before_reply = 0;
    for (uint64_t turn = 0; turn < 6; turn++) {
        add_message(chat, 100, turn);
        add_opener(chat);
        assert_int_equal(rig_generate(model, chat, 200, NULL), before_reply);
        chat->count -= OPENER;
        before_reply = chat->count;
        add_message(chat, 70, 10);
    }
    rig_unload(model);
}

static void test_a_system_prompt_is_reused_at_once(void **state) {
    anneal_model *model = load(state, (rig_options){.cache_bytes = PLENTY});
    for (uint64_t i = 0; i < 3; i++) {
        rig_text *chat = letters(0, 0);
        add_message(chat, 900, 0);
        add_message(chat, 200, 1 + i);
        add_opener(chat);
        assert_int_equal(cached(model, chat), i ? 900 : 0);
    }
    rig_unload(model);
}

/* A system prompt of 1,000 tokens that ends in a timestamp, and a question. */
static rig_text *stamped(uint64_t time) {
    rig_text *chat = letters(1000, 0);
    add_message(chat, 100, 1 + time);
    add_message(chat, 50, 17);
    add_opener(chat);
    return chat;
}

/* The second request finds where the prompts part. Until then there is only the snapshot on the way. */
static void test_a_system_prompt_is_soon_reused_up_to_its_timestamp(void **state) {
    anneal_model *model = load(state, (rig_options){.cache_bytes = PLENTY});
    assert_int_equal(cached(model, stamped(0)), 0);
    assert_int_equal(cached(model, stamped(1)), kinds_of(state) == WITH_PAGED ? 1000 : 512);
    for (uint64_t time = 2; time < 6; time++) assert_int_equal(cached(model, stamped(time)), 1000);
    rig_unload(model);
}

static void test_a_prompt_that_is_larger_than_the_cache_keeps_its_start(void **state) {
    uint64_t recurrent = layout_of(kinds_of(state)).page_bytes[AN_STATE_RECURRENT];
    anneal_model *model = load(state, (rig_options){.cache_bytes = recurrent + 64 * PAGED_BYTES + 4 * WINDOW_BYTES});
    assert_int_equal(cached(model, letters(3000, 0)), 0);
    assert_in_range(cached(model, letters(3000, 0)), kinds_of(state) & WITH_PAGED ? 1024 : 2999, 2999);
    rig_unload(model);
}

static void test_an_interrupted_step_loses_no_more_than_it_must(void **state) {
    anneal_model *model = load(state, (rig_options){.cache_bytes = PLENTY, .chunk = 256});
    fakes[0].interrupted_step = 4;
    (void)cached(model, letters(1500, 0));
    size_t since_the_snapshot = kinds_of(state) & WITH_RECURRENT ? 768 - 512 : 0;
    assert_int_equal(fakes[0].tokens, 1500 + since_the_snapshot);
    rig_unload(model);
}

/* Keeping a part of a draft takes no second step and no copy. */
static void test_drafts_save_steps(void **state) {
    anneal_model *model = load(state, (rig_options){0});
    anneal_request request = rig_request(letters(100, 0), 1000);
    anneal_result *result = NULL;
    assert_int_equal(anneal_generate(model, &request, NULL, NULL, &result, NULL), ANNEAL_OK);
    rig_check(&request, result);
    assert_true(result->accepted_tokens > 500 && result->drafted_tokens > result->accepted_tokens + 500);
    assert_int_equal(fakes[0].steps, 1000 - result->accepted_tokens);
    assert_int_equal(fakes[0].tokens, 100 + fakes[0].steps - 1 + (size_t)result->drafted_tokens);
    assert_int_equal(fakes[0].copies, 0);
    anneal_result_free(result);
    rig_unload(model);
}

/* A step of 64 tokens and the 39 before them touches at most 8 pages of 16. */
static void test_a_long_sequence_claims_and_holds_what_its_kinds_need(void **state) {
    enum { LENGTH = 6400, WINDOW_PAGES = 8 };
    an_state_layout layout = layout_of(kinds_of(state));
    uint64_t needed = LENGTH / PAGE * layout.page_bytes[AN_STATE_PAGED] +
                      WINDOW_PAGES * layout.page_bytes[AN_STATE_WINDOW] + layout.page_bytes[AN_STATE_RECURRENT];
    anneal_request request = rig_request(letters(LENGTH / 2, 0), LENGTH / 2);
    anneal_model *model = load(state, (rig_options){.chunk = 64, .page_room = needed - 1});
    assert_int_equal(anneal_generate(model, &request, NULL, NULL, NULL, NULL), ANNEAL_NO_MEMORY);
    rig_unload(model);

    model = load(state, (rig_options){.chunk = 64, .page_room = needed, .cache_bytes = PLENTY});
    (void)rig_generate(model, letters(LENGTH / 2, 0), LENGTH / 2, NULL);
    anneal_info *info = NULL;
    assert_int_equal(anneal_describe(model, &info, NULL), ANNEAL_OK);
    assert_int_equal(info->cache_bytes_per_token, layout.page_bytes[AN_STATE_PAGED] / PAGE);
    anneal_info_free(info);
    rig_unload(model);
}

/* There is room for one sequence and nothing else, so the next turn takes over the cache's own pages. */
static void test_a_turn_is_reused_even_with_no_room_for_a_copy(void **state) {
    an_state_layout layout = layout_of(kinds_of(state));
    uint64_t room = 2 * (layout.page_bytes[AN_STATE_PAGED] + layout.page_bytes[AN_STATE_WINDOW]) +
                    layout.page_bytes[AN_STATE_RECURRENT];
    anneal_model *model = load(state, (rig_options){.page_room = room, .cache_bytes = PLENTY});
    rig_text *chat = letters(10, 0);
    assert_int_equal(rig_generate(model, chat, 12, chat), 0);
    assert_int_equal(rig_generate(model, chat, 10, chat), 21);
    assert_int_equal(fakes[0].copies, 0);
    rig_unload(model);
}

/* ---- Window state ---- */

static void test_a_window_frees_its_pages_though_there_is_room(void **state) {
    enum { IN_A_WINDOW = 4, IN_A_STEP = 8, SPARES = 4, SNAPSHOTS = 5 /* at 512, 1024, 2048 and the two ends */ };
    anneal_model *model = load(state, (rig_options){.chunk = 64});
    (void)rig_generate(model, letters(3000, 0), 3000, NULL);
    assert_in_range(fakes[0].most_pages[AN_STATE_WINDOW], IN_A_WINDOW, IN_A_STEP);
    rig_unload(model);

    model = load(state, (rig_options){.chunk = 64, .cache_bytes = PLENTY});
    (void)rig_generate(model, letters(3000, 0), 3000, NULL);
    assert_in_range(fakes[0].most_pages[AN_STATE_WINDOW], SNAPSHOTS * (IN_A_WINDOW - 1),
                    SNAPSHOTS * IN_A_WINDOW + SPARES);
    rig_unload(model);
}

static void test_a_window_that_has_not_slid_is_reused_to_the_token(void **state) {
    anneal_model *model = load(state, (rig_options){.cache_bytes = PLENTY});
    assert_int_equal(cached(model, letters(WINDOW, 0)), 0);
    for (size_t common = WINDOW; common > 0; common--) {
        rig_text *prompt = letters(common, 0);
        rig_add_letters(prompt, 5, 1);
        assert_int_equal(cached(model, prompt), common);
    }
    rig_unload(model);
}

/* ---- Recurrent state ---- */

/* Less than one more snapshot, and enough for the other kinds' pages. */
enum { SLACK = RECURRENT_BYTES - 1000 };

/* It takes six snapshots. */
static void run_side_request(anneal_model *model, uint64_t seed) {
    rig_text *chat = letters(0, 0);
    add_message(chat, 100, seed);
    add_message(chat, 2200, seed);
    add_opener(chat);
    assert_int_equal(rig_generate(model, chat, 30, NULL), 0);
}

static void test_snapshots_stay_within_the_cache_size(void **state) {
    anneal_model *model = load(state, (rig_options){.cache_bytes = 5 * RECURRENT_BYTES + SLACK});
    for (uint64_t seed = 0; seed < 8; seed++) run_side_request(model, seed);
    assert_int_equal(fakes[0].most_pages[AN_STATE_RECURRENT], 5 + 2); /* with the sequence, and the one being added */
    assert_in_range(fakes[0].pages[AN_STATE_RECURRENT], 5, 5 + 1);    /* with the spare */
    rig_unload(model);
}

static void test_snapshots_are_bounded_in_number(void **state) {
    anneal_model *model = load(state, (rig_options){.cache_bytes = PLENTY});
    for (uint64_t seed = 0; seed < 400; seed++) (void)cached(model, letters(100, seed));
    assert_int_equal(fakes[0].most_pages[AN_STATE_RECURRENT], 256 + 2);
    rig_unload(model);
}

static void test_a_side_request_leaves_a_conversation_its_snapshot(void **state) {
    const rig_options tight[] = {{.cache_bytes = 3 * RECURRENT_BYTES + SLACK},
                                 {.cache_bytes = PLENTY, .page_room = 4 * RECURRENT_BYTES + SLACK}};
    for (size_t i = 0; i < AN_COUNT(tight); i++) {
        static rig_text chat;
        chat.count = 0;
        anneal_model *model = load(state, tight[i]);
        size_t before_reply = 0;
        for (uint64_t turn = 0; turn < 5; turn++) {
            add_message(&chat, 100, 0);
            size_t last_turn = before_reply;
            before_reply = chat.count;
            add_opener(&chat);
            assert_in_range(rig_generate(model, &chat, 30, &chat), last_turn, before_reply);
            run_side_request(model, 1 + turn);
        }
        rig_unload(model);
    }
}

static void test_a_common_prefix_outlasts_many_side_requests(void **state) {
    anneal_model *model = load(state, (rig_options){.cache_bytes = 4 * RECURRENT_BYTES + SLACK});
    for (uint64_t time = 0; time < 3; time++) (void)cached(model, stamped(time));
    for (uint64_t seed = 1; seed < 10; seed++) run_side_request(model, seed);
    assert_int_equal(cached(model, stamped(3)), 1000);
    rig_unload(model);
}

static void test_prefixes_that_were_common_once_do_not_keep_new_ones_out(void **state) {
    anneal_model *model = load(state, (rig_options){.cache_bytes = 4 * RECURRENT_BYTES + SLACK});
    for (uint64_t seed = 0; seed < 12; seed++)
        for (size_t i = 0; i < 4; i++) assert_int_equal(cached(model, letters(200, seed)), i ? 199 : 0);
    rig_unload(model);
}

#define WITH(test, kinds)                                                                                              \
    {                                                                                                                  \
        .name = #test " " #kinds, .test_func = (test), .initial_state = &(unsigned) { kinds }                          \
    }
#define WITH_WINDOWS(test) WITH(test, WITH_WINDOW), WITH(test, WITH_PAGED | WITH_WINDOW)
#define WITH_RECURRENCE(test)                                                                                          \
    WITH(test, WITH_RECURRENT), WITH(test, WITH_PAGED | WITH_RECURRENT), WITH(test, WITH_WINDOW | WITH_RECURRENT),     \
        WITH(test, WITH_ALL)
#define WITH_ANY(test) WITH(test, WITH_PAGED), WITH_WINDOWS(test), WITH_RECURRENCE(test)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH(test_paged_state_is_reused_to_the_token, WITH_PAGED),
        WITH(test_paged_state_leaves_from_the_end_of_the_least_recently_used, WITH_PAGED),
        WITH(test_a_preempted_reply_goes_on_unchanged, WITH_PAGED),
        WITH(test_short_prompts_are_ended_and_not_all_begun, WITH_PAGED),
        WITH_ANY(test_a_failed_step_leaves_nothing_to_reuse),
        WITH_ANY(test_choices_share_one_prefill),
        WITH_ANY(test_prompts_that_arrive_together_compute_their_common_part_once),
        WITH_ANY(test_only_equal_salts_share_a_prefix),
        WITH_ANY(test_a_repeated_request_adds_nothing_to_the_cache),
        WITH_ANY(test_each_turn_reuses_the_last),
        WITH_ANY(test_a_turn_that_rewrites_the_last_reply_reuses_all_before_it),
        WITH_ANY(test_a_system_prompt_is_reused_at_once),
        WITH_ANY(test_a_system_prompt_is_soon_reused_up_to_its_timestamp),
        WITH_ANY(test_a_prompt_that_is_larger_than_the_cache_keeps_its_start),
        WITH_ANY(test_an_interrupted_step_loses_no_more_than_it_must),
        WITH_ANY(test_drafts_save_steps),
        WITH_ANY(test_a_long_sequence_claims_and_holds_what_its_kinds_need),
        WITH_ANY(test_a_turn_is_reused_even_with_no_room_for_a_copy),
        WITH_WINDOWS(test_a_window_frees_its_pages_though_there_is_room),
        WITH_WINDOWS(test_a_window_that_has_not_slid_is_reused_to_the_token),
        WITH_RECURRENCE(test_snapshots_stay_within_the_cache_size),
        WITH_RECURRENCE(test_snapshots_are_bounded_in_number),
        WITH_RECURRENCE(test_a_side_request_leaves_a_conversation_its_snapshot),
        WITH_RECURRENCE(test_a_common_prefix_outlasts_many_side_requests),
        WITH_RECURRENCE(test_prefixes_that_were_common_once_do_not_keep_new_ones_out),
    };
    return cmocka_run_group_tests(tests, rig_set_up, rig_tear_down);
}
