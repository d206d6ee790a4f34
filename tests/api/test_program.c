/* MIL programs through anneal.h. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "anneal.h"
#include "unit.h"

/* total += x * w, for any number of rows of x; y is the row of the new total that `at` names. */
static const char TEXT[] =
    "program(1.3) { func main<ios18>(tensor<fp32, [?, 2]> x, state<tensor<fp32, [2]>> total, int32 at)\n"
    "[FlexibleShapeInformation = tuple<>(((\"DefaultShapes\", {{\"x\", [2, 2]}}), (\"RangeDims\", {{\"x\", [[1, 3], "
    "[2, 2]]}})))] {\n"
    "tensor<fp32, [2]> w = const()[val = tensor<fp32, [2]>(BLOBFILE(path = string(\"@model_path/w\"), offset = "
    "uint64(64)))];\n"
    "tensor<fp32, [?, 2]> scaled = mul(x = x, y = w);\n"
    "tensor<fp32, [2]> sum = reduce_sum(x = scaled, axes = tensor<int32, [1]>([0]));\n"
    "tensor<fp32, [2]> before = read_state(input = total);\n"
    "tensor<fp32, [2]> after = add(x = before, y = sum);\n"
    "write_state(input = total, data = after);\n"
    "fp32 y = gather(x = after, indices = at);\n"
    "} -> (y, before); }";

/* A header, a record, and the floats 1 and 2. */
static const uint32_t WEIGHTS[34] = {1, 2, [16] = 0xDEADBEEF, 2, 8, 0, 128, [32] = 0x3F800000, 0x40000000};
static const float ONES[8] = {1, 1, 1, 1, 1, 1, 1, 1};

static anneal_program *program;
static anneal_error error;

static anneal_code compile(const anneal_weight_file *files, size_t count, anneal_program **out) {
    anneal_program_options options = anneal_program_defaults();
    options.threads = 2;
    return anneal_program_compile_text(TEXT, strlen(TEXT), files, count, &options, out, &error);
}

static int start(void **state) {
    (void)state;
    return (int)compile(&(anneal_weight_file){"w", WEIGHTS, sizeof WEIGHTS}, 1, &program);
}

static int end(void **state) {
    (void)state;
    anneal_program_free(program);
    return 0;
}

/* y, or minus the code of the failure. */
static int add_rows(int64_t rows, int32_t at, anneal_error *failure) {
    anneal_tensor inputs[] = {{NULL, ANNEAL_FP32, 2, (int64_t[]){rows, 2}, ONES, (size_t)rows * 8},
                              {NULL, ANNEAL_INT32, 0, NULL, &at, 4}};
    anneal_outputs *outputs;
    anneal_code code = anneal_program_evaluate(program, inputs, 2, &outputs, failure);
    int y = code == ANNEAL_OK ? (int)*(const float *)outputs->tensors[0].data : -(int)code;
    anneal_outputs_free(outputs);
    return y;
}

static void it_is_described_as_declared(void **state) {
    (void)state;
    const anneal_program_info *info = anneal_program_describe(program);
    assert_string_equal(info->backend, "cpu");
    assert_true(info->input_count == 2 && info->state_count == 1 && info->output_count == 2 && info->threads == 2);
    const anneal_port *x = info->inputs[0];
    assert_true(x->rank == 2 && x->shape[0] == -1 && x->shape[1] == 2 && x->byte_length == -1);
    assert_true(x->usual[0] == 2 && x->least[0] == 1 && x->greatest[0] == 3 && !x->choices);
    assert_string_equal(info->states[0]->name, "total");
    assert_string_equal(anneal_dtype_name(info->inputs[1]->dtype), "int32");
    assert_int_equal(info->outputs[1]->byte_length, 8);
}

static void state_lasts_across_sizes_and_failures_until_a_reset(void **state) {
    (void)state;
    assert_int_equal(add_rows(2, 1, &error), 4);
    assert_int_equal(add_rows(3, 1, &error), 10);
    assert_int_equal(add_rows(3, 2, &error), -ANNEAL_INVALID); /* it fails after the write */
    assert_contains(error.message, "the index 2 is outside an axis of 2");
    assert_int_equal(add_rows(1, 0, &error), 6);
    anneal_program_reset(program);
    assert_int_equal(add_rows(1, 1, &error), 2);
}

static void refused(const anneal_tensor *inputs, size_t count, const char *message) {
    anneal_outputs *outputs;
    assert_int_equal(anneal_program_evaluate(program, inputs, count, &outputs, &error), ANNEAL_INVALID);
    assert_null(outputs);
    assert_contains(error.message, message);
}

