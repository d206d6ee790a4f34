/* drive_mlx_steps.c: the MLX backend's table as JSON lines, on small models that are built straight in the IR.
 * test_mlx_steps.py has the same models in numpy. Each answer carries MLX's own count of its memory. */
#include <dlfcn.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "backend/gate.h"
#include "backend/registry.h"
#include "ir/language.h"

enum { VOCABULARY = 50, HIDDEN = 256, HEADS = 4, KV_HEADS = 2, HEAD = 64, LAYERS = 4, GROUP = 32 };
enum { MOST_TOKENS = 1024, MOST_ROWS = 16, MOST_SPANS = 8, MOST_PAGES = 256 };

/* ---- The models ---- */

typedef struct {
    an_builder *b;
    an_language_inputs inputs;
} model;

static an_value *table(model *m) {
    static float elements[VOCABULARY * HIDDEN];
    for (size_t i = 0; i < AN_COUNT(elements); i++) elements[i] = (float)sin((double)(i * i % 1009));
    return an_const(m->b, NULL, AN_TENSOR(AN_FP32, VOCABULARY, HIDDEN), (an_data){.bytes = elements});
}

static an_value *gather(model *m, an_value *x, an_value *indices, int axis) {
    return AN_EMIT(m->b, AN_OP_GATHER, {"x", x}, {"indices", indices}, {"axis", an_int(m->b, axis)});
}

static an_value *embedded(model *m) { return gather(m, table(m), m->inputs.tokens, 0); }

static an_value *halves(model *m, an_value *x) {
    return AN_EMIT(m->b, AN_OP_SPLIT, {"x", x}, {"num_splits", an_int(m->b, 2)}, {"axis", an_int(m->b, 1)});
}

static an_value *by_head(model *m, an_value *x, int heads) {
    return AN_EMIT(m->b, AN_OP_RESHAPE, {"x", x}, {"shape", AN_INTS(m->b, -1, heads, HEAD)});
}

static an_value *rope(model *m, an_value *x) {
    float frequencies[HEAD / 2];
    for (int i = 0; i < HEAD / 2; i++) frequencies[i] = ldexpf(1, -i);
    return AN_EMIT(m->b, AN_OP_ROPE, {"x", x}, {"positions", m->inputs.positions}, {"scale", an_float(m->b, 1.25F)},
                   {"frequencies", an_literal(m->b, AN_TENSOR(AN_FP32, HEAD / 2), frequencies)});
}

static an_value *attend(model *m, an_value *x, an_value *cache) {
    an_value *parts = halves(m, x);
    if (!parts) return NULL;
    an_attention_args args = {.query = rope(m, by_head(m, x, HEADS)),
                              .key = rope(m, by_head(m, &parts[0], KV_HEADS)),
                              .value = by_head(m, &parts[1], KV_HEADS),
                              .cache = cache,
                              .scale = 0.0625F};
    an_value *mixed = an_language_attention(m->b, &m->inputs, args);
    return AN_BINARY(m->b, SUB, x, AN_EMIT(m->b, AN_OP_RESHAPE, {"x", mixed}, {"shape", AN_INTS(m->b, -1, HIDDEN)}));
}

static an_value *kv_cache(model *m, int number, int32_t window) {
    char name[16];
    (void)snprintf(name, sizeof name, "cache_%d", number);
    return an_language_kv_cache(m->b, name, KV_HEADS, HEAD, window);
}

/* The layers use their caches in the reverse of the order in which they are declared. */
static an_value *layers(model *m) {
    an_value *caches[LAYERS];
    for (int i = 0; i < LAYERS; i++) caches[i] = kv_cache(m, i, 0);
    an_value *x = embedded(m);
    for (int i = LAYERS - 1; i >= 0; i--) x = attend(m, x, caches[i]);
    return x;
}

/* The second operation overwrites what the first has written, so in a later step the first reads the second's. */
static an_value *one_cache_twice(model *m) {
    an_value *cache = kv_cache(m, 0, 0);
    return attend(m, attend(m, embedded(m), cache), cache);
}

static an_value *row_operations(model *m) {
    an_value *x = AN_BINARY(m->b, MUL, embedded(m), an_float(m->b, 3));
    an_value *parts = halves(m, AN_EMIT(m->b, AN_OP_GELU, {"x", x}, {"mode", an_string(m->b, "TANH_APPROXIMATION")}));
    if (!parts) return NULL;
    x = AN_BINARY(m->b, ADD, AN_EMIT(m->b, AN_OP_SOFTMAX, {"x", &parts[0]}), &parts[1]);
    return gather(m, x, AN_INTS(m->b, 5, 0, -1, 77, 5), 1);
}

