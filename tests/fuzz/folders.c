/* folders.c: a model folder in which one file is the fuzzer's. */
#include <sys/stat.h>
#include <unistd.h>

#include "fuzz/targets.h"

/* Links in each file of the sound model that the fuzzer has not written. */
static void link_the_rest(void) {
    static const char *const files[][2] = {{"model/config.json", "config.json"},
                                           {"model/tokenizer.json", "tokenizer.json"},
                                           {"model/model.safetensors", "model.safetensors"}};
    for (size_t i = 0; i < AN_COUNT(files); i++)
        if (access(scratch(files[i][1]).text, F_OK) != 0)
            must(symlink(fixture(files[i][0]).text, scratch(files[i][1]).text) == 0);
}

static bool load_and_answer(void) {
    link_the_rest();
    anneal_model *model = anneal_model_new();
    anneal_load_options options = anneal_load_defaults();
    anneal_request request = anneal_request_defaults();
    options.backend = "cpu";
    options.threads = 1;
    options.context = 16;
    options.memory_limit = 64 << 20;
    request.prompt = "ab";
    request.max_tokens = 1;
    bool loaded = anneal_load(model, scratch("").text, &options, NULL) == ANNEAL_OK;
    if (loaded) (void)anneal_generate(model, &request, NULL, NULL, NULL, NULL);
    anneal_model_free(model);
    return loaded;
}

/* An input that begins with a brace is taken as the header alone. It is given its length in front, and as many bytes of
 * tensors as the model has behind. */
bool fuzz_safetensors(const char *bytes, size_t size) {
    an_buffer file = {0};
    an_file *original;
    uint64_t header = 0;
    bool is_header = size && bytes[0] == '{';
    must(an_file_open(fixture("model/model.safetensors").text, &original, NULL) == ANNEAL_OK);
    must(an_file_read(original, 0, &header, sizeof header, NULL) == ANNEAL_OK);
    if (is_header) an_buffer_add(&file, &(uint64_t){size}, sizeof(uint64_t));
    an_buffer_add(&file, bytes, size);
    path written = scratch_file("model.safetensors", file.data, file.length);
    if (is_header) must(truncate(written.text, (off_t)(original->size - header + size)) == 0);
    an_file_close(original);
    an_buffer_free(&file);
    return load_and_answer();
}

bool fuzz_config(const char *bytes, size_t size) {
    scratch_file("config.json", bytes, size);
    return load_and_answer();
}
