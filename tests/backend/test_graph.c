/* What the CPU's graph holds and copies. Its results are checked against other libraries in tests/mil. */
#include "backend/cpu/cpu.h"
#include "backend/cpu/ops/table.h"
#include "ir/verify.h"
#include "mil/mil.h"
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

/* ---- Programs ---- */

typedef struct {
    an_runnable *runnable;
    an_state *state;
    an_tensor output;
    size_t looks;
    size_t stop_at; /* the look that is answered with a stop; 0 is never */
    bool undeliverable;
} session;

static session start(const char *text) {
    session s = {0};
    an_program *program;
    an_error error = {0};
    if (an_mil_parse(text, strlen(text), NULL, &program, NULL, &error) == ANNEAL_OK &&
        an_verify(program->funcs, &error) == ANNEAL_OK)
        (void)an_cpu_backend.compile_program(program->funcs, &(an_runnable_options){.threads = 1}, &s.runnable, &error);
    assert_string_equal(error.message, "");
    an_program_free(program);
    return s;
}

static void end(session *s) {
    if (s->state) an_cpu_backend.free_state(s->runnable, s->state);
    an_cpu_backend.destroy_program(s->runnable);
}

static size_t held_bytes(const session *s) { return an_cpu_backend.describe_program(s->runnable).bytes; }

/* ---- Weights ---- */

/* Smaller weights would share a huge page, which the heap counts whole. */
enum { SIDE = 2048 };

static void add_matrix(an_buffer *text, const char *dtype, int columns) {
    an_buffer_printf(text, "tensor<%s, [%d, %d]>([", dtype, SIDE, columns);
    for (int row = 0; row < SIDE; row++) {
        an_buffer_add_text(text, row ? ", [" : "[");
        for (int column = 0; column < columns; column++) {
            char number[2] = {',', (char)('1' + (row + column) % 7)};
            an_buffer_add(text, number + (column == 0), sizeof number - (column == 0));
        }
        an_buffer_add_text(text, "]");
    }
    an_buffer_add_text(text, "])");
}

/* The bytes held for a linear whose weights have `blocks` scales in each row, as a share of those stored. */
static double held_share(const char *codes, int blocks) {
    an_buffer text = {0};
    an_buffer_printf(&text, "program(1.3) { func f<ios18>(tensor<fp16, [1, %d]> x) {", SIDE);
    an_buffer_printf(&text, "tensor<fp16, [%d, %d]> w = constexpr_blockwise_shift_scale(data = ", SIDE, SIDE);
    add_matrix(&text, codes, SIDE);
    an_buffer_add_text(&text, ", scale = ");
    add_matrix(&text, "fp16", blocks);
    an_buffer_printf(&text, "); tensor<fp16, [1, %d]> y = linear(x = x, weight = w); } -> (y); }", SIDE);
    session s = start(text.data);
    size_t code_bits = an_dtype_bits(an_dtype_find(codes, strlen(codes)));
    size_t stored = SIDE * (SIDE * code_bits / 8 + (size_t)blocks * sizeof(uint16_t));
    double share = (double)held_bytes(&s) / (double)stored;
    print_message("%s: %zu bytes stored, %zu held\n", codes, stored, held_bytes(&s));
    end(&s);
    an_buffer_free(&text);
    return share;
}

static void a_quantised_linear_is_held_in_about_the_size_of_its_file(void **state) {
    (void)state;
    assert_true(held_share("int4", SIDE / 32) < 1.05);
    assert_true(held_share("int8", 1) < 1.05);
}

/* ---- States ---- */

enum { POSITIONS = 2048, WIDTH = 1024, CACHE_BYTES = POSITIONS * WIDTH * sizeof(float) };

/* Writes `rows` copies of a number at each of two places, as a decoder does its keys and values, and gives one row.
 * A row past the end is an error, after the state has been written. */
#define WRITE(number, place)                                                                                           \
    "tensor<fp32, [2048, 1024]> old" #number " = read_state(input = s);"                                               \
    "tensor<int32, [2]> end" #number " = add(x = " place ", y = size);"                                                \
    "tensor<fp32, [2048, 1024]> new" #number " = slice_update(x = old" #number ", update = u, begin = " place          \
    ", end = end" #number ");"                                                                                         \
    "write_state(input = s, data = new" #number ");"

