/* decoder.h: the state that the parts of an_mil_decode share. Field numbers are those of Core ML's Model.proto and
 * MIL.proto. */
#pragma once

#include "ir/ir.h"
#include "mil/protobuf.h"
#include "mil/scope.h"

typedef struct {
    an_program *program;
    an_func *func; /* the one being read, or NULL */
    an_scope scope;
    /* Where the decoder stands, for messages: an operation, and an input, a result or an argument. Each may be NULL. */
    const char *operation, *subject;
    an_error *error;
} an_mil_decoder;
