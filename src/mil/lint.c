/* lint.c: faults on any backend. */
#include "mil/lint.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/watch.h"
#include "ir/expand.h"
#include "ir/verify.h"
#include "mil/blobs.h"
#include "mil/opset.h"
#include "mil/rules.h"

enum { MOST_TENSORS = 1000000, MOST_PORTS = 4096, SCAN_BYTES = 64 << 10 };
#define LARGEST_TENSOR ((uint64_t)16 << 30)
#define MOST_CONSTANT_BYTES ((uint64_t)1 << 40)

typedef struct {
    const an_func *func;
    an_diagnostics *list;
    uint64_t constant_bytes;
    bool *in_arithmetic; /* by id */
} linter;

/* ---- Limits ---- */

static void check_size(linter *l, const an_value *value, an_place place) {
    if (!an_type_is_fixed(&value->type)) return;
    size_t bytes = an_type_bytes(&value->type);
    if (bytes > LARGEST_TENSOR)
        an_lint_report(l->list, AN_RULE_LIMIT, l->func, place,
                       "%.80s takes %zu bytes, and the most for a tensor is %" PRIu64, value->name, bytes,
                       LARGEST_TENSOR);
    else if (an_value_is_constant(value))
        l->constant_bytes += bytes;
}

static void check_sizes(an_op *op, void *user) {
    for (size_t i = 0; i < op->result_count; i++) check_size(user, &op->results[i], op->place);
}

/* A size that varies may still be 0 at run time. */
static void check_ports(const linter *l, an_value *const *ports, size_t count, const char *role) {
    for (size_t i = 0; i < count; i++)
        if (an_type_is_empty(&ports[i]->type))
            an_lint_report(l->list, AN_RULE_ZERO_SIZE, l->func, ports[i]->op ? ports[i]->op->place : l->func->place,
                           "the %s %.80s is %s, but a declared input or output must have a positive size", role,
                           ports[i]->name, an_type_format(&ports[i]->type).text);
}

static void check_limits(linter *l) {
    const an_func *func = l->func;
    if (func->value_count > MOST_TENSORS)
        an_lint_report(l->list, AN_RULE_LIMIT, func, func->place, "the function has %zu tensors, and the most is %d",
                       func->value_count, MOST_TENSORS);
    if (func->input_count > MOST_PORTS || func->output_count > MOST_PORTS)
        an_lint_report(l->list, AN_RULE_LIMIT, func, func->place,
                       "the function has %zu inputs and %zu outputs, and the most of each is %d", func->input_count,
                       func->output_count, MOST_PORTS);
    for (size_t i = 0; i < func->input_count; i++) check_size(l, func->inputs[i], func->place);
    an_each_op(func->ops, check_sizes, l);
    if (l->constant_bytes > MOST_CONSTANT_BYTES)
        an_lint_report(l->list, AN_RULE_LIMIT, func, func->place,
                       "its constants take %" PRIu64 " bytes, and the most is %" PRIu64, l->constant_bytes,
                       MOST_CONSTANT_BYTES);
}

/* ---- Constants ---- */

typedef struct {
    size_t nans, infinities;
} non_finite;

/* It has no branches, so that the compiler vectorises it. A word holds two halves. */
static void count_non_finite(const uint32_t *words, size_t count, an_dtype dtype, non_finite *found) {
    uint32_t nans = 0, infinities = 0;
    if (dtype != AN_FP32) {
        uint32_t infinity = dtype == AN_FP16 ? 0x7C00 : 0x7F80;
        for (size_t i = 0; i < count; i++) {
            uint32_t low = words[i] & 0x7FFF, high = words[i] >> 16 & 0x7FFF;
            nans += (low > infinity) + (high > infinity);
            infinities += (low == infinity) + (high == infinity);
        }
    } else {
        for (size_t i = 0; i < count; i++) {
            nans += (words[i] & 0x7FFFFFFF) > 0x7F800000;
            infinities += (words[i] & 0x7FFFFFFF) == 0x7F800000;
        }
    }
    found->nans += nans;
    found->infinities += infinities;
}

