/* Where W&B's key would go. Opening the sink sends nothing. */
#include <stdlib.h>
#include <unistd.h>

#include "telemetry/wandb.h"
#include "unit.h"

static void expect_addresses(const char *base, const char *api, const char *weave) {
    an_wandb_sink sink = {0};
    assert_int_equal(setenv("WANDB_BASE_URL", base, 1), 0);
    assert_int_equal(an_wandb_open(&sink, &(an_telemetry_settings){.wandb = "lab"}, NULL), ANNEAL_OK);
    assert_null(sink.why_off);
    assert_string_equal(sink.api.url, api);
    assert_string_equal(sink.weave.to.url, weave);
    an_wandb_close(&sink);
}

static void the_public_service_is_the_default_and_is_known_by_its_whole_name(void **state) {
    (void)state;
    char empty[] = "/tmp/anneal-wandb-XXXXXX";
    assert_non_null(mkdtemp(empty));
    assert_int_equal(chdir(empty) | setenv("WANDB_CONFIG_DIR", empty, 1), 0);
    assert_int_equal(setenv("WANDB_API_KEY", "key", 1) | unsetenv("WANDB_MODE") | unsetenv("WANDB_ENTITY"), 0);
    expect_addresses("", "https://api.wandb.ai", "https://trace.wandb.ai/otel/v1/traces");
    expect_addresses("https://api.wandb.ai/", "https://api.wandb.ai", "https://trace.wandb.ai/otel/v1/traces");
    expect_addresses("https://api", "https://api", "https://api/traces/otel/v1/traces");
    assert_int_equal(rmdir(empty), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_public_service_is_the_default_and_is_known_by_its_whole_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
