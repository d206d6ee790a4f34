/* builder.h: writes a function, inferring each type.
 *
 * The first failure sticks: later calls do nothing and give NULL, so a model is written as plain data flow and checked
 * once, by an_builder_finish. Names, literals and arguments are copied. */
#pragma once

#include "ir/ir.h"

typedef struct {
    an_func *func;
    an_op **tail;
    size_t input_capacity;
    an_place place; /* given to each new operation */
    an_error error;
} an_builder;

void an_builder_start(an_builder *builder, an_program *program, const char *name);
an_code an_builder_finish(an_builder *builder, an_value *const *outputs, size_t count, an_error *error);
/* Instead of start and finish: inserts operations into a function, before the one that `link` points to. The caller
 * reads `error`, and names the new values if "v" and an id might be taken. */
void an_builder_at(an_builder *builder, an_func *func, an_op **link);

an_value *an_input(an_builder *builder, const char *name, an_type type);
/* A constant whose bytes stay where they are. */
an_value *an_const(an_builder *builder, const char *name, an_type type, an_data data);
an_value *an_literal(an_builder *builder, an_type type, const void *bytes);
an_value *an_float(an_builder *builder, float number);
an_value *an_string(an_builder *builder, const char *text);
an_value *an_scalar(an_builder *builder, an_dtype dtype, double number);
an_value *an_int(an_builder *builder, int32_t number);
an_value *an_bool(an_builder *builder, bool flag);
/* An int32 vector; a number that does not fit is a failure. */
an_value *an_ints(an_builder *builder, const int64_t *numbers, size_t count);
an_value *an_bools(an_builder *builder, const bool *flags, size_t count);
/* Renames a value, and gives it back. */
an_value *an_named(an_builder *builder, an_value *value, const char *name);

/* Adds an operation and gives its results, as an array, or NULL if it has none. An argument whose value is NULL is left
 * out, and a variadic one is repeated. */
an_value *an_emit(an_builder *builder, an_op_kind kind, const an_arg *args, size_t count);

/* AN_EMIT(b, AN_OP_ADD, {"x", x}, {"y", y}). */
#define AN_EMIT(builder, kind, ...) an_emit(builder, kind, (an_arg[]){__VA_ARGS__}, AN_COUNT(((an_arg[]){__VA_ARGS__})))
/* AN_INTS(b, 1, -1, 4) */
#define AN_INTS(builder, ...) an_ints(builder, (int64_t[]){__VA_ARGS__}, AN_COUNT(((int64_t[]){__VA_ARGS__})))
