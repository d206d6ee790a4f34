#include "ir/builder.h"
#include "ir/passes.h"
#include "ir/verify.h"
#include "mil/mil.h"
#include "unit.h"

static const int64_t T = AN_SYMBOL(0);
static an_builder builder, *const b = &builder;
static an_program *program;
static an_value *x;

static int start(void **state) {
    (void)state;
    program = an_program_new();
    an_builder_start(b, program, "f");
    x = an_input(b, "x", AN_TENSOR(AN_FP32, T, 8));
    return 0;
}

static int end(void **state) {
    (void)state;
    an_program_free(program);
    return 0;
}

static an_func *finish(an_value *output) {
    assert_int_equal(an_builder_finish(b, &output, 1, NULL), ANNEAL_OK);
    assert_int_equal(an_verify(program->funcs, NULL), ANNEAL_OK);
    return program->funcs;
}

static an_value *input(an_type type) { return an_input(b, "y", type); }

static an_value *reshape(an_value *value, int32_t first, int32_t second, int32_t third) {
    an_value *shape = an_literal(b, AN_TENSOR(AN_INT32, 3), (int32_t[]){first, second, third});
    return AN_EMIT(b, AN_OP_RESHAPE, {"x", value}, {"shape", shape});
}

static void gives(const an_value *value, const char *type) {
    assert_string_equal(b->error.message, "");
    assert_string_equal(an_type_format(&value->type).text, type);
}

static void refused(const an_value *value, const char *message) {
    assert_null(value);
    assert_string_equal(b->error.message, message);
    b->error = (an_error){0};
}

static void types_are_inferred(void **state) {
    (void)state;
    gives(AN_EMIT(b, AN_OP_LINEAR, {"x", x}, {"weight", input(AN_TENSOR(AN_BF16, 5, 8))}), "tensor<fp32, [s0, 5]>");
    gives(reshape(x, -1, 2, 2), "tensor<fp32, [?, 2, 2]>");
    gives(AN_EMIT(b, AN_OP_ADD, {"x", x}, {"y", input(AN_TENSOR(AN_FP32, 3, 1, 1))}), "tensor<fp32, [3, s0, 8]>");
    gives(AN_EMIT(b, AN_OP_CAST, {"x", x}, {"dtype", an_string(b, "fp16")}), "tensor<fp16, [s0, 8]>");
    an_value *last = an_literal(b, (an_type){.dtype = AN_INT32}, &(int32_t){-1});
    gives(AN_EMIT(b, AN_OP_GATHER, {"x", x}, {"indices", input(AN_TENSOR(AN_INT32, 2, 3))}, {"axis", last}),
          "tensor<fp32, [s0, 2, 3]>");
    gives(reshape(x, -1, 2, 4), "tensor<fp32, [s0, 2, 4]>");
    gives(reshape(input(AN_TENSOR(AN_FP32, 6, 4)), 2, -1, 3), "tensor<fp32, [2, 4, 3]>");
}

static void mistakes_are_named(void **state) {
    (void)state;
    refused(AN_EMIT(b, AN_OP_ADD, {"x", x}), "add: the argument y is missing");
    refused(AN_EMIT(b, AN_OP_SILU, {"x", x}, {"z", x}), "silu: it has no argument named z");
    refused(AN_EMIT(b, AN_OP_SILU, {"x", x}, {"x", x}), "silu: the argument x is given twice");
    refused(AN_EMIT(b, AN_OP_LINEAR, {"x", x}, {"weight", input(AN_TENSOR(AN_BF16, 8, 5))}),
            "linear: weight is tensor<bf16, [8, 5]>, expected a matrix as wide as x");
    refused(AN_EMIT(b, AN_OP_MUL, {"x", x}, {"y", input(AN_TENSOR(AN_FP32, AN_SYMBOL(1), 8))}),
            "mul: y is tensor<fp32, [s1, 8]>, expected a shape that broadcasts with x, which is tensor<fp32, [s0, 8]>");
    refused(reshape(input(AN_TENSOR(AN_FP32, 3, 8)), -1, 5, 2),
            "reshape: x is tensor<fp32, [3, 8]>, expected as many elements as the new shape");
    refused(an_const(b, "c", AN_TENSOR(AN_FP32, INT64_MAX, 4), (an_data){.bytes = ""}),
            "const: tensor<fp32, [9223372036854775807, 4]> has no fixed size");
}