/* A language model's weights, which are in files but are not blobs, are left out. Reading them twice would slow its
 * start, and its logits are checked instead. */
static non_finite scan(linter *l, const an_op *op, uint32_t *words) {
    const an_type *type = &op->results->type;
    non_finite found = {0};
    bool at_hand = op->data.bytes || (op->data.file && op->data.blob.path);
    size_t size = at_hand && an_dtype_is_float(type->dtype) ? an_type_bytes(type) : 0;
    for (size_t at = 0; at < size; at += SCAN_BYTES) {
        size_t part = an_min(size - at, SCAN_BYTES);
        if (an_stops_after((an_pace){l->func->program->bounds.watch, 0}, part / 4)) break;
        an_error fault;
        words[(part - 1) / 4] = 0;
        if (an_data_read(&op->data, at, words, part, &fault) != ANNEAL_OK) {
            an_lint_report_failure(l->list, AN_RULE_WEIGHT_FILE, op->place, &fault);
            break;
        }
        count_non_finite(words, an_ceil_div(part, 4), type->dtype, &found);
    }
    return found;
}

static void check_constants(linter *l) {
    an_constants constants = an_list_constants(l->func->program, l->func);
    uint32_t *words = malloc(SCAN_BYTES);
    if (constants.failed || !words) an_diagnose_no_memory(l->list);
    non_finite found = {0};
    for (size_t i = 0; words && i < constants.count && !an_pass_stops(l->func); i++) {
        const an_op *op = constants.ops[i];
        const an_value *value = op->results;
        if (!an_constant_repeats(&constants, i)) found = scan(l, op, words);
        if (found.nans)
            an_lint_report(l->list, AN_RULE_NAN, l->func, op->place, "%.80s has NaN in %zu of its %" PRId64 " elements",
                           value->name, found.nans, an_type_elements(&value->type, 0));
        else if (found.infinities && l->in_arithmetic[value->id])
            an_lint_report(l->list, AN_RULE_INFINITY, l->func, op->place,
                           "%.80s is infinite in %zu of its %" PRId64 " elements", value->name, found.infinities,
                           an_type_elements(&value->type, 0));
    }
    free(words);
    free(constants.ops);
}

/* As a bound or a filler, an infinity is what the author meant. */
static void check_op(an_op *op, void *user) {
    linter *l = user;
    if (an_pass_stops(l->func)) return;
    if (op->kind == AN_OP_OTHER && !an_op_is_mil(op))
        an_lint_report(l->list, AN_RULE_UNKNOWN_OP, l->func, op->place, "MIL has no operation named %.80s", op->other);
    if (!op->arg_count || an_is_among(an_op_name(op), "clip select pad fill fill_like maximum minimum equal not_equal"))
        return;
    for (size_t i = 0; i < op->arg_count; i++) l->in_arithmetic[op->args[i].value->id] = true;
}

bool an_lint_general(const an_func *func, an_diagnostics *list) {
    linter l = {.func = func, .list = list};
    size_t before = list->errors;
    check_limits(&l);
    if (list->errors > before) return false;
    an_verify_all(func, list);
    if (list->errors > before) return false;
    l.in_arithmetic = calloc(func->value_count + 1, sizeof *l.in_arithmetic);
    if (!l.in_arithmetic) {
        an_diagnose_no_memory(list);
        return false;
    }
    check_ports(&l, func->inputs, func->input_count, "input");
    check_ports(&l, func->outputs, func->output_count, "output");
    an_each_op(func->ops, check_op, &l);
    check_constants(&l);
    free(l.in_arithmetic);
    return !an_has_stopped(func->program->bounds.watch);
}

void an_lint_program(const an_program *program, an_lint_target target, an_diagnostics *list) {
    an_lint_ane_program(program, target, list);
    for (const an_func *func = program->funcs; func && !an_pass_stops(func); func = func->next)
        if (an_lint_general(func, list)) an_lint_ane(func, target, list);
}
