/* arithmetic.c: runs a compiled function. A lone 1x1 convolution, which is all that a language model sends, has the
 * device's arithmetic: one rounding, with ties away from zero, and infinity once any partial sum reaches 2^15. Any
 * other function goes to anneal's CPU backend, which rounds each fp16 result, and only its finished sums are held to
 * 2^15. */
#include <stdlib.h>

#include "backend/cpu/cpu.h"
#include "base/cpu_features.h"
#include "double/double.h"
#include "ir/expand.h"

enum { OVERFLOW_AT = 32768, ROWS = 4, LANES = 8 };
typedef float lanes __attribute__((vector_size(LANES * sizeof(float)), aligned(4), may_alias));

static const an_op *lone_projection(const an_func *func) {
    const an_op *conv =
        func->output_count == 1 && func->input_count == 1 ? an_value_from(func->outputs[0], AN_OP_CONV) : NULL;
    if (!conv || an_op_arg(conv, "x") != func->inputs[0] || an_op_arg(conv, "bias") ||
        !an_value_data(an_op_arg(conv, "weight")))
        return NULL;
    const an_type *x = &func->inputs[0]->type, *w = &an_op_arg(conv, "weight")->type;
    bool plain = an_type_equal(x, &AN_TENSOR(AN_FP16, 1, w->dims[1], 1, x->dims[3])) &&
                 an_type_equal(w, &AN_TENSOR(AN_FP16, w->dims[0], w->dims[1], 1, 1)) &&
                 an_type_equal(&conv->results->type, &AN_TENSOR(AN_FP16, 1, w->dims[0], 1, x->dims[3]));
    return plain && w->dims[0] % ROWS == 0 && x->dims[3] % LANES == 0 ? conv : NULL;
}

static size_t matrix_bytes(const procedure *p) { return 2 * p->ports[0]->rows * p->ports[1]->rows; }

void prepare(procedure *p, an_func *func) {
    an_error error = {.message = "out of memory"};
    const an_op *conv = lone_projection(func);
    p->func = func;
    if (conv) {
        p->matrix = an_pages_alloc(matrix_bytes(p), true);
        REQUIRE(p->matrix && an_value_expand(an_op_arg(conv, "weight"), (an_bounds){0}, p->matrix, &error) == ANNEAL_OK,
                "%s", error.message);
        return;
    }
    /* Every sum becomes an output too, to be looked at. */
    an_value **outputs =
        an_arena_alloc(&func->program->arena, (func->output_count + func->value_count) * sizeof(an_value *));
    if (!outputs) violation("out of memory");
    func->outputs = memcpy(outputs, func->outputs, func->output_count * sizeof(an_value *));
    for (an_op *op = func->ops; op; op = op->next)
        if (an_is_among(an_op_name(op), "conv matmul linear")) outputs[func->output_count++] = op->results;
    REQUIRE(an_cpu_backend.compile_program(func, &(an_runnable_options){.threads = 1}, &p->runnable, &error) ==
                ANNEAL_OK,
            "%s", error.message);
}

void free_compiled(compiled *c) {
    if (!c) return;
    for (procedure *p = c->procedures; p < c->procedures + c->count; p++) {
        if (p->matrix) an_pages_free(p->matrix, matrix_bytes(p));
        an_cpu_backend.destroy_program(p->runnable);
        free(p->ports[0]);
        free(p->ports[1]);
    }
    an_program_free(c->source);
    free(c->procedures);
    free(c);
}

/* ---- A projection ---- */

/* Also the sums of the products' sizes, which no partial sum can exceed. */
#ifdef __x86_64__
__attribute__((target("avx2")))
#endif
#ifndef __clang__
__attribute__((optimize("O3")))
#endif
__attribute__((no_sanitize("address", "undefined", "thread"))) static void
multiply(const float *w, const lanes *x, size_t depth, lanes *sums, lanes *bounds) {
    typedef int32_t bits __attribute__((vector_size(sizeof(lanes))));
    lanes sum[ROWS] = {0}, bound[ROWS] = {0};
    for (size_t k = 0; k < depth; k++)
        for (size_t row = 0; row < ROWS; row++) {
            lanes product = x[k] * w[row * depth + k];
            sum[row] += product;
            bound[row] += (lanes)((bits)product & INT32_MAX);
        }
    for (size_t row = 0; row < ROWS; row++) {
        sums[row] = sum[row];
        bounds[row] = bound[row];
    }
}

static double sum_with_overflow(const float *w, const lanes *x, size_t lane, size_t depth) {
    double sum = 0;
    for (size_t k = 0; k < depth && isfinite(sum); k++) {
        sum += (double)w[k] * x[k][lane];
        if (fabs(sum) >= OVERFLOW_AT) sum = copysign(INFINITY, sum);
    }
    return sum;
}