/* MLX multiplies by the packed matrix in linear, and expands it for matmul. */
static an_value *quantized(model *m) {
    static uint8_t codes[VOCABULARY * HIDDEN];
    static float scales[VOCABULARY * HIDDEN / GROUP];
    for (size_t i = 0; i < AN_COUNT(codes); i++) codes[i] = (uint8_t)(i * 7 % 251);
    for (size_t i = 0; i < AN_COUNT(scales); i++) scales[i] = (float)(i % 5 + 1) / 1024;
    an_value *data = an_const(m->b, NULL, AN_TENSOR(AN_UINT8, VOCABULARY, HIDDEN), (an_data){.bytes = codes});
    an_value *scale = an_literal(m->b, AN_TENSOR(AN_FP32, VOCABULARY, HIDDEN / GROUP), scales);
    an_value *matrix = AN_EMIT(m->b, AN_OP_SCALE_BIAS, {"data", data}, {"scale", scale}, {"bias", scale});
    an_value *x = AN_EMIT(m->b, AN_OP_LINEAR, {"x", embedded(m)}, {"weight", matrix});
    return AN_BINARY(m->b, MATMUL, x, matrix);
}

static an_value *window(model *m) { return attend(m, embedded(m), kv_cache(m, 0, 16)); }

static an_value *recurrent_input(model *m) {
    an_type type = AN_TENSOR(AN_FP32, 1, HIDDEN);
    type.state = true;
    return an_input(m->b, "memory", type);
}

static an_value *recurrent(model *m) {
    return AN_BINARY(m->b, ADD, embedded(m), AN_EMIT(m->b, AN_OP_READ_STATE, {"input", recurrent_input(m)}));
}

static an_value *unused_recurrent(model *m) {
    (void)recurrent_input(m);
    return embedded(m);
}

static an_value *softmax_of_tokens(model *m) {
    return AN_EMIT(m->b, AN_OP_SOFTMAX, {"x", embedded(m)}, {"axis", an_int(m->b, 0)});
}

static an_value *mean_of_tokens(model *m) {
    an_value *x = embedded(m);
    return AN_BINARY(m->b, SUB, x, AN_EMIT(m->b, AN_OP_REDUCE_MEAN, {"x", x}, {"axes", AN_INTS(m->b, 0)}));
}

static const struct {
    const char *name;
    an_value *(*build)(model *m);
} MODELS[] = {
    {.name = "layers", .build = layers},
    {.name = "one_cache_twice", .build = one_cache_twice},
    {.name = "row_operations", .build = row_operations},
    {.name = "quantized", .build = quantized},
    {.name = "window", .build = window},
    {.name = "recurrent", .build = recurrent},
    {.name = "unused_recurrent", .build = unused_recurrent},
    {.name = "softmax_of_tokens", .build = softmax_of_tokens},
    {.name = "mean_of_tokens", .build = mean_of_tokens},
};

/* The logits are the second output. The first is each row's embedding. */
static an_code build(an_program *program, const char *name, an_error *error) {
    an_builder b;
    an_builder_start(&b, program, name);
    model m = {.b = &b, .inputs = an_language_begin(&b)};
    an_value *x = NULL;
    for (size_t i = 0; i < AN_COUNT(MODELS); i++)
        if (strcmp(MODELS[i].name, name) == 0) x = MODELS[i].build(&m);
    an_value *embedding = an_language_output(&b, "embedding", gather(&m, embedded(&m), m.inputs.rows, 0));
    an_value *logits = an_language_output(&b, AN_LOGITS, gather(&m, x, m.inputs.rows, 0));
    return an_builder_finish(&b, (an_value *[]){embedding, logits}, 2, error);
}

/* ---- The commands ---- */

static const an_backend *backend;
static an_exec *exec;
static an_page *pages[MOST_PAGES];

static int32_t number(const json_t *object, const char *key) {
    return (int32_t)json_integer_value(json_object_get(object, key));
}

static int32_t element(const json_t *list, size_t index) {
    return (int32_t)json_integer_value(json_array_get(list, index));
}

static an_code load(const json_t *command, bool measure_only, json_t *answer, an_error *error) {
    an_compile_options options = {.weights = (anneal_weights)number(command, "weights"),
                                  .max_tokens = MOST_TOKENS,
                                  .max_rows = MOST_ROWS,
                                  .max_context = 1 << 16};
    an_program *program = an_program_new();
    if (!program) return an_no_memory(error);
    an_exec_info info = {0};
    an_code code = build(program, json_string_value(json_object_get(command, "model")), error);
    if (code == ANNEAL_OK && measure_only) code = an_gate_measure(program->funcs, backend, &options, &info, error);
    if (code == ANNEAL_OK && !measure_only) code = an_gate_compile(program->funcs, backend, &options, &exec, error);
    if (code == ANNEAL_OK && !measure_only) info = backend->describe(exec);
    an_program_free(program);
    json_object_set_new(answer, "info",
                        json_pack("{sisIsIsI}", "page_tokens", info.state.page_tokens, "page_bytes",
                                  (json_int_t)info.state.page_bytes[AN_STATE_PAGED], "weight_bytes",
                                  (json_int_t)info.weight_bytes, "bytes", (json_int_t)info.bytes));
    return code;
}

static an_code page_of(int32_t id, an_page **out, an_error *error) {
    if (!pages[id]) AN_TRY(backend->page_new(exec, AN_STATE_PAGED, &pages[id], error));
    *out = pages[id];
    return ANNEAL_OK;
}

