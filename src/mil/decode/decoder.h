/* decoder.h: what the parts of an_mil_decode share. Field numbers are those of Core ML's Model.proto and MIL.proto. */
#pragma once

#include "ir/ir.h"
#include "mil/protobuf.h"
#include "mil/scope.h"

/* A map is a repeated message with these fields. */
enum { AN_MAP_KEY = 1, AN_MAP_VALUE = 2 };

typedef struct {
    an_program *program;
    an_func *func; /* the one being read, or NULL */
    an_scope scope;
    /* Where the decoder stands, for messages: an operation, and an input, a result or an argument. Each may be NULL. */
    const char *operation, *subject;
    an_error *error;
} an_decoder;

typedef struct {
    const char *name;
    an_proto value;
} an_named_entry;

/* `count` zeroed items in the program's arena. `out` is the address of their pointer. */
an_code an_decode_alloc(an_decoder *decoder, size_t count, size_t size, void *out);
/* A copy of text that is UTF-8 with no zero in it. */
an_code an_decode_text(an_decoder *decoder, an_proto text, const char **out);
/* The same for a name, which must be one that MIL text can spell. */
an_code an_decode_name(an_decoder *decoder, an_proto text, const char **out);
/* A map whose keys are names, sorted as Apple's compiler sorts them: the order on the wire is arbitrary. */
an_code an_decode_map(an_decoder *decoder, an_proto message, uint32_t number, an_named_entry **out, size_t *count);
/* The value under a key of a map; absent if there is none. */
an_proto an_decode_lookup(an_proto message, uint32_t number, const char *key);

/* A ValueType. */
an_code an_decode_type(an_decoder *decoder, an_proto message, an_type *out);
/* A Value. */
an_code an_decode_constant(an_decoder *decoder, an_proto message, an_type *type, an_data *data);

/* A Function's inputs and the Block that is its body, into `decoder->func`. The scope then holds its names. */
an_code an_decode_body(an_decoder *decoder, an_proto function, an_proto block);
/* The flexible shapes among the FeatureDescriptions in field `number` of `description`, into `decoder->func`. */
an_code an_decode_shapes(an_decoder *decoder, an_proto description, uint32_t number);