static void inputs_are_bound_by_name_and_checked(void **state) {
    (void)state;
    int64_t shape[] = {1, 2};
    anneal_tensor at = {"at", ANNEAL_INT32, 0, NULL, &(int32_t){1}, 4}, x = {"x", ANNEAL_FP32, 2, shape, ONES, 8};
    anneal_outputs *outputs;
    assert_int_equal(anneal_program_evaluate(program, (anneal_tensor[]){at, x}, 2, &outputs, &error), ANNEAL_OK);
    assert_string_equal(outputs->tensors[1].name, "before");
    assert_true(outputs->tensors[1].shape[0] == 2 && outputs->tensors[1].byte_length == 8 &&
                *(const float *)outputs->tensors[0].data == 2);
    anneal_outputs_free(outputs);

    refused(&x, 1, "the input at is missing");
    refused((anneal_tensor[]){x, x}, 2, "input x: it is given twice");
    refused((anneal_tensor[]){x, {.name = NULL}}, 2, "some inputs have names and some do not");
    refused(&(anneal_tensor){.name = "total"}, 1, "no input named total");
    refused(&(anneal_tensor){"x", ANNEAL_FP32, 2, shape, ONES, 7}, 1,
            "it has 7 bytes, but tensor<fp32, [1, 2]> takes 8");
    refused(&(anneal_tensor){"x", ANNEAL_FP16, 2, shape, ONES, 4}, 1, "expected tensor<fp32, [?, 2]>");
    refused(&(anneal_tensor){"x", ANNEAL_FP32, 2, shape, NULL, 8}, 1, "its data is NULL");
    refused(&(anneal_tensor){"x", (anneal_dtype)99, 2, shape, ONES, 8}, 1, "99 is not a dtype");
    refused(&(anneal_tensor){"x", ANNEAL_FP32, 2, (int64_t[]){-1, 2}, ONES, 8}, 1, "negative");
    assert_int_equal(add_rows(4, 0, &error), -ANNEAL_INVALID);
    assert_contains(error.message, "axis 0 is 4, expected at most 3");
}

static void weight_names_are_unique_and_relative(void **state) {
    (void)state;
    static const char *const cases[][2] = {{"w", "two weight files are named"},
                                           {"/w", "not a path inside"},
                                           {"a/../w", "not a path inside"},
                                           {"", "not a path inside"}};
    anneal_program *other;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        anneal_weight_file files[] = {{"w", WEIGHTS, sizeof WEIGHTS}, {cases[i][0], WEIGHTS, sizeof WEIGHTS}};
        assert_int_equal(compile(files, 2, &other), ANNEAL_INVALID);
        assert_contains(error.message, cases[i][1]);
    }
    assert_int_equal(compile(NULL, 0, &other), ANNEAL_NOT_FOUND);
    assert_null(other);
    assert_int_equal(compile(&(anneal_weight_file){"w", WEIGHTS, sizeof WEIGHTS - 1}, 1, &other), ANNEAL_INVALID);
    assert_contains(error.message, "[blob-bounds]");
}

static void an_empty_input_is_refused(void **state) {
    (void)state;
    static const char text[] = "program(1.3) { func main<ios18>(tensor<fp16, [0]> x) {} -> (x); }";
    assert_int_equal(anneal_program_compile_text(text, strlen(text), NULL, 0, NULL, &program, &error), ANNEAL_INVALID);
    assert_contains(error.message, "[zero-size]");
}

static atomic_bool has_returned;

static void *cancel_again_and_again(void *unused) {
    while (!has_returned) {
        usleep(100000); /* long after the pool has begun */
        anneal_program_cancel(program);
    }
    return unused;
}

static void a_cancel_ends_an_operation_that_would_take_hours(void **state) {
    (void)state;
    static const char text[] =
        "program(1.3) { func main<ios18>() {\n"
        "tensor<fp32, [1, 1, 2048, 2048]> x = fill(shape = tensor<int32, [4]>([1, 1, 2048, 2048]), value = fp32(1));\n"
        "tensor<fp32, [1, 1, 1025, 1025]> y = avg_pool(x = x, kernel_sizes = tensor<int32, [2]>([1024, 1024]),\n"
        "    pad_type = string(\"valid\")); } -> (y); }";
    assert_int_equal(anneal_program_compile_text(text, strlen(text), NULL, 0, NULL, &program, &error), ANNEAL_OK);
    pthread_t thread;
    anneal_outputs *outputs;
    assert_int_equal(pthread_create(&thread, NULL, cancel_again_and_again, NULL), 0);
    alarm(60);
    assert_int_equal(anneal_program_evaluate(program, NULL, 0, &outputs, &error), ANNEAL_CANCELLED);
    alarm(0);
    has_returned = true;
    pthread_join(thread, NULL);
    anneal_program_free(program);
}

static atomic_int completed, cancelled;

static void *add_until_cancelled(void *unused) {
    for (int i = 0; i < 200 || !cancelled; i++) {
        int y = add_rows(1, 0, NULL);
        completed += y > 0;
        cancelled += y == -ANNEAL_CANCELLED;
    }
    return unused;
}

static void threads_take_turns_and_a_cancelled_call_changes_nothing(void **state) {
    (void)state;
    pthread_t threads[3];
    for (size_t i = 0; i < 3; i++) assert_int_equal(pthread_create(&threads[i], NULL, add_until_cancelled, NULL), 0);
    while (!cancelled)
        if (completed > 50) anneal_program_cancel(program);
    for (size_t i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    assert_int_equal(add_rows(1, 0, &error), completed + 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(it_is_described_as_declared, start, end),
        cmocka_unit_test_setup_teardown(state_lasts_across_sizes_and_failures_until_a_reset, start, end),
        cmocka_unit_test_setup_teardown(inputs_are_bound_by_name_and_checked, start, end),
        cmocka_unit_test_setup_teardown(weight_names_are_unique_and_relative, start, end),
        cmocka_unit_test_setup_teardown(threads_take_turns_and_a_cancelled_call_changes_nothing, start, end),
        cmocka_unit_test(an_empty_input_is_refused),
        cmocka_unit_test(a_cancel_ends_an_operation_that_would_take_hours),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
