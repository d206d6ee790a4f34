/* test_source.c: the seam between formats and architectures, from each side. A folder must give tensors of any rank and
 * in parts, which no family asks for in every form yet, and the families must build from a format that has no files. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "ir/language.h"
#include "ir/verify.h"
#include "model/network.h"
#include "model/weights.h"
#include "unit.h"

/* ---- A folder's tensors ---- */

static const char CONFIG[] = "{\"quantization\": {\"bits\": 4, \"group_size\": 32}}";
static const char HEADER[] =
    "{\"scalar\": {\"dtype\": \"F32\", \"shape\": [], \"data_offsets\": [0, 4]},"
    "\"conv.weight\": {\"dtype\": \"F16\", \"shape\": [6, 1, 3], \"data_offsets\": [4, 40]},"
    "\"stack.weight\": {\"dtype\": \"U32\", \"shape\": [3, 2, 4], \"data_offsets\": [40, 136]},"
    "\"stack.scales\": {\"dtype\": \"BF16\", \"shape\": [3, 2, 1], \"data_offsets\": [136, 148]},"
    "\"stack.biases\": {\"dtype\": \"BF16\", \"shape\": [3, 2, 1], \"data_offsets\": [148, 160]}}";
enum { DATA_BYTES = 160 };

typedef struct {
    char path[512];
    an_problems problems;
    an_model_source *source;
    an_program *program;
    an_builder builder;
    bool used[5];
    an_weights weights;
} folder;

static void put(const folder *f, const char *name, const void *bytes, size_t size) {
    char *path = an_path_join(f->path, name);
    assert_int_equal(an_write_file(path, bytes, size, NULL), ANNEAL_OK);
    free(path);
}

static void discard(const folder *f, const char *name) {
    char *path = an_path_join(f->path, name);
    assert_int_equal(unlink(path), 0);
    free(path);
}

/* Each byte of the tensors holds its own offset. */
static int open_folder(void **state) {
    folder *f = calloc(1, sizeof *f);
    const char *temporary = getenv("TMPDIR");
    (void)snprintf(f->path, sizeof f->path, "%s/anneal-source-XXXXXX", temporary ? temporary : "/tmp");
    assert_non_null(mkdtemp(f->path));
    an_buffer file = {0};
    an_buffer_add(&file, &(uint64_t){strlen(HEADER)}, sizeof(uint64_t));
    an_buffer_add_text(&file, HEADER);
    for (int i = 0; i < DATA_BYTES; i++) an_buffer_add(&file, &(uint8_t){(uint8_t)i}, 1);
    put(f, "model.safetensors", file.data, file.length);
    put(f, "config.json", CONFIG, strlen(CONFIG));
    an_buffer_free(&file);

    an_model_dir dir = {.path = f->path, .problems = &f->problems};
    f->source = an_model_source_open(&dir, false);
    f->source->format->open_tensors(f->source, &dir);
    assert_int_equal(f->source->tensor_count, AN_COUNT(f->used));
    f->program = an_program_new();
    an_builder_start(&f->builder, f->program, "main");
    f->weights.source = f->source;
    f->weights.reader = (an_source_reader){.builder = &f->builder, .problems = &f->problems, .used = f->used};
    *state = f;
    return 0;
}

static int close_folder(void **state) {
    folder *f = *state;
    an_program_free(f->program);
    an_model_source_free(f->source);
    an_problems_free(&f->problems);
    discard(f, "model.safetensors");
    discard(f, "config.json");
    int result = rmdir(f->path);
    free(f);
    return result;
}

static void assert_type(const an_value *value, an_type type) {
    assert_non_null(value);
    assert_string_equal(an_type_format(&value->type).text, an_type_format(&type).text);
}

static void assert_constant(const an_value *value, an_type type, int offset) {
    assert_type(value, type);
    uint8_t first;
    assert_int_equal(an_data_read(an_value_data(value), 0, &first, 1, NULL), ANNEAL_OK);
    assert_int_equal(first, offset);
}

