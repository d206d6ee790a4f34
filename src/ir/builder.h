/* builder.h: writes a function, inferring each type.
 *
 * After the first failure every call does nothing and gives NULL, so a model is written as plain data flow and checked
 * once, by an_builder_finish. Names, literals and arguments are copied. */
#pragma once

#include "ir/ir.h"

typedef struct {
    an_func *func;
    an_op **tail;
    an_op *last; /* the operation just added */
    size_t input_capacity;
    an_place place; /* given to each new operation */
    an_error error;
} an_builder;

void an_builder_start(an_builder *builder, an_program *program, const char *name);
an_code an_builder_finish(an_builder *builder, an_value *const *outputs, size_t count, an_error *error);

/* Offers each operation of a function in turn to `rewrite`. What that emits goes in front of the operation, and is not
 * offered. If it returns true the operation is removed, and each of its results that is still used must have been given
 * to an_define. New values are named "v" and their id, which a program may have taken. */
typedef bool (*an_rewrite_fn)(an_builder *builder, an_op *op, void *user);
an_code an_rewrite(an_func *func, an_rewrite_fn rewrite, void *user, an_error *error);
/* Makes `old` stand for `value` from here on. It keeps its name and its sizes, and takes the new element type. */
void an_define(an_builder *builder, an_value *old, an_value *value);
/* Zeroed memory that lasts as long as the program. */
void *an_builder_alloc(an_builder *builder, size_t size);
static inline bool an_builder_failed(const an_builder *builder) { return builder->error.code != ANNEAL_OK; }

an_value *an_input(an_builder *builder, const char *name, an_type type);
/* A constant whose bytes stay where they are. */
an_value *an_const(an_builder *builder, const char *name, an_type type, an_data data);
an_value *an_literal(an_builder *builder, an_type type, const void *bytes);
an_value *an_float(an_builder *builder, float number);
an_value *an_string(an_builder *builder, const char *text);
an_value *an_scalar(an_builder *builder, an_dtype dtype, double number);
an_value *an_int(an_builder *builder, int32_t number);
an_value *an_bool(an_builder *builder, bool flag);
/* An int32 vector. */
an_value *an_ints(an_builder *builder, const int64_t *numbers, size_t count);
/* `value` itself if it has that element type already. */
an_value *an_cast(an_builder *builder, an_value *value, an_dtype dtype);

/* The size of an axis, as an int32 scalar. */
an_value *an_axis_size(an_builder *builder, an_value *value, int axis);

/* Adds an operation and gives its results, as an array, or NULL if it has none. An argument whose value is NULL is left
 * out, and a variadic one is repeated. */
an_value *an_emit(an_builder *builder, an_op_kind kind, const an_arg *args, size_t count);
/* Adds a copy of an operation, with new results of these types, unchecked. */
an_value *an_emit_like(an_builder *builder, const an_op *op, const an_type *types);

/* AN_EMIT(b, AN_OP_ADD, {"x", x}, {"y", y}). */
#define AN_EMIT(builder, kind, ...) an_emit(builder, kind, (an_arg[]){__VA_ARGS__}, AN_COUNT(((an_arg[]){__VA_ARGS__})))
#define AN_BINARY(builder, kind, left, right) AN_EMIT(builder, AN_OP_##kind, {"x", left}, {"y", right})
/* AN_INTS(b, 1, -1, 4) */
#define AN_INTS(builder, ...) an_ints(builder, (int64_t[]){__VA_ARGS__}, AN_COUNT(((int64_t[]){__VA_ARGS__})))
