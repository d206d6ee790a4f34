/* ir.h: programs in typed single-assignment form, as MIL has them.
 *
 * A program holds functions; a function is a list of operations; an operation takes values by name and defines new
 * ones. Everything lives in the program's arena and goes with it. docs/architecture.md describes the operations. */
#pragma once

#include "base/file.h"
#include "ir/element.h"
#include "ir/ops.h"

/* What the work on a program may take: reading, checking, rewriting and printing it. Zeros are no bounds. */
typedef struct {
    struct an_watch *watch;
    uint64_t memory; /* for each of: its arena, the operands of a compressed constant, and its printed text */
} an_bounds;

/* What one operation counts for, on a watch, in a pass over a function. */
enum { AN_OP_WORK = 1024 };

/* Counts some work, and fails if it should stop or if it would then hold too many `bytes`. */
an_code an_bounds_check(an_bounds bounds, size_t work, uint64_t bytes, an_error *error);

/* Where something stands in the program's text, counted from 1; zeros if it came from no text. */
typedef struct {
    uint32_t line, column;
} an_place;

/* MIL's BLOBFILE: a record in a weight file. */
typedef struct {
    const char *path; /* as written, such as "@model_path/weights/weight.bin"; NULL if the constant is no blob */
    uint64_t record;  /* the offset of its header */
} an_blob;

/* A constant's bytes: in memory, at any alignment, or a range of a file that must stay open until the program has been
 * compiled. A blob has neither until its weight file is bound. A string is its text, ended by a zero. */
typedef struct {
    const void *bytes;
    const an_file *file;
    uint64_t offset;
    an_blob blob;
} an_data;

an_code an_data_read(const an_data *data, uint64_t offset, void *to, size_t size, an_error *error);
/* Its two halves, as for a file. */
an_code an_data_read_unchecked(const an_data *data, uint64_t offset, void *to, size_t size, an_error *error);
an_code an_data_check_unchanged(const an_data *data, an_error *error);

typedef struct {
    const char *name;
    an_type type;
    an_op *op; /* the operation that defines it; NULL for an input */
    size_t id; /* below the function's value_count, for side tables */
    /* Set only while a backend evaluates the function: the elements in row-major order, as float if the type is a
     * float and otherwise as int32_t. Type rules then give the sizes that depend on them. */
    const void *live;
} an_value;

/* A variadic argument is one an_arg for each of its values, in order, all with the same name. */
typedef struct {
    const char *name;
    an_value *value;
} an_arg;

/* A body of cond or while_loop. It sees the outer values, and its own have ids in the same range. */
typedef struct an_block {
    an_value **inputs, **outputs;
    size_t input_count, output_count;
    an_op *ops;
    struct an_block *next;
} an_block;

/* How deep blocks may lie within blocks. */
enum { AN_MAX_BLOCK_DEPTH = 64 };

struct an_op {
    an_op_kind kind;
    const char *other; /* the name of an AN_OP_OTHER */
    an_arg *args;
    size_t arg_count;
    an_value *results;
    size_t result_count;
    an_data data;     /* of a const */
    bool is_inline;   /* a const that the text spells inside an argument or attribute, with a made-up name */
    an_block *blocks; /* only an AN_OP_OTHER has any */
    an_place place;
    an_op *next;
};

/* The sizes that an input with AN_UNKNOWN dimensions may take. */
typedef struct {
    int64_t usual[AN_MAX_RANK];
    int64_t low[AN_MAX_RANK], high[AN_MAX_RANK]; /* inclusive; a high of -1 is no bound. They also span the choices. */
    /* Enumerated shapes, or none. Inputs vary together: all that have choices have as many, and take the same one. */
    int64_t (*choices)[AN_MAX_RANK];
    size_t choice_count;
} an_flexible;

/* The opset of a function that anneal builds, unless it says otherwise. */
enum { AN_NEWEST_OPSET = 18 };

typedef struct an_func {
    const char *name;
    an_value **inputs, **outputs;
    size_t input_count, output_count;
    an_op *ops;
    int opset;              /* 15 to 18, or 26, as in "ios18" */
    an_flexible **flexible; /* NULL, or for each input NULL or its sizes */
    an_place place;
    size_t value_count;
    struct an_program *program;
    struct an_func *next;
} an_func;

typedef struct {
    const char *key, *value;
} an_build_entry;

typedef struct an_program {
    an_func *funcs;
    const char *default_func; /* the one that the container names, or NULL */
    /* What it was read from. All of it may be absent. */
    const char *path; /* of the file that places refer to */
    const char *text;
    size_t text_length;
    int minor_version; /* 0 or 3, as in "program(1.3)" */
    an_build_entry *build_info;
    size_t build_info_count;
    an_file **files; /* weight files, closed with the program; the array is malloc's */
    size_t file_count, file_capacity;
    an_arena arena;
    an_bounds bounds;
} an_program;

/* NULL if memory ran out. */
an_program *an_program_new(void);
void an_program_free(an_program *program);

/* For a pass that returns no code: counts one operation, and says whether to stop. The pass's caller must then end with
 * an_watch_result. */
bool an_pass_stops(const an_func *func);

/* These give NULL when there is no such thing. */
an_value *an_op_arg(const an_op *op, const char *name);
an_value *an_func_input(const an_func *func, const char *name);
an_func *an_program_func(const an_program *program, const char *name);
const an_data *an_value_data(const an_value *value);
/* The elements of a constant of this type that is held in memory. */
const void *an_value_literal(const an_value *value, an_dtype dtype);
/* The operation that defines the value, if it is of this kind. */
const an_op *an_value_from(const an_value *value, an_op_kind kind);

/* The function of that name; or with NULL the container's default, the only one, or "main". */
an_code an_choose_func(const an_program *program, const char *name, an_func **out, an_error *error);

/* The operation's name in MIL text. */
const char *an_op_name(const an_op *op);

/* Whether the elements are at hand: it is a number constant held in memory, or is live. False for NULL. */
bool an_value_known(const an_value *value);
/* Element i of a known value. */
double an_value_number(const an_value *value, size_t i);
/* An argument that is a known scalar or a string constant; `otherwise` if it is absent or is not one. */
double an_arg_number(const an_op *op, const char *name, double otherwise);
const char *an_arg_string(const an_op *op, const char *name, const char *otherwise);

/* A constant of up to this size is held in memory, compared and copied. A longer one is a weight. */
enum { AN_LITERAL_BYTES = 4096 };

/* Calls `visit` on each operation in order, and on those in its blocks before it. */
void an_each_op(an_op *ops, void (*visit)(an_op *op, void *user), void *user);

/* How often each value is an argument or an output, by id. To be freed; NULL if memory ran out. */
size_t *an_count_uses(const an_func *func);
