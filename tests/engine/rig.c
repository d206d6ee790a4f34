#include "engine/rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/model.h"
#include "base/file.h"
#include "engine/check.h"
#include "engine/hash_model.h"

/* ---- The folder ---- */

enum { WIDTH = 64 };
static const char *const FILES[] = {"config.json", "tokenizer.json", "model.safetensors"};
static char *folder;

static void write_file(const char *name, an_buffer *content) {
    char *path = an_path_join(folder, name);
    assert_false(content->failed);
    assert_int_equal(an_write_file(path, content->data, content->length, NULL), ANNEAL_OK);
    free(path);
    an_buffer_free(content);
}

static void write_config(void) {
    an_buffer text = {0};
    an_buffer_printf(
        &text,
        "{\"model_type\": \"llama\", \"eos_token_id\": %d, \"vocab_size\": %d, \"hidden_size\": %d, "
        "\"intermediate_size\": %d, \"num_hidden_layers\": 1, \"num_attention_heads\": 1, "
        "\"max_position_embeddings\": %d, \"tie_word_embeddings\": true, "
        "\"num_key_value_heads\": 1, \"hidden_act\": \"silu\", \"rms_norm_eps\": 1e-5, \"rope_theta\": 10000}",
        MODEL_END, MODEL_VOCABULARY, WIDTH, WIDTH, RIG_CONTEXT);
    write_file(FILES[0], &text);
}

static void write_tokenizer(void) {
    an_buffer text = {0};
    an_buffer_printf(
        &text,
        "{\"added_tokens\": [{\"id\": %d, \"content\": \"<|end|>\", \"special\": true, \"normalized\": false}], "
        "\"pre_tokenizer\": {\"type\": \"ByteLevel\", \"add_prefix_space\": false, \"use_regex\": true}, "
        "\"decoder\": {\"type\": \"ByteLevel\"}, \"model\": {\"type\": \"BPE\", \"merges\": [], \"vocab\": {",
        MODEL_END);
    int next_stand_in = 256; /* a byte that does not print is spelled as a character from here on */
    for (int byte = 0; byte < 256; byte++) {
        bool prints = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
        an_buffer_printf(&text, "%s\"\\u%04x\": %d", byte ? ", " : "", prints ? byte : next_stand_in, byte);
        if (!prints) next_stand_in++;
    }
    an_buffer_add_text(&text, "}}}");
    write_file(FILES[1], &text);
}

/* With `rows` of 0 it is a vector. */
static void add_tensor(an_buffer *header, size_t *end, const char *layer, const char *name, size_t rows) {
    size_t start = *end;
    *end += an_max(rows, 1) * WIDTH * sizeof(float);
    an_buffer_printf(header, "%s\"model.%s%s.weight\": {\"dtype\": \"F32\", \"shape\": [", start ? ", " : "{", layer,
                     name);
    if (rows) an_buffer_printf(header, "%zu, ", rows);
    an_buffer_printf(header, "%d], \"data_offsets\": [%zu, %zu]}", WIDTH, start, *end);
}

static void write_weights(void) {
    static const char *const matrices[] = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj",
                                           "self_attn.o_proj", "mlp.gate_proj",    "mlp.up_proj",
                                           "mlp.down_proj"};
    an_buffer header = {0}, file = {0};
    size_t end = 0;
    add_tensor(&header, &end, "", "embed_tokens", MODEL_VOCABULARY);
    add_tensor(&header, &end, "", "norm", 0);
    add_tensor(&header, &end, "layers.0.", "input_layernorm", 0);
    add_tensor(&header, &end, "layers.0.", "post_attention_layernorm", 0);
    for (size_t i = 0; i < AN_COUNT(matrices); i++) add_tensor(&header, &end, "layers.0.", matrices[i], WIDTH);
    an_buffer_add_text(&header, "}");
    an_buffer_add(&file, &(uint64_t){header.length}, sizeof(uint64_t));
    an_buffer_add(&file, header.data, header.length);
    for (size_t i = 0; i < end; i += sizeof(float)) an_buffer_add(&file, &(float){0}, sizeof(float));
    an_buffer_free(&header);
    write_file(FILES[2], &file);
}

int rig_set_up(void **state) {
    (void)state;
    const char *temporary = getenv("TMPDIR");
    folder = an_path_join(temporary ? temporary : "/tmp", "anneal-rig-XXXXXX");
    assert_non_null(mkdtemp(folder));
    write_config();
    write_tokenizer();
    write_weights();
    return 0;
}

int rig_tear_down(void **state) {
    (void)state;
    for (size_t i = 0; i < AN_COUNT(FILES); i++) {
        char *path = an_path_join(folder, FILES[i]);
        assert_int_equal(unlink(path), 0);
        free(path);
    }
    assert_int_equal(rmdir(folder), 0);
    free(folder);
    return 0;
}

/* ---- The model ---- */

static void require_success(an_code code, const an_error *error) {
    if (code != ANNEAL_OK) fail_msg("%s", error->message);
}

static void choose_fakes(an_choices *choices, const rig_options *options) {
    memset(fakes, 0, sizeof fakes);
    fakes[0].layout = options->layout;
    if (options->fallback) fakes[1].layout = *options->fallback;
    choices->count = options->fallback ? 2 : 1;
    for (size_t i = 0; i < choices->count; i++) {
        choices->items[i].backend = &fake_backends[i];
        strcpy(choices->items[i].name, fake_backends[i].name);
    }
}