static const char DECODER[] =
    "program(1.3) { func f<ios18>(fp32 number, tensor<int32, [2]> at, tensor<int32, [2]> size, int32 row,"
    " state<tensor<fp32, [2048, 1024]>> s) {"
    "tensor<fp32, [?, ?]> u = fill(shape = size, value = number);"
    "tensor<int32, [2]> next = add(x = at, y = tensor<int32, [2]>([1, 0]));" WRITE(1, "at")
        WRITE(2, "next") "tensor<fp32, [2048, 1024]> cache = read_state(input = s);"
                         "tensor<fp32, [1024]> y = gather(x = cache, indices = row); } -> (y); }";

static bool look(void *user) {
    session *s = user;
    s->looks++;
    return s->looks == s->stop_at;
}

static an_code deliver(void *user, an_error *error) {
    return ((session *)user)->undeliverable ? an_no_memory(error) : ANNEAL_OK;
}

static an_code decode(session *s, float number, int32_t at, int32_t rows, int32_t row) {
    int32_t begin[2] = {at, 0};
    int32_t size[2] = {rows, WIDTH};
    an_tensor inputs[5] = {{{.dtype = AN_FP32}, &number},
                           {AN_TENSOR(AN_INT32, 2), begin},
                           {AN_TENSOR(AN_INT32, 2), size},
                           {{.dtype = AN_INT32}, &row}};
    an_evaluation evaluation = {.inputs = inputs,
                                .outputs = &s->output,
                                .interrupted = look,
                                .deliver = deliver,
                                .user = s,
                                .state = &s->state};
    an_error error;
    s->looks = 0;
    return an_cpu_backend.evaluate(s->runnable, &evaluation, &error);
}

/* Every element of a row is `expected`. The last two rows are spare, and take this call's own writes. */
static void assert_row(session *s, int32_t row, float expected) {
    assert_int_equal(decode(s, 0, POSITIONS - 2, 1, row), ANNEAL_OK);
    for (size_t i = 0; i < WIDTH; i++) assert_true(((const float *)s->output.data)[i] == expected);
}

static void a_token_costs_only_its_slice_of_the_state(void **state) {
    (void)state;
    session s = start(DECODER);
    for (int32_t token = 0; token < 8; token++)
        assert_int_equal(decode(&s, (float)token + 1, 2 * token, 1, 0), ANNEAL_OK);
    assert_in_range(held_bytes(&s), CACHE_BYTES, CACHE_BYTES + CACHE_BYTES / 16);
    /* There is a look before each of the 12 nodes, and one for each 2^18 elements moved, of which the state has 8. */
    assert_in_range(s.looks, 12, 13);
    for (int32_t row = 0; row < 16; row++) assert_row(&s, row, (float)(row - row % 2 + 2) / 2);
    assert_row(&s, 16, 0);
    end(&s);
}

static void assert_first_state(session *s, int32_t rows) {
    s->stop_at = 0;
    s->undeliverable = false;
    for (int32_t row = 0; row <= rows + 1; row += row < 3 ? 1 : 37) assert_row(s, row, row < 2 ? 5 : 0);
    assert_row(s, rows, rows < 2 ? 5 : 0);
}

/* With 300 rows a stop falls within a copy too, with 600 only the first write is logged, and with 1,500 neither. */
static void a_failure_anywhere_leaves_the_state_as_it_was(void **state) {
    (void)state;
    static const int32_t heights[] = {1, 300, 600, 1500};
    for (size_t i = 0; i < AN_COUNT(heights); i++) {
        int32_t rows = heights[i];
        session s = start(DECODER);
        assert_int_equal(decode(&s, 5, 0, 1, 0), ANNEAL_OK);
        assert_int_equal(decode(&s, 7, 0, rows, POSITIONS), ANNEAL_INVALID);
        assert_first_state(&s, rows);
        s.undeliverable = true;
        assert_int_equal(decode(&s, 7, 0, rows, 0), ANNEAL_NO_MEMORY);
        size_t looks = s.looks;
        assert_first_state(&s, rows);
        for (size_t stop = 1; stop <= looks; stop++) {
            s.stop_at = stop;
            assert_int_equal(decode(&s, 7, 0, rows, 0), ANNEAL_CANCELLED);
            assert_first_state(&s, rows);
        }
        assert_int_equal(decode(&s, 7, 0, rows, 0), ANNEAL_OK);
        assert_row(&s, rows, 7);
        end(&s);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_operation_has_a_row),
        cmocka_unit_test(a_quantised_linear_is_held_in_about_the_size_of_its_file),
        cmocka_unit_test(a_token_costs_only_its_slice_of_the_state),
        cmocka_unit_test(a_failure_anywhere_leaves_the_state_as_it_was),
        cmocka_unit_test(an_elementwise_operation_has_a_kernel_for_each_type_that_it_takes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