static void test_any_rank(void **state) {
    folder *f = *state;
    assert_constant(an_weights_get(&f->weights, "scalar", (an_type){0}), (an_type){.dtype = AN_FP32}, 0);
    assert_constant(an_weights_get(&f->weights, "conv.weight", AN_SHAPE(6, 1, 3)), AN_TENSOR(AN_FP16, 6, 1, 3), 4);
    assert_type(an_weights_get(&f->weights, "stack.weight", AN_SHAPE(3, 2, 32)), AN_TENSOR(AN_BF16, 3, 2, 32));
    an_weights_check_unused(&f->weights);
    assert_int_equal(f->problems.count, 0);
    assert_int_equal(f->weights.parameters, 1 + 18 + 192);
}

static void test_unequal_parts(void **state) {
    folder *f = *state;
    an_value *parts[3];
    an_weights_split(&f->weights, "conv.weight", AN_SHAPE(6, 1, 3), (int64_t[]){3, 1, 2}, 3, parts);
    assert_constant(parts[0], AN_TENSOR(AN_FP16, 3, 1, 3), 4);
    assert_constant(parts[1], AN_TENSOR(AN_FP16, 1, 1, 3), 4 + 18);
    assert_constant(parts[2], AN_TENSOR(AN_FP16, 2, 1, 3), 4 + 24);
    assert_false(f->weights.reader.quantized);
}

static void test_parts_of_a_quantised_stack(void **state) {
    folder *f = *state;
    an_value *parts[2];
    an_weights_split(&f->weights, "stack.weight", AN_SHAPE(3, 2, 32), (int64_t[]){1, 2}, 2, parts);
    assert_type(parts[0], AN_TENSOR(AN_BF16, 1, 2, 32));
    assert_type(parts[1], AN_TENSOR(AN_BF16, 2, 2, 32));
    const an_op *matrix = an_value_from(an_op_arg(parts[1]->op, "x"), AN_OP_SCALE_BIAS);
    assert_constant(an_op_arg(matrix, "data"), AN_TENSOR(AN_UINT4, 4, 32), 40 + 32);
    assert_constant(an_op_arg(matrix, "scale"), AN_TENSOR(AN_BF16, 4, 1), 136 + 4);
    assert_constant(an_op_arg(matrix, "bias"), AN_TENSOR(AN_BF16, 4, 1), 148 + 4);
    assert_true(f->weights.reader.quantized);
}

static void test_a_wrong_fused_tensor_is_one_problem(void **state) {
    folder *f = *state;
    an_value *parts[2];
    an_weights_split(&f->weights, "conv.weight", AN_SHAPE(6, 1, 4), (int64_t[]){3, 3}, 2, parts);
    assert_null(parts[0]);
    assert_null(parts[1]);
    assert_int_equal(f->problems.count, 1);
    assert_contains(f->problems.items[0].message, "conv.weight has shape [6, 1, 3], expected [6, 1, 4]");
}

/* ---- A format that makes up its tensors, and nests its settings ---- */

static ptrdiff_t find_nothing(const an_model_source *source, const char *name) {
    (void)source;
    (void)name;
    return -1;
}

static void read_zeros(const an_model_source *source, an_source_reader *reader, const an_tensor_request *request,
                       an_value **parts) {
    (void)source;
    for (size_t i = 0; i < request->part_count; i++) {
        an_type type = request->shape;
        if (request->part_rows) type.dims[0] = request->part_rows[i];
        parts[i] = an_literal(reader->builder, type, NULL);
    }
}

static void skip_nothing(const an_model_source *source, an_source_reader *reader, const char *name) {
    (void)source;
    (void)reader;
    (void)name;
}

static const an_source_format ZEROS = {.find = find_nothing, .read = read_zeros, .skip = skip_nothing};

typedef struct {
    an_model_source source;
    an_problems problems;
    an_config config;
} made_up;

