/* expect.h: checks on an operation's arguments, with their messages. */
#pragma once

#include "ir/ir.h"

/* The type of an argument that is present. */
static inline const an_type *an_type_of(const an_op *op, const char *name) { return &an_op_arg(op, name)->type; }

/* Fails unless `holds`, with "NAME is TYPE, expected WANTED". */
static inline an_code an_expect(bool holds, const an_op *op, const char *name, const char *wanted, an_error *error) {
    if (holds) return ANNEAL_OK;
    return an_fail(error, ANNEAL_INVALID, "%s is %s, expected %s", name, an_type_format(an_type_of(op, name)).text,
                   wanted);
}

/* That the argument, if it is present, has the sizes of `wanted`. */
an_code an_expect_sizes(const an_op *op, const char *name, an_type wanted, an_error *error);
