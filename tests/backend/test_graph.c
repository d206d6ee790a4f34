/* What the CPU's graph holds and copies. Its results are checked against other libraries in tests/mil. */
#include "backend/cpu/ops/table.h"
#include "unit.h"

static void every_kind_of_operation_has_a_row(void **state) {
    (void)state;
    for (an_op_kind kind = 0; kind < AN_OP_COUNT; kind++) {
        const char *name = an_op_lookup(kind)->name;
        const an_cpu_op *row = an_cpu_op_row(kind);
        if (!row) {
            fail_msg("%s has no row in src/backend/cpu/ops/table.c", name);
            return;
        }
        bool is_constant = kind == AN_OP_CONST || an_op_is(kind, AN_CONSTEXPR);
        bool may_be_refused = kind == AN_OP_OTHER || an_op_is(kind, AN_COMPOSITE);
        if (!is_constant && !may_be_refused && !row->run && !row->lower) fail_msg("the row of %s runs nothing", name);
        if (!row->run && !row->lower && !row->supports) fail_msg("the row of %s claims what it cannot run", name);
        if (row->fuses && !an_op_is(kind, AN_ELEMENTWISE)) fail_msg("%s is fused, but is not elementwise", name);
    }
}

static bool supported_on(an_op_kind kind, an_dtype dtype) {
    an_value x = {.type = {.dtype = dtype}};
    return an_cpu_op_supports(&(an_op){.kind = kind, .args = &(an_arg){"x", &x}, .arg_count = 1}, NULL);
}

static void an_elementwise_operation_has_a_kernel_for_each_type_that_it_takes(void **state) {
    (void)state;
    for (an_op_kind kind = 0; kind < AN_OP_COUNT; kind++) {
        if (!an_op_is(kind, AN_ELEMENTWISE)) continue;
        const an_param *x = an_op_param(kind, "x");
        uint32_t dtypes = x ? x->dtypes : 1U << AN_FP32;
        for (an_dtype dtype = 0; dtype < AN_DTYPE_COUNT; dtype++)
            if (dtypes >> dtype & 1 && !supported_on(kind, dtype))
                fail_msg("%s has no kernel for %s", an_op_lookup(kind)->name, an_dtype_name(dtype));
    }
    assert_false(supported_on(AN_OP_TANH, AN_INT32));
    assert_false(supported_on(AN_OP_OTHER, AN_FP32));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_operation_has_a_row),
        cmocka_unit_test(an_elementwise_operation_has_a_kernel_for_each_type_that_it_takes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