static json_t *floats(const float *values, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) json_array_append_new(list, json_real(values[i]));
    return list;
}

static an_code step(const json_t *command, json_t *answer, an_error *error) {
    static an_page *span_pages[MOST_SPANS][MOST_PAGES];
    const json_t *asked = json_object_get(command, "spans");
    const json_t *rows = json_object_get(command, "rows");
    int32_t tokens[MOST_TOKENS];
    an_span spans[MOST_SPANS];
    an_logits logits[MOST_ROWS];
    size_t first = 0;
    for (size_t i = 0; i < json_array_size(asked); i++) {
        const json_t *span = json_array_get(asked, i);
        const json_t *ids = json_object_get(span, "pages");
        const json_t *own = json_object_get(span, "tokens");
        for (size_t j = 0; j < json_array_size(ids); j++) AN_TRY(page_of(element(ids, j), &span_pages[i][j], error));
        for (size_t j = 0; j < json_array_size(own); j++) tokens[first + j] = element(own, j);
        first += json_array_size(own);
        spans[i] = (an_span){
            .pages = span_pages[i], .position = number(span, "position"), .count = (int32_t)json_array_size(own)};
    }
    for (size_t i = 0; i < json_array_size(rows); i++)
        logits[i] = (an_logits){.row = element(rows, i), .limit = backend->describe(exec).vocabulary};
    an_step_output output = {.name = json_string_value(json_object_get(command, "output"))};
    an_step work = {.outputs = &output,
                    .output_count = output.name ? 1 : 0,
                    .tokens = tokens,
                    .spans = spans,
                    .span_count = json_array_size(asked),
                    .logits = logits,
                    .logits_count = json_array_size(rows)};
    AN_TRY(backend->step(exec, &work, error));
    json_t *found = json_array();
    for (size_t i = 0; i < work.logits_count; i++)
        json_array_append_new(found, floats(logits[i].values, logits[i].count));
    json_object_set_new(answer, "logits", found);
    if (!output.name) return ANNEAL_OK;
    json_t *named = json_array();
    for (size_t i = 0; i < work.logits_count; i++)
        json_array_append_new(named, floats(output.values + i * output.stride, output.width));
    json_object_set_new(answer, "output", named);
    return ANNEAL_OK;
}

static an_code copy_page(const json_t *command, an_error *error) {
    an_page *to = NULL;
    AN_TRY(page_of(number(command, "target"), &to, error));
    backend->page_copy(exec, AN_STATE_PAGED, to, pages[number(command, "source")], number(command, "count"));
    return ANNEAL_OK;
}

static an_code free_page(int32_t id) {
    if (pages[id]) backend->page_free(exec, AN_STATE_PAGED, pages[id]);
    pages[id] = NULL;
    return ANNEAL_OK;
}

static an_code obey(const json_t *command, json_t *answer, an_error *error) {
    const char *op = json_string_value(json_object_get(command, "op"));
    if (strcmp(op, "measure") == 0) return load(command, true, answer, error);
    if (strcmp(op, "compile") == 0) return load(command, false, answer, error);
    if (strcmp(op, "step") == 0) return step(command, answer, error);
    if (strcmp(op, "copy") == 0) return copy_page(command, error);
    if (strcmp(op, "free") == 0) return free_page(number(command, "page"));
    return an_fail(error, ANNEAL_INVALID, "there is no command %s", op);
}

int main(void) {
    an_error error = {0};
    if (an_backend_find("mlx", &backend, &error) != ANNEAL_OK) return 1;
    /* The plug-in has loaded MLX, whose counters are C++ functions in the namespace mlx::core. */
    void *plugin = dlopen(getenv("ANNEAL_MLX_PLUGIN"), RTLD_NOW);
    size_t (*active_memory)(void) = (size_t(*)(void))dlsym(plugin, "_ZN3mlx4core17get_active_memoryEv");
    size_t (*peak_memory)(void) = (size_t(*)(void))dlsym(plugin, "_ZN3mlx4core15get_peak_memoryEv");
    void (*reset_peak_memory)(void) = (void (*)(void))dlsym(plugin, "_ZN3mlx4core17reset_peak_memoryEv");
    if (!active_memory || !peak_memory || !reset_peak_memory) return 1;

    for (;;) {
        json_t *command = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL);
        if (!command) break;
        reset_peak_memory();
        json_t *answer = json_object();
        an_code code = obey(command, answer, &error);
        json_object_update_new(answer,
                               json_pack("{sisssIsI}", "code", code, "message", code ? error.message : "", "active",
                                         (json_int_t)active_memory(), "peak", (json_int_t)peak_memory()));
        (void)json_dumpf(answer, stdout, JSON_COMPACT);
        (void)puts("");
        (void)fflush(stdout);
        json_decref(answer);
        json_decref(command);
    }
    for (int32_t id = 0; id < MOST_PAGES; id++) (void)free_page(id);
    backend->destroy(exec);
    return 0;
}
