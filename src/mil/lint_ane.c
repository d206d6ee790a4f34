#include "mil/lint_ane.h"

#include <inttypes.h>
#include <stdlib.h>

#include "ir/geometry.h"
#include "mil/blobs.h"
#include "mil/lint_ops.h"
#include "mil/rules.h"

enum { ROW_BYTES = 64, LEAST_SURFACE = 49152, MOST_LAYERS = 24, MOST_BLOBS = 16 };
static const double SAFE_WEIGHT_BYTES = 1e9, FAILING_WEIGHT_BYTES = 3.4e9, LARGEST_SUM = 32768, LARGEST_FP16 = 65504;
/* Weights are judged by a sample of their rows, so that a large model is linted quickly. */
enum { SAMPLED_ELEMENTS = 1 << 16 };

typedef struct {
    const an_func *func;
    an_lint_target target;
    an_diagnostics *list;
    size_t layers;
} linter;

static void check_port(linter *l, const an_value *value, const char *role, an_place place) {
    const an_type *type = &value->type;
    if (!an_type_is_fixed(type)) {
        an_lint_report(l->list, AN_RULE_STATIC_SHAPES, l->func, place, "the %s %.80s is %s", role, value->name,
                       an_type_format(type).text);
        return;
    }
    if (l->target.managed) return;
    size_t row = (size_t)(type->rank ? type->dims[type->rank - 1] : 1) * an_dtype_bits(type->dtype) / 8;
    if (row % ROW_BYTES)
        an_lint_report(l->list, AN_RULE_ROW_STRIDE, l->func, place, "the %s %.80s has rows of %zu bytes", role,
                       value->name, row);
    if (an_type_bytes(type) < LEAST_SURFACE)
        an_lint_report(l->list, AN_RULE_SMALL_SURFACE, l->func, place, "the %s %.80s has %zu bytes, fewer than %d",
                       role, value->name, an_type_bytes(type), LEAST_SURFACE);
    if (type->dtype == AN_FP32 && an_lint_chip_up_to(l->target, 2))
        an_lint_report(l->list, AN_RULE_FP32, l->func, place, "the %s %.80s is fp32, which M1 and M2 can reject", role,
                       value->name);
}

static void check_ports(linter *l, an_value *const *values, size_t count, const char *role) {
    bool sorted = true;
    for (size_t i = 0; i < count; i++) {
        an_place place = values[i]->op ? values[i]->op->place : l->func->place;
        check_port(l, values[i], role, place);
        if (l->target.managed) continue;
        if (an_value_from(values[i], AN_OP_IDENTITY))
            an_lint_report(l->list, AN_RULE_OP_REJECTED, l->func, place, "the output %.80s is a final identity",
                           values[i]->name);
        if (!sorted || !i || strcmp(values[i - 1]->name, values[i]->name) <= 0) continue;
        sorted = false;
        an_lint_report(l->list, AN_RULE_IO_ORDER, l->func, l->func->place,
                       "the %s %.80s is declared after %.80s, but sorts before it", role, values[i]->name,
                       values[i - 1]->name);
    }
}

typedef struct {
    double least;       /* of the elements */
    double largest_sum; /* of the magnitudes in one row */
} extremes;

static extremes sample_rows(const linter *l, const an_value *value, size_t width) {
    const an_data *data = an_value_data(value);
    extremes found = {0};
    size_t count = data && value->type.dtype == AN_FP16 ? (size_t)an_type_elements(&value->type, 0) : 0;
    uint16_t *row = count ? malloc(width * sizeof *row) : NULL;
    if (!row) return found;
    for (size_t at = 0; at < count; at += width * an_ceil_div(count, SAMPLED_ELEMENTS)) {
        if (an_data_read(data, at * sizeof *row, row, width * sizeof *row, NULL) != ANNEAL_OK) break;
        if (an_bounds_check(l->func->program->bounds, width, 0, NULL) != ANNEAL_OK) break;
        double sum = 0;
        for (size_t i = 0; i < width; i++) {
            double number = an_element_get(AN_FP16, row, i);
            found.least = fmin(found.least, number);
            sum += fabs(number);
        }
        found.largest_sum = fmax(found.largest_sum, sum);
    }
    free(row);
    return found;
}

