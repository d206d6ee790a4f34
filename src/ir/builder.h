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
    an_error error;
} an_builder;

void an_builder_start(an_builder *builder, an_program *program, const char *name);
an_code an_builder_finish(an_builder *builder, an_value *const *outputs, size_t count, an_error *error);

an_value *an_input(an_builder *builder, const char *name, an_type type);
/* A constant whose bytes stay where they are. */
an_value *an_const(an_builder *builder, const char *name, an_type type, an_data data);
an_value *an_literal(an_builder *builder, an_type type, const void *bytes);
an_value *an_float(an_builder *builder, float number);
an_value *an_string(an_builder *builder, const char *text);

/* Adds an operation and gives its first result. An argument whose value is NULL is left out. */
an_value *an_emit(an_builder *builder, an_op_kind kind, const an_arg *args, size_t count);

/* AN_EMIT(b, AN_OP_ADD, {"x", x}, {"y", y}). */
#define AN_EMIT(builder, kind, ...) an_emit(builder, kind, (an_arg[]){__VA_ARGS__}, AN_COUNT(((an_arg[]){__VA_ARGS__})))
