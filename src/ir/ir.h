/* ir.h: programs in typed single-assignment form, as MIL has them.
 *
 * A program holds functions; a function is a list of operations; an operation takes values by name and defines new
 * ones. Everything lives in the program's arena and goes with it. docs/architecture.md describes the operations. */
#pragma once

#include "base/file.h"
#include "ir/ops.h"

/* A constant's bytes: in memory, or a range of a file that must stay open until the program has been compiled. */
typedef struct {
    const void *bytes;
    const an_file *file;
    uint64_t offset;
} an_data;

an_code an_data_read(const an_data *data, uint64_t offset, void *to, size_t size, an_error *error);

typedef struct {
    const char *name;
    an_type type;
    an_op *op; /* the operation that defines it; NULL for an input */
    size_t id; /* below the function's value_count, for side tables */
} an_value;

typedef struct {
    const char *name;
    an_value *value;
} an_arg;

struct an_op {
    an_op_kind kind;
    an_arg *args;
    size_t arg_count;
    an_value *results;
    size_t result_count;
    an_data data; /* of a const */
    an_op *next;
};

typedef struct an_func {
    const char *name;
    an_value **inputs, **outputs;
    size_t input_count, output_count;
    an_op *ops;
    size_t value_count;
    struct an_program *program;
    struct an_func *next;
} an_func;

typedef struct an_program {
    an_func *funcs;
    an_arena arena;
} an_program;

/* NULL if memory ran out. */
an_program *an_program_new(void);
void an_program_free(an_program *program);

/* These give NULL when there is no such thing. */
an_value *an_op_arg(const an_op *op, const char *name);
an_value *an_func_input(const an_func *func, const char *name);
const an_data *an_value_data(const an_value *value);
/* The elements of a constant of this type that is held in memory. */
const void *an_value_literal(const an_value *value, an_dtype dtype);
/* The operation that defines the value, if it is of this kind. */
const an_op *an_value_from(const an_value *value, an_op_kind kind);

/* How often each value is an argument or an output, by id. To be freed; NULL if memory ran out. */
size_t *an_count_uses(const an_func *func);

/* Checks definitions before uses, arguments against the table, and every declared type against the inferred one. */
an_code an_verify(const an_func *func, an_error *error);
/* Writes the function in MIL's style, for people and tests. */
void an_print(const an_func *func, an_buffer *out);