static void describe(made_up *m, const char *model_type) {
    static const char settings[] =
        "{\"vocab_size\": 10, \"hidden_size\": 16, \"intermediate_size\": 8, \"num_hidden_layers\": 4,"
        "\"num_attention_heads\": 2, \"rms_norm_eps\": 1e-5, \"rope_theta\": 1e4, \"max_position_embeddings\": 64,"
        "\"logits_scaling\": 4}";
    json_t *config = json_pack("{ss so}", "model_type", model_type, "text_config", json_loads(settings, 0, NULL));
    *m = (made_up){.source = {.format = &ZEROS, .config = config, .config_file = "made up", .text_key = "text_config"}};
    m->source.tensor_file = "made up";
    m->source.complete = true;
    an_fields top = an_model_source_config(&m->source, &m->problems);
    an_fields nested = an_model_source_settings(&m->source, &m->problems);
    an_config_read(&top, &nested, &m->config);
    assert_int_equal(m->problems.count, 0);
}

static an_program *build(made_up *m) {
    an_program *program = an_network_build(&m->source, &m->config, &m->problems).program;
    assert_int_equal(m->problems.count, 0);
    assert_int_equal(an_verify(program->funcs, NULL), ANNEAL_OK);
    assert_int_equal(an_language_check(program->funcs, NULL), ANNEAL_OK);
    an_config_free(&m->config);
    json_decref(m->source.config);
    return program;
}

static void test_each_layer_has_its_own_shape(void **state) {
    (void)state;
    made_up m;
    describe(&m, "smollm3");
    m.config.layers[3].attention.head_size = 12;
    m.config.layers[3].attention.kv_heads = 1;
    m.config.layers[3].attention.window = 5;
    an_program *program = build(&m);
    const an_func *func = program->funcs;
    assert_int_equal(an_type_elements(&an_func_input(func, "cache_2")->type, 2), 2 * 8);
    assert_int_equal(an_type_elements(&an_func_input(func, "cache_3")->type, 2), 1 * 12);
    assert_int_equal(an_func_input(func, "cache_2")->type.state_kind, AN_STATE_PAGED);
    assert_int_equal(an_func_input(func, "cache_3")->type.window, 5);

    /* The first three layers rotate their queries and keys, all by one table. */
    size_t rotations = 0;
    const an_value *table = NULL;
    for (const an_op *op = func->ops; op; op = op->next) {
        if (op->kind != AN_OP_ROPE) continue;
        if (!table) table = an_op_arg(op, "frequencies");
        assert_ptr_equal(an_op_arg(op, "frequencies"), table);
        rotations++;
    }
    assert_int_equal(rotations, 6);
    an_program_free(program);
}

/* The CPU's two-stage head applies only to logits that are a plain product. */
static void test_scaled_logits_stay_a_plain_product(void **state) {
    (void)state;
    made_up m;
    describe(&m, "granite");
    an_program *program = build(&m);
    const an_op *head = an_value_from(an_language_output_of(program->funcs, AN_LOGITS), AN_OP_LINEAR);
    assert_non_null(head);
    const an_op *norm = an_value_from(an_op_arg(head, "x"), AN_OP_RMS_NORM);
    assert_non_null(norm);
    const an_op *gain = an_value_from(an_op_arg(norm, "gamma"), AN_OP_MUL);
    assert_non_null(gain);
    assert_true(an_arg_number(gain, "y", 0) == 0.25);
    an_program_free(program);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_any_rank, open_folder, close_folder),
        cmocka_unit_test_setup_teardown(test_unequal_parts, open_folder, close_folder),
        cmocka_unit_test_setup_teardown(test_parts_of_a_quantised_stack, open_folder, close_folder),
        cmocka_unit_test_setup_teardown(test_a_wrong_fused_tensor_is_one_problem, open_folder, close_folder),
        cmocka_unit_test(test_each_layer_has_its_own_shape),
        cmocka_unit_test(test_scaled_logits_stay_a_plain_product),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
