#include "fuzz/targets.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

target_fn *target_named(const char *name) {
    static const struct {
        const char *name;
        target_fn *run;
    } targets[] = {{"safetensors", fuzz_safetensors},
                   {"config", fuzz_config},
                   {"tokenizer", fuzz_tokenizer},
                   {"pattern", fuzz_pattern},
                   {"text", fuzz_text},
                   {"jinja", fuzz_jinja},
                   {"schema", fuzz_schema},
                   {"reply", fuzz_reply},
                   {"mil", fuzz_mil},
                   {"weights", fuzz_weights},
                   {"package", fuzz_package},
                   {"npy", fuzz_npy},
                   {"fleet", fuzz_fleet},
                   {"telemetry", fuzz_telemetry},
                   {"request", fuzz_request},
                   {"frames", fuzz_frames}};
    for (size_t i = 0; name && i < AN_COUNT(targets); i++)
        if (strcmp(targets[i].name, name) == 0) return targets[i].run;
    (void)fprintf(stderr, "there is no target named %s\n", name ? name : "by $ANNEAL_FUZZ_TARGET");
    exit(2);
}

void must(bool holds) {
    if (!holds) abort();
}

static path join(const char *folder, const char *name) {
    path joined = {""};
    must(folder && snprintf(joined.text, sizeof joined.text, "%s/%s", folder, name) < (int)sizeof joined.text);
    return joined;
}

path fixture(const char *name) { return join(getenv("ANNEAL_FUZZ_FIXTURES"), name); }

path scratch(const char *name) {
    static path folder;
    if (!folder.text[0]) {
        folder = join(getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp", "fuzz-XXXXXX");
        must(mkdtemp(folder.text));
    }
    return join(folder.text, name);
}

path scratch_file(const char *name, const void *bytes, size_t size) {
    path where = scratch(name);
    (void)unlink(where.text);
    int file = open(where.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    must(file >= 0 && write(file, bytes, size) == (ssize_t)size && close(file) == 0);
    return where;
}

static uint64_t state;

void seed_picks(size_t seed) { state = seed; }

size_t pick(size_t below) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(state >> 33) % below;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static target_fn *target;
    if (!target) target = target_named(getenv("ANNEAL_FUZZ_TARGET"));
    seed_picks(size);
    (void)target((const char *)bytes, size);
    return 0;
}