/* The fakes have no name that anneal_load knows, so this loads the text and then does the rest of that call's work. */
anneal_model *rig_load(const rig_options *options) {
    an_error error;
    anneal_model *model = anneal_model_new();
    anneal_load_options load = anneal_load_defaults();
    load.text_only = true;
    load.no_draft = options->no_draft;
    require_success(anneal_load(model, folder, &load, &error), &error);

    an_loaded_model *loaded = model->loaded;
    an_problems problems = {0};
    an_folder_free(loaded->folder);
    loaded->folder = an_folder_open(folder, false, &problems);
    require_success(an_problems_result(&problems, &error), &error);
    an_problems_free(&problems);

    int32_t chunk = options->chunk ? options->chunk : 512;
    an_compile_options compile = {.max_tokens = chunk,
                                  .max_rows = chunk < 64 ? chunk : 64,
                                  .max_context = RIG_CONTEXT,
                                  .memory_limit =
                                      FAKE_MODEL_BYTES + (options->page_room ? options->page_room : 1 << 30)};
    choose_fakes(&loaded->device.choices, options);
    require_success(an_device_open(&loaded->device, loaded->folder, &compile, &error), &error);
    require_success(an_engine_new(&loaded->device, NULL, options->cache_bytes, &loaded->engine, &error), &error);
    return model;
}

void rig_unload(anneal_model *model) {
    anneal_model_free(model);
    for (size_t i = 0; i < FAKE_COUNT; i++) assert_false(fakes[i].loaded);
}

uint64_t rig_page_bytes(anneal_model *model) {
    anneal_info *info = NULL;
    assert_int_equal(anneal_describe(model, &info, NULL), ANNEAL_OK);
    uint64_t held = info->held_bytes;
    anneal_info_free(info);
    uint64_t page_bytes = fakes[0].page_bytes + fakes[1].page_bytes;
    if (fakes[0].loaded || fakes[1].loaded) assert_int_equal(held, FAKE_MODEL_BYTES + page_bytes);
    return page_bytes;
}

/* ---- Requests ---- */

void rig_add_token(rig_text *text, int32_t token) {
    assert_true(text->count < RIG_CONTEXT);
    text->tokens[text->count++] = token;
}

void rig_add_letters(rig_text *text, size_t count, uint64_t seed) {
    int32_t token = MODEL_LETTER_A + MODEL_CYCLE + (int32_t)(seed % 19); /* so that texts of near seeds part at once */
    for (size_t i = 0; i < count; i++) {
        rig_add_token(text, token);
        token = model_favourite(model_mix(seed, i), token);
        if (token == MODEL_END) token = MODEL_LETTER_A;
    }
}

anneal_request rig_request(const rig_text *prompt, int32_t max_tokens) {
    anneal_request request = anneal_request_defaults();
    request.tokens = prompt->tokens;
    request.token_count = prompt->count;
    request.max_tokens = max_tokens;
    request.ignore_eos = true;
    request.logprobs = 0;
    return request;
}

static double logprob_of(uint64_t hash, int32_t last, int32_t token) {
    float logits[MODEL_VOCABULARY];
    model_logits(hash, last, logits);
    double sum = 0;
    for (int32_t id = 0; id < MODEL_VOCABULARY; id++) sum += exp(logits[id]);
    return logits[token] - log(sum);
}

void rig_check(const anneal_request *request, const anneal_result *result) {
    uint64_t hash = MODEL_EMPTY_HASH;
    for (size_t i = 0; i < request->token_count; i++) hash = model_mix(hash, (uint64_t)request->tokens[i]);
    int32_t last = request->tokens[request->token_count - 1];
    for (size_t i = 0; i < result->token_count; i++) {
        int32_t token = result->tokens[i];
        if (!request->json_schema) assert_int_equal(token, model_favourite(hash, last));
        assert_true(fabs(result->logprobs[i].logprob - logprob_of(hash, last, token)) < 2e-6);
        hash = model_mix(hash, (uint64_t)token);
        last = token;
    }
    if (result->finish == ANNEAL_FINISH_STOP && !request->json_schema)
        assert_int_equal(model_favourite(hash, last), MODEL_END);
    if (result->finish == ANNEAL_FINISH_LENGTH && request->max_tokens)
        assert_int_equal(result->token_count, request->max_tokens);
    assert_in_range(result->cached_tokens, 0, request->token_count - 1);
}

size_t rig_generate(anneal_model *model, const rig_text *prompt, int32_t max_tokens, rig_text *reply_to) {
    an_error error;
    anneal_result *result = NULL;
    anneal_request request = rig_request(prompt, max_tokens);
    require_success(anneal_generate(model, &request, NULL, NULL, &result, &error), &error);
    assert_int_equal(result->finish, ANNEAL_FINISH_LENGTH);
    rig_check(&request, result);
    for (size_t i = 0; reply_to && i < result->token_count; i++) rig_add_token(reply_to, result->tokens[i]);
    size_t cached = (size_t)result->cached_tokens;
    anneal_result_free(result);
    return cached;
}
