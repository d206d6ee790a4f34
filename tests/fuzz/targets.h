/* targets.h: a function for each parser, which takes any bytes as far as they will go. The sanitizers judge, and so
 * does `must`. Some need the folder that seeds.py writes, in $ANNEAL_FUZZ_FIXTURES. */
#pragma once

#include "base/file.h"

/* Says whether the parser accepted them. */
typedef bool target_fn(const char *bytes, size_t size);

target_fn fuzz_safetensors, fuzz_config, fuzz_tokenizer, fuzz_pattern, fuzz_text, fuzz_jinja, fuzz_schema;
target_fn fuzz_mil, fuzz_weights, fuzz_package, fuzz_npy, fuzz_request, fuzz_frames;
target_fn fuzz_reply, fuzz_fleet, fuzz_telemetry;

/* Ends the program if there is none of that name. */
target_fn *target_named(const char *name);
void must(bool holds);

typedef struct {
    char text[1024];
} path;

path fixture(const char *name);
/* In a folder of this process's own under $TMPDIR. With "" it is the folder. */
path scratch(const char *name);
path scratch_file(const char *name, const void *bytes, size_t size);
/* The same sequence for the same input. */
size_t pick(size_t below);
void seed_picks(size_t seed);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