static void the_first_failure_sticks(void **state) {
    (void)state;
    an_error error;
    an_value *result = AN_EMIT(b, AN_OP_SILU, {"x", AN_EMIT(b, AN_OP_ADD, {"x", x})});
    assert_int_equal(an_builder_finish(b, &result, 1, &error), ANNEAL_INVALID);
    assert_string_equal(error.message, "add: the argument y is missing");
}

static void the_verifier_finds_damage(void **state) {
    (void)state;
    an_error error;
    an_value *first = AN_EMIT(b, AN_OP_SILU, {"x", x}), *second = AN_EMIT(b, AN_OP_SILU, {"x", first});
    an_func *func = finish(second);
    second->type.dims[1] = 9;
    assert_int_equal(an_verify(func, &error), ANNEAL_INVALID);
    assert_contains(error.message,
                    "function f: v2 is declared tensor<fp32, [s0, 9]>, but silu gives tensor<fp32, [s0, 8]>");
    first->op->args[0].value = second;
    assert_int_equal(an_verify(func, &error), ANNEAL_INVALID);
    assert_contains(error.message, "function f: v2 is used before it is defined");
}

static void improve(an_func *func) {
    assert_int_equal(an_pass_merge(func, NULL), ANNEAL_OK);
    assert_int_equal(an_pass_fuse(func, NULL), ANNEAL_OK);
    assert_int_equal(an_pass_prune(func, NULL), ANNEAL_OK);
    assert_int_equal(an_verify(func, NULL), ANNEAL_OK);
}

static void improves_to(an_func *func, const char *expected) {
    improve(func);
    an_buffer text = {0};
    program->minor_version = 3;
    assert_int_equal(an_mil_print(program, &text, NULL), ANNEAL_OK);
    assert_string_equal(strstr(text.data, "    func"), expected);
    an_buffer_free(&text);
}

static void passes_merge_fuse_and_prune(void **state) {
    (void)state;
    an_value *same = AN_EMIT(b, AN_OP_CAST, {"x", x}, {"dtype", an_string(b, "fp32")});
    an_value *sum = AN_EMIT(b, AN_OP_ADD, {"x", x}, {"y", same}), *twin = AN_EMIT(b, AN_OP_ADD, {"y", x}, {"x", x});
    an_value *gate = AN_EMIT(b, AN_OP_SILU, {"x", twin});
    improves_to(finish(AN_EMIT(b, AN_OP_MUL, {"x", sum}, {"y", gate})),
                "    func f<ios18>(tensor<fp32, [s0, 8]> x) {\n"
                "        tensor<fp32, [s0, 8]> v3 = add(x = x, y = x)[name = string(\"v3\")];\n"
                "        tensor<fp32, [s0, 8]> v6 = swiglu(gate = v3, up = v3)[name = string(\"v6\")];\n"
                "    } -> (v6);\n}\n");
}

static void writes_to_state_are_kept(void **state) {
    (void)state;
    an_type type = AN_TENSOR(AN_FP16, AN_SYMBOL(1), 2, 2, 4);
    type.state = true;
    type.state_kind = AN_STATE_PAGED;
    an_value *cache = an_input(b, "c", type), *q = reshape(x, -1, 2, 4);
    an_value *positions = an_input(b, "p", AN_TENSOR(AN_INT32, AN_SYMBOL(0)));
    for (int i = 0; i < 2; i++)
        AN_EMIT(b, AN_OP_ATTENTION, {"query", q}, {"key", q}, {"value", q}, {"cache", cache}, {"positions", positions},
                {"scale", an_float(b, 0.5F)});
    an_func *func = finish(x);
    improve(func);
    size_t writes = 0;
    for (const an_op *op = func->ops; op; op = op->next) writes += op->kind == AN_OP_ATTENTION;
    assert_int_equal(writes, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(types_are_inferred, start, end),
        cmocka_unit_test_setup_teardown(mistakes_are_named, start, end),
        cmocka_unit_test_setup_teardown(the_first_failure_sticks, start, end),
        cmocka_unit_test_setup_teardown(the_verifier_finds_damage, start, end),
        cmocka_unit_test_setup_teardown(passes_merge_fuse_and_prune, start, end),
        cmocka_unit_test_setup_teardown(writes_to_state_are_kept, start, end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
