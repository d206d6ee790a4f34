/* test_prefix_cache.c: how much is reused, and how much is held, with each kind of state. */
#include "engine/check.h"
#include "engine/hash_model.h"
#include "engine/rig.h"

enum { PAGE = 16, PAGED_BYTES = 128, PLENTY = 1 << 24 };

static const an_state_layout PAGED = {.page_tokens = PAGE, .page_bytes = {[AN_STATE_PAGED] = PAGED_BYTES}};

/* It lasts until the next call. */
static rig_text *letters(size_t count, uint64_t seed) {
    static rig_text text;
    text.count = 0;
    rig_add_letters(&text, count, seed);
    return &text;
}

static size_t cached(anneal_model *model, const rig_text *prompt) { return rig_generate(model, prompt, 1, NULL); }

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

/* ---- Paged state ---- */

static void test_paged_state_is_reused_to_the_token(void **state) {
    (void)state;
    anneal_model *model = rig_load(&(rig_options){.layout = PAGED, .cache_bytes = PLENTY});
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
    (void)state;
    anneal_model *model = rig_load(&(rig_options){.layout = PAGED, .cache_bytes = 10 * PAGED_BYTES});
    for (uint64_t seed = 0; seed < 3; seed++) assert_int_equal(cached(model, letters(4 * PAGE, seed)), 0);
    assert_int_equal(cached(model, letters(4 * PAGE, 1)), 4 * PAGE - 1);
    assert_int_equal(cached(model, letters(4 * PAGE, 0)), 2 * PAGE);
    rig_unload(model);
}

static void test_choices_share_one_prefill_of_paged_state(void **state) {
    (void)state;
    anneal_model *model = rig_load(&(rig_options){.layout = PAGED, .cache_bytes = PLENTY, .no_draft = true});
    assert_int_equal(run_choices(model, letters(1200, 0), 8), 7 * 1199);
    assert_int_equal(fakes[0].tokens, 1199 + 8 * 10);
    rig_unload(model);
}

/* Two replies with no budget fit at first. When the older has grown, the newer gives up its pages and starts again. */
static void test_a_preempted_reply_goes_on_unchanged(void **state) {
    (void)state;
    anneal_model *model = rig_load(&(rig_options){.layout = PAGED, .page_room = 40 * PAGED_BYTES, .no_draft = true});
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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_paged_state_is_reused_to_the_token),
        cmocka_unit_test(test_paged_state_leaves_from_the_end_of_the_least_recently_used),
        cmocka_unit_test(test_choices_share_one_prefill_of_paged_state),
        cmocka_unit_test(test_a_preempted_reply_goes_on_unchanged),
    };
    return cmocka_run_group_tests(tests, rig_set_up, rig_tear_down);
}
