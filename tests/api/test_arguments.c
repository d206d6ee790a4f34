/* What only a C caller can get wrong: NULL pointers, struct sizes and text that is not UTF-8. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "api/arguments.h"
#include "api/prompt.h"

static void test_null_is_refused_or_ignored(void **state) {
    (void)state;
    anneal_error error;
    anneal_request request = anneal_request_defaults();
    request.prompt = "hello";
    anneal_model *model = anneal_model_new();
    anneal_result *result = (anneal_result *)&error;
    assert_int_equal(anneal_generate(NULL, &request, NULL, NULL, &result, &error), ANNEAL_INVALID);
    assert_string_equal(error.message, "model is NULL");
    assert_null(result);
    assert_int_equal(anneal_chat(model, NULL, NULL, NULL, NULL, NULL), ANNEAL_INVALID);
    assert_int_equal(anneal_load(model, NULL, NULL, NULL), ANNEAL_INVALID);
    assert_int_equal(anneal_validate(NULL, NULL, NULL), ANNEAL_INVALID);
    assert_int_equal(anneal_describe(model, NULL, NULL), ANNEAL_INVALID);
    assert_int_equal(anneal_stream_open(model, &request, NULL, NULL), ANNEAL_INVALID);
    assert_int_equal(anneal_tokenize(model, &request, NULL, NULL, NULL), ANNEAL_INVALID);
    assert_int_equal(anneal_stream_close(NULL, NULL, NULL), ANNEAL_OK);
    request.stop_count = 1;
    assert_int_equal(anneal_generate(model, &request, NULL, NULL, NULL, &error), ANNEAL_INVALID);
    assert_non_null(strstr(error.message, "stop"));
    anneal_model_free(model);
    anneal_model_free(NULL);
    anneal_result_free(NULL);
    anneal_report_free(NULL);
    anneal_info_free(NULL);
}

static void test_struct_sizes(void **state) {
    (void)state;
    struct {
        anneal_request known;
        int64_t added;
    } newer = {anneal_request_defaults(), 0};
    anneal_request read;
    newer.known.prompt = "hello";
    newer.known.seed = 7;
    newer.known.struct_size = sizeof newer;
    assert_int_equal(an_arguments_read_request(&newer.known, &read, NULL), ANNEAL_OK);
    assert_int_equal(read.seed, 7);
    newer.added = 1;
    assert_int_equal(an_arguments_read_request(&newer.known, &read, NULL), ANNEAL_UNSUPPORTED);

    anneal_error error;
    anneal_load_options zeroed = {0}, options;
    assert_int_equal(an_arguments_read_load_options(&zeroed, &options, &error), ANNEAL_INVALID);
    assert_non_null(strstr(error.message, "anneal_load_defaults()"));
}

static void test_messages_must_be_utf8(void **state) {
    (void)state;
    anneal_error error;
    json_t *array = json_array();
    anneal_message messages[] = {{"user", "caf\xC3\xA9"}, {"user", "caf\xE9"}};
    assert_int_equal(an_prompt_append_messages(array, messages, 2, &error), ANNEAL_INVALID);
    assert_string_equal(error.message, "messages[1] is not UTF-8");
    json_decref(array);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_null_is_refused_or_ignored),
                                       cmocka_unit_test(test_struct_sizes),
                                       cmocka_unit_test(test_messages_must_be_utf8)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
