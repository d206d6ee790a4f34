/* rules.c: the catalogue. docs/lint.md says how sure each rule is, and what is disputed is only a warning. */
#include "mil/rules.h"

#include <stdarg.h>
#include <stdio.h>

#define ERROR(name, ...)                                                                                               \
    { .code = ANNEAL_INVALID, .rule = name, __VA_ARGS__ }
#define ANE_ERROR(name, ...)                                                                                           \
    { .code = ANNEAL_UNSUPPORTED, .ane_only = true, .rule = name, __VA_ARGS__ }
#define WARNING(name, ...)                                                                                             \
    { .rule = name, __VA_ARGS__ }
#define ANE_WARNING(name, ...)                                                                                         \
    { .ane_only = true, .rule = name, __VA_ARGS__ }
#define SO(text) .consequence = text
#define CURE(text) .cure = text

static const an_diagnostic RULES[] = {
    [AN_RULE_LIMIT] = {.code = ANNEAL_LIMIT,
                       .rule = "limit",
                       SO("anneal refuses the program"),
                       CURE("split it, or make it smaller")},
    [AN_RULE_WEIGHT_PATH] =
        ERROR("weight-path", SO("the file is not read"),
              CURE("write \"@model_path/\" and then a relative path that has no \"..\"; give each file one name")),
    [AN_RULE_WEIGHT_FILE] = ERROR("weight-file", SO("the constants in this file have no values"),
                                  CURE("put the weight file where the program says, with a header of version 2")),
    [AN_RULE_BLOB_BOUNDS] = ERROR("blob-bounds", SO("the constant has no value"),
                                  CURE("check that the file is whole, and that it belongs to this program")),
    [AN_RULE_BLOB_TYPE] = ERROR("blob-type", SO("Apple's reader refuses the record"),
                                CURE("write the code of the constant's type: 1 fp16, 2 fp32, 3 uint8, 4 int8")),
    [AN_RULE_BLOB_OFFSET] = ERROR(
        "blob-offset", SO("the Neural Engine would silently use the wrong weights"),
        CURE(
            "point BLOBFILE at the 64-byte record, and the record at its payload's offset from the start of the file")),
    [AN_RULE_BLOB_UNSET] = WARNING("blob-offset", SO("the Neural Engine may silently use other bytes than anneal does"),
                                   CURE("rewrite the weights with anneal mil port --output")),
    [AN_RULE_BLOB_SIZE_FIELD] =
        ERROR("blob-size-field", SO("compiling fails"), CURE("write the payload's true size in its record")),
    [AN_RULE_NAN] =
        ERROR("non-finite-constant", SO("whatever is computed from it is NaN, or on the Neural Engine any number"),
              CURE("convert or calibrate the model again")),
    [AN_RULE_INFINITY] = WARNING("non-finite-constant", SO("arithmetic on it easily gives NaN"),
                                 CURE("use a finite number; fp16 ends at 65504")),
    [AN_RULE_UNKNOWN_OP] = ERROR("unknown-op", SO("no backend can compile it"), CURE("check its spelling")),
    [AN_RULE_ZERO_SIZE] =
        ERROR("zero-size", SO("anneal refuses the program"), CURE("remove it, or write ? for a size that varies")),

    [AN_RULE_OPSET] = ANE_ERROR("opset", SO("Apple's compiler refuses the program"),
                                CURE("declare the newer opset, then use anneal mil port if you need the older one")),
    [AN_RULE_STATIC_SHAPES] =
        ANE_ERROR("static-shapes", SO("the Neural Engine compiles a program for fixed sizes only"),
                  CURE("convert the model with fixed shapes, with one function for each that you need")),
    [AN_RULE_MULTI_WEIGHT_FILE] = ANE_WARNING("multi-weight-file", SO("on macOS 27 compiling can fail with code 10"),
                                              CURE("merge the files with anneal mil port --output")),
    [AN_RULE_WEIGHT_CEILING] = ANE_ERROR("program-weight-ceiling", SO("compiling or loading fails"),
                                         CURE("split the model into programs of at most 1 GB")),
    [AN_RULE_NEAR_WEIGHT_CEILING] =
        ANE_WARNING("program-weight-ceiling", SO("loading may fail beside other programs, and an M1 slows down"),
                    CURE("split the model into programs of at most 1 GB")),
    [AN_RULE_ROW_STRIDE] = ANE_ERROR(
        "row-stride-64", SO("packed data gives status 0x1d, or is silently misread"),
        CURE("make the last axis a multiple of 32 fp16 elements, or pad each row in the surface to 64 bytes")),
    [AN_RULE_SMALL_SURFACE] =
        ANE_WARNING("surface-too-small", SO("a surface of just that size may give status 0x1d"),
                    CURE("give every surface the size of the largest, rounded up to 65,536 bytes")),
    [AN_RULE_IO_ORDER] =
        ANE_WARNING("io-sorted-by-name", SO("surfaces passed in the declared order are silently swapped"),
                    CURE("use names that sort as they are declared, such as in00 and in01")),
    [AN_RULE_DIALECT] =
        ANE_WARNING("mil-dialect", SO("compiling may fail on M1 and M2"), CURE("rewrite it with anneal mil port")),
    [AN_RULE_FP32] =
        ANE_WARNING("fp32-io-cast", SO("compiling may fail"),
                    CURE("compute in fp16, and remove the casts at the boundary with anneal mil port --io fp16")),
    [AN_RULE_MATMUL] = ANE_WARNING("matmul-portability", SO("compiling or evaluating may fail on M1 and M2"),
                                   CURE("where an operand is constant, use a 1x1 conv, which is also faster")),
    [AN_RULE_DIMENSION_LIMIT] =
        ANE_ERROR("dimension-limit", SO("compiling fails"), CURE("compute it in parts of at most 16,384")),
    [AN_RULE_BLOB_COUNT] = ANE_WARNING("blob-count-16", SO("compiling may fail with InvalidMILProgram"),
                                       CURE("merge the files with anneal mil port --output")),
    [AN_RULE_GRAPH_SIZE] =
        ANE_WARNING("graph-size-limit", SO("evaluating may fail"), CURE("put at most 24 layers in a program")),
    [AN_RULE_CONCAT] = ANE_WARNING("concat-rejected", SO("compiling may fail"),
                                   CURE("stack the weights' rows into one conv, or give several outputs")),
    [AN_RULE_OP_REJECTED] = ANE_ERROR("op-rejected", SO("compiling fails"),
                                      CURE("do this step on the CPU, and pass its result in as an input")),
    [AN_RULE_ARGUMENT_MISSING] = ANE_ERROR("op-argument-form", SO("compiling fails with InvalidMILProgram"),
                                           CURE("give the argument, as a named constant")),
    [AN_RULE_ARGUMENT_FORM] = ANE_WARNING(
        "op-argument-form", SO("compiling may fail"),
        CURE("use named constants, reduce_sum and mul, a separate add, and a softmax padded to a power of two")),
    [AN_RULE_MASK_IGNORED] = ANE_ERROR("sdpa-mask-ignored", SO("it runs without the mask, and reports no error"),
                                       CURE("write matmul, add, softmax and matmul, as anneal mil port does")),
    [AN_RULE_ACCUMULATOR] =
        ANE_WARNING("accumulator-32768", SO("a sum that reaches 32,768, even on the way, becomes infinite"),
                    CURE("scale the input down by a power of two, and check that the outputs are finite")),
    [AN_RULE_SQUARE_OVERFLOW] = ANE_WARNING("rmsnorm-square-overflow", SO("it overflows once an element reaches 256"),
                                            CURE("divide by the largest magnitude first, or normalise on the CPU")),
    [AN_RULE_SOFTMAX_RANGE] = ANE_WARNING("softmax-range", SO("fp16 overflows, and the weights of attention are wrong"),
                                          CURE("subtract the maximum before exp, and mask with about -10000")),
    [AN_RULE_SLICE_SATURATION] = ANE_WARNING("slice-saturation", SO("on M1 and M2, values above 4,094 become infinite"),
                                             CURE("slice the channels instead, or begin at a multiple of 32")),
    [AN_RULE_SILU] = ANE_WARNING("silu-approximate", SO("its results are up to 1.4% off"),
                                 CURE("where that matters, write it with exp and real_div")),
    [AN_RULE_INT8_OVERFLOW] = ANE_WARNING("int8-overflow", SO("the sum is made before scaling, so it overflows early"),
                                          CURE("keep this layer's weights in fp16 if its inputs can be large")),
    [AN_RULE_INT8_REJECTED] = ANE_WARNING("int8-rejected", SO("compiling may fail with InvalidMILProgram"),
                                          CURE("keep fp16 weights to fall back on")),
};

void an_lint_report(an_diagnostics *list, an_lint_rule rule, const an_func *func, an_place place, const char *format,
                    ...) {
    an_error text;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text.message, sizeof text.message, format, arguments);
    va_end(arguments);
    an_diagnostic what = RULES[rule];
    what.function = func ? func->name : NULL;
    what.place = place;
    an_diagnose(list, what, "%s", text.message);
}

void an_lint_report_failure(an_diagnostics *list, an_lint_rule rule, an_place place, const an_error *failure) {
    an_diagnostic what = RULES[rule];
    what.code = failure->code;
    what.place = place;
    an_diagnose(list, what, "%s", failure->message);
}
