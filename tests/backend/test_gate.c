/* What the gate's passes leave of a program. The results themselves are checked in tests/mil, with and without them. */
#include <stdio.h>

#include "backend/cpu/cpu.h"
#include "backend/gate.h"
#include "mil/mil.h"
#include "unit.h"

#define MATRIX "tensor<fp16, [2, 2]> "
#define WIDE "tensor<fp32, [2, 2]> "
#define TURNED(name, from) MATRIX name " = transpose(x = " from ", perm = tensor<int32, [2]>([1, 0]));"

/* The body has the inputs x and s, and gives y. `expected` names the operations that are left, but for constants. */
static void leaves(const char *body, bool verbatim, const char *expected) {
    char text[2000];
    (void)snprintf(text, sizeof text, "program(1.3) { func f<ios18>(" MATRIX "x, state<" MATRIX "> s) { %s } -> (y); }",
                   body);
    an_program *program;
    an_error error = {0};
    an_diagnostics list = {0};
    an_runnable *runnable = NULL;
    if (an_mil_parse(text, strlen(text), NULL, &program, NULL, &error) == ANNEAL_OK)
        (void)an_gate_program(program->funcs, &an_cpu_backend,
                              &(an_runner_options){.name = "cpu", .threads = 1, .verbatim = verbatim}, &list, &runnable,
                              &error);
    assert_string_equal(error.message, "");
    an_buffer names = {0};
    for (const an_op *op = program ? program->funcs->ops : NULL; op; op = op->next)
        if (op->kind != AN_OP_CONST) an_buffer_printf(&names, "%s%s", names.length ? " " : "", an_op_name(op));
    assert_string_equal(names.data, expected);
    an_buffer_free(&names);
    an_cpu_runner.destroy(runnable);
    an_diagnostics_free(&list);
    an_program_free(program);
}

static void constants_are_folded_unless_verbatim(void **state) {
    (void)state;
    const char *body =
        "tensor<int32, [2]> n = shape(x = x); tensor<fp16, [2]> m = cast(x = n, dtype = string(\"fp16\"));"
        "tensor<fp16, [2]> e = exp(x = m);" MATRIX "dead = relu(x = x);" MATRIX "y = add(x = x, y = e);";
    leaves(body, false, "add");
    leaves(body, true, "shape cast exp relu add");
}

static void only_equal_operations_are_merged(void **state) {
    (void)state;
    leaves(MATRIX "a = tanh(x = x);" MATRIX "b = tanh(x = x);" MATRIX "c = sub(x = a, y = x);" MATRIX
                  "d = sub(y = b, x = x);" MATRIX "y = mul(x = c, y = d);",
           false, "tanh sub sub mul");
    leaves(MATRIX "a = tanh(x = x); tensor<fp16, [4, 2]> b = concat(values = (a, x), axis = int32(0));"
                  "tensor<fp16, [4, 2]> c = concat(values = (x, a), axis = int32(0));"
                  "tensor<fp16, [4, 2]> d = concat(axis = int32(0), values = (x, a));"
                  "tensor<fp16, [3, 4, 2]> y = stack(values = (b, c, d), axis = int32(0));",
           false, "tanh concat concat stack");
    leaves(MATRIX "a = read_state(input = s); write_state(input = s, data = x);" MATRIX
                  "b = read_state(input = s);" MATRIX "y = add(x = a, y = b);",
           false, "read_state write_state read_state add");
}

static void a_cast_that_rounds_is_kept(void **state) {
    (void)state;
    leaves(WIDE "a = cast(x = x, dtype = string(\"fp32\"));" MATRIX "b = cast(x = a, dtype = string(\"fp16\"));" MATRIX
                "y = tanh(x = b);",
           false, "tanh");
    leaves(WIDE "a = cast(x = x, dtype = string(\"fp32\"));" WIDE "b = tanh(x = a);" MATRIX
                "c = cast(x = b, dtype = string(\"fp16\"));" WIDE "y = cast(x = c, dtype = string(\"fp32\"));",
           false, "cast tanh cast cast");
}

static void transposes_and_neighbours_are_joined(void **state) {
    (void)state;
    leaves(TURNED("a", "x") TURNED("b", "a") MATRIX "y = tanh(x = b);", false, "tanh");
    leaves(TURNED("a", "x") MATRIX "y = matmul(x = x, y = a);", false, "matmul");
    leaves(MATRIX "a = relu(x = x);" MATRIX "y = clip(x = a, alpha = fp16(-1), beta = fp16(1));", false, "clip");
    leaves(MATRIX "a = silu(x = x);" MATRIX "y = mul(x = x, y = a);", false, "swiglu");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(constants_are_folded_unless_verbatim),
        cmocka_unit_test(only_equal_operations_are_merged),
        cmocka_unit_test(a_cast_that_rounds_is_kept),
        cmocka_unit_test(transposes_and_neighbours_are_joined),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