static void check_sums(linter *l, const an_op *op) {
    const an_value *weight = an_op_arg(op, op->kind == AN_OP_MATMUL ? "y" : "weight");
    if (op->kind == AN_OP_MATMUL && an_matmul_axes_of(op).y_depth != weight->type.rank - 1) return;
    int64_t width = an_type_elements(&weight->type, op->kind == AN_OP_MATMUL ? weight->type.rank - 1 : 1);
    double sum = width > 0 && width <= SAMPLED_ELEMENTS ? sample_rows(l, weight, (size_t)width).largest_sum : 0;
    if (sum >= LARGEST_SUM && isfinite(sum))
        an_lint_report(l->list, AN_RULE_ACCUMULATOR, l->func, op->place,
                       "inputs no larger than 1 can bring a sum of %.80s to %" PRId64, op->results->name, (int64_t)sum);
}

static void check_mask(linter *l, const an_op *softmax) {
    const an_op *add = an_value_from(an_op_arg(softmax, "x"), AN_OP_ADD);
    if (!add) return;
    for (size_t i = 0; i < add->arg_count; i++) {
        const an_value *mask = add->args[i].value;
        int64_t width = mask->type.rank ? mask->type.dims[mask->type.rank - 1] : 1;
        if (width > 0 && width <= SAMPLED_ELEMENTS && sample_rows(l, mask, (size_t)width).least <= -LARGEST_FP16)
            an_lint_report(l->list, AN_RULE_SOFTMAX_RANGE, l->func, add->place,
                           "the mask %.80s holds -65504 or less, so adding a negative score overflows", mask->name);
    }
}

static void check_op(an_op *op, void *user) {
    linter *l = user;
    if (an_pass_stops(l->func)) return;
    an_lint_ane_op(l->func, op, l->target, l->list);
    if (op->kind == AN_OP_CONV || op->kind == AN_OP_LINEAR || op->kind == AN_OP_MATMUL) check_sums(l, op);
    if (op->kind == AN_OP_SOFTMAX) check_mask(l, op);
    bool attends = op->kind == AN_OP_SOFTMAX || op->kind == AN_OP_SCALED_DOT_PRODUCT_ATTENTION;
    if (attends) l->layers++;
    if (attends && l->layers == MOST_LAYERS + 1)
        an_lint_report(l->list, AN_RULE_GRAPH_SIZE, l->func, op->place, "%.80s is the function's 25th attention",
                       op->results->name);
    if (op->kind == AN_OP_CONST && op->data.blob.path && an_blob_opset(op->results->type.dtype) > l->func->opset)
        an_lint_report(l->list, AN_RULE_OPSET, l->func, op->place, "%.80s is a blob of %s, which ios%d cannot read",
                       op->results->name, an_dtype_name(op->results->type.dtype), l->func->opset);
}

void an_lint_ane(const an_func *func, an_lint_target target, an_diagnostics *list) {
    linter l = {.func = func, .target = target, .list = list};
    check_ports(&l, func->inputs, func->input_count, "input");
    an_each_op(func->ops, check_op, &l);
    check_ports(&l, func->outputs, func->output_count, "output");
}

void an_lint_ane_program(const an_program *program, an_lint_target target, an_diagnostics *list) {
    an_place top = program->text ? (an_place){.line = 1, .column = 1} : (an_place){0};
    if (!target.managed && program->minor_version && an_lint_chip_up_to(target, 2))
        an_lint_report(list, AN_RULE_DIALECT, NULL, top, "this is program(1.%d), with short scalar types",
                       program->minor_version);
    if (program->funcs->next && program->funcs->opset < 18)
        an_lint_report(list, AN_RULE_OPSET, NULL, program->funcs->next->place, "several functions need ios18");
    an_constants constants = an_list_constants(program, NULL);
    if (constants.failed) an_diagnose_no_memory(list);
    an_weight_totals totals = an_total_weights(&constants);
    free(constants.ops);
    if (target.managed) totals.files = 1;
    if (totals.files > 1 && an_lint_macos_from(target, 27))
        an_lint_report(list, AN_RULE_MULTI_WEIGHT_FILE, NULL, top, "the program has %zu weight files", totals.files);
    if (totals.blobs > MOST_BLOBS && totals.files > 1)
        an_lint_report(list, AN_RULE_BLOB_COUNT, NULL, top, "the program has %zu blobs, in %zu files", totals.blobs,
                       totals.files);
    if ((double)totals.bytes > SAFE_WEIGHT_BYTES)
        an_lint_report(
            list, (double)totals.bytes < FAILING_WEIGHT_BYTES ? AN_RULE_NEAR_WEIGHT_CEILING : AN_RULE_WEIGHT_CEILING,
            NULL, top, "the program has %" PRIu64 " bytes of weights", totals.bytes);
}
