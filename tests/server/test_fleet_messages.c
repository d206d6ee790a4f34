/* What a front sends a worker: the order, and the names by which the worker is chosen. */
#include "service/fleet/messages.h"
#include "service/fleet/prefixes.h"
#include "unit.h"

static void choices_share_on_the_worker_what_they_shared_on_the_front(void **state) {
    (void)state;
    const int32_t first[] = {1, 2, 3}, copy[] = {1, 2, 3}, other[] = {1, 2, 4};
    const char *stops[] = {"one", "", "three"};
    const anneal_logit_bias bias[] = {{5, -INFINITY}};
    anneal_request common = anneal_request_defaults();
    common.json_schema = "{}";
    common.cache_salt = "salt";
    common.stop = stops;
    common.stop_count = 3;
    common.logit_bias = bias;
    common.logit_bias_count = 1;
    anneal_request choices[] = {common, common, common, common, common, common};
    const int32_t *tokens[] = {first, copy, other, first};
    for (size_t i = 0; i < AN_COUNT(tokens); i++) {
        choices[i].tokens = tokens[i];
        choices[i].token_count = 3;
    }
    choices[4].chat_json = choices[5].chat_json = "{\"messages\": []}";
    choices[5].seed = 9;

    an_buffer bytes = {0};
    an_packet packet;
    an_arena arena = {0};
    an_generation_order order;
    an_message_write_order(&bytes, json_object(),
                           &(an_generation_order){"m", choices, AN_COUNT(choices), .keep_s = NAN});
    assert_int_equal(an_packet_read(bytes.data, bytes.length, &packet, NULL), ANNEAL_OK);
    assert_true(an_message_read_order(&packet, &arena, &order));
    assert_int_equal(order.count, AN_COUNT(choices));
    const anneal_request *got = order.choices;
    for (size_t i = 1; i < order.count; i++) {
        assert_ptr_equal(got[i].stop, got[0].stop);
        assert_ptr_equal(got[i].json_schema, got[0].json_schema);
        assert_ptr_equal(got[i].cache_salt, got[0].cache_salt);
        assert_ptr_equal(got[i].logit_bias, got[0].logit_bias);
    }
    assert_ptr_equal(got[1].tokens, got[0].tokens);
    assert_ptr_equal(got[3].tokens, got[0].tokens);
    assert_ptr_equal(got[5].chat_json, got[4].chat_json);
    for (size_t i = 0; i < AN_COUNT(tokens); i++) assert_memory_equal(got[i].tokens, tokens[i], sizeof first);
    assert_int_equal(got[5].stop_count, 3);
    for (size_t i = 0; i < AN_COUNT(stops); i++) assert_string_equal(got[5].stop[i], stops[i]);
    assert_string_equal(got[5].chat_json, choices[5].chat_json);
    assert_string_equal(got[5].cache_salt, "salt");
    assert_memory_equal(got[5].logit_bias, bias, sizeof bias);
    assert_true(!got[0].chat_json && !got[5].tokens && !got[5].prompt && got[5].seed == 9 && got[4].seed == -1);
    json_decref(packet.head);
    an_arena_free(&arena);
    an_buffer_free(&bytes);
}

static json_t *names_of(const char *model, const char *salt, size_t length, char first) {
    char text[5000] = "";
    memset(text, 'a', length);
    text[0] = first;
    anneal_request request = {.prompt = text, .cache_salt = salt};
    return an_prefixes_of(&(an_generation_order){model, &request, .count = 1});
}

/* Releases the second. */
static size_t names_in_common(const json_t *some, json_t *others) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(some); i++)
        for (size_t k = 0; k < json_array_size(others); k++)
            count += json_equal(json_array_get(some, i), json_array_get(others, k)) != 0;
    json_decref(others);
    return count;
}

static void prompts_share_names_only_with_the_same_model_salt_and_beginning(void **state) {
    (void)state;
    json_t *own = names_of("m", "salt", 2000, 'a');
    /* The longer one is cut at every 256 bytes from 1,280, and the shorter reaches 1,792 of those. */
    assert_int_equal(names_in_common(own, names_of("m", "salt", 4500, 'a')), 3);
    assert_int_equal(names_in_common(own, names_of("m", "salt", 2000, 'b')), 0);
    assert_int_equal(names_in_common(own, names_of("m", "pepper", 2000, 'a')), 0);
    assert_int_equal(names_in_common(own, names_of("m", NULL, 2000, 'a')), 0);
    assert_int_equal(names_in_common(own, names_of("ms", "alt", 2000, 'a')), 0);
    json_decref(own);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(choices_share_on_the_worker_what_they_shared_on_the_front),
        cmocka_unit_test(prompts_share_names_only_with_the_same_model_salt_and_beginning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