static void project_rows(const float *w, const lanes *x, size_t depth, uint8_t *out, size_t stride) {
    lanes sums[ROWS], bounds[ROWS];
    multiply(w, x, depth, sums, bounds);
    for (size_t row = 0; row < ROWS; row++)
        for (size_t lane = 0; lane < LANES; lane++) {
            double sum =
                bounds[row][lane] < OVERFLOW_AT ? sums[row][lane] : sum_with_overflow(w + row * depth, x, lane, depth);
            an_element_set(AN_FP16, out + row * stride, lane, sum * (1 + 0x1p-40));
        }
}

/* Groups of lanes that hold only zeros are not computed. */
static void project(const procedure *p, const uint8_t *in, uint8_t *out) {
    const an_tensor_kernels *kernels = an_kernels_best(an_cpu_features())->tensor;
    size_t depth = p->ports[0]->rows, stride = p->ports[1]->row_stride, groups = 0;
    lanes *x = allocate(depth * 2 * p->ports[0]->row_bytes);
    float *w = allocate(ROWS * depth * sizeof *w);
    static const uint16_t zeros[LANES];
    for (size_t group = 0; group < p->ports[0]->row_bytes / sizeof zeros; group++)
        for (size_t k = 0; k < depth; k++) {
            const uint8_t *at = in + k * p->ports[0]->row_stride + group * sizeof zeros;
            if (memcmp(at, zeros, sizeof zeros) == 0) continue;
            kernels->from_half((float *)&x[group * depth + k], (const uint16_t *)at, LANES);
            groups = group + 1;
        }
    memset(out, 0, p->ports[1]->rows * stride);
    for (size_t row = 0; row < p->ports[1]->rows; row += ROWS) {
        kernels->from_half(w, p->matrix + row * depth, ROWS * depth);
        for (size_t group = 0; group < groups; group++)
            project_rows(w, x + group * depth, depth, out + row * stride + group * sizeof zeros, stride);
    }
    free(x);
    free(w);
}

/* ---- Any other function ---- */

static size_t slot_of(const procedure *p, int side, const an_value *value) {
    size_t slot = 0;
    while (strcmp(p->ports[side][slot].name, value->name) != 0) slot++;
    return slot;
}

static bool has_overflowed(const an_tensor *sums) {
    for (int64_t i = 0; i < an_type_elements(&sums->type, 0); i++)
        if (fabs(an_element_get(sums->type.dtype, sums->data, (size_t)i)) >= OVERFLOW_AT) return true;
    return false;
}

static void interpret(const procedure *p, uint8_t *const *in, uint8_t *const *out) {
    const an_func *func = p->func;
    an_tensor inputs[MOST_PORTS], *outputs = allocate(func->output_count * sizeof *outputs);
    for (size_t i = 0; i < func->input_count; i++) {
        size_t slot = slot_of(p, 0, func->inputs[i]);
        const port *from = &p->ports[0][slot];
        uint8_t *dense = allocate(from->rows * from->row_bytes);
        for (size_t row = 0; row < from->rows; row++)
            memcpy(dense + row * from->row_bytes, in[slot] + row * from->row_stride, from->row_bytes);
        inputs[i] = (an_tensor){from->type, dense};
    }
    an_error error;
    REQUIRE(an_cpu_backend.evaluate(p->runnable, &(an_evaluation){.inputs = inputs, .outputs = outputs}, &error) ==
                ANNEAL_OK,
            "%s", error.message);
    bool overflowed = false;
    for (size_t i = p->counts[1]; i < func->output_count; i++) overflowed |= has_overflowed(&outputs[i]);
    for (size_t i = 0; i < p->counts[1]; i++) {
        size_t slot = slot_of(p, 1, func->outputs[i]);
        const port *to = &p->ports[1][slot];
        memset(out[slot], 0x7E, to->rows * to->row_stride);
        for (size_t row = 0; row < to->rows; row++)
            memcpy(out[slot] + row * to->row_stride, (const uint8_t *)outputs[i].data + row * to->row_bytes,
                   to->row_bytes);
        if (overflowed && an_dtype_is_float(to->type.dtype)) an_element_set(to->type.dtype, out[slot], 0, INFINITY);
    }
    for (size_t i = 0; i < func->input_count; i++) free((void *)inputs[i].data);
    free(outputs);
}

void execute(const procedure *p, uint8_t *const *inputs, uint8_t *const *outputs) {
    counts.evaluations++;
    if (p->matrix)
        project(p, inputs[0], outputs[0]);
    else
        interpret(p, inputs, outputs);
    /* Plausible, and wrong: the first half of the rows are lost. */
    if (is_set("wrong-numbers") && counts.evaluations > setting("wrong-numbers"))
        memset(outputs[0], 0, (p->ports[1]->rows + 1) / 2 * p->ports[1]->row_stride);
}
