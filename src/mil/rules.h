/* rules.h: everything that lint can report, each with its stable name, its consequence and its cure. */
#pragma once

#include "ir/diagnostics.h"

typedef enum {
    /* On any backend */
    AN_RULE_LIMIT,
    AN_RULE_WEIGHT_PATH,
    AN_RULE_WEIGHT_FILE,
    AN_RULE_BLOB_BOUNDS,
    AN_RULE_BLOB_TYPE,
    AN_RULE_BLOB_OFFSET,
    AN_RULE_BLOB_UNSET,
    AN_RULE_BLOB_SIZE_FIELD,
    AN_RULE_NAN,
    AN_RULE_INFINITY,
    AN_RULE_UNKNOWN_OP,
    AN_RULE_ZERO_SIZE,
    /* On the Neural Engine */
    AN_RULE_OPSET,
    AN_RULE_STATIC_SHAPES,
    AN_RULE_MULTI_WEIGHT_FILE,
    AN_RULE_WEIGHT_CEILING,
    AN_RULE_NEAR_WEIGHT_CEILING,
    AN_RULE_ROW_STRIDE,
    AN_RULE_SMALL_SURFACE,
    AN_RULE_IO_ORDER,
    AN_RULE_DIALECT,
    AN_RULE_FP32,
    AN_RULE_MATMUL,
    AN_RULE_DIMENSION_LIMIT,
    AN_RULE_BLOB_COUNT,
    AN_RULE_GRAPH_SIZE,
    AN_RULE_CONCAT,
    AN_RULE_OP_REJECTED,
    AN_RULE_ARGUMENT_MISSING,
    AN_RULE_ARGUMENT_FORM,
    AN_RULE_MASK_IGNORED,
    AN_RULE_ACCUMULATOR,
    AN_RULE_SQUARE_OVERFLOW,
    AN_RULE_SOFTMAX_RANGE,
    AN_RULE_SLICE_SATURATION,
    AN_RULE_SILU,
    AN_RULE_INT8_OVERFLOW,
    AN_RULE_INT8_REJECTED,
} an_lint_rule;

/* `func` may be NULL. */
void an_lint_report(an_diagnostics *list, an_lint_rule rule, const an_func *func, an_place place, const char *format,
                    ...) AN_PRINTF(5);
/* The same with a failure's own code and message. */
void an_lint_report_failure(an_diagnostics *list, an_lint_rule rule, an_place place, const an_error *failure);
