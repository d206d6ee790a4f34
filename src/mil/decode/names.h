/* names.h: text, names and maps, checked and copied out of the message. */
#pragma once

#include "mil/decode/decoder.h"

/* A map is a repeated message with these fields. */
enum { AN_MAP_KEY = 1, AN_MAP_VALUE = 2 };

typedef struct {
    const char *name;
    an_proto value;
} an_decode_entry;

/* `count` zeroed items in the program's arena. `out` is the address of their pointer. */
an_code an_decode_alloc(an_mil_decoder *decoder, size_t count, size_t size, void *out);
/* A copy of text that is UTF-8 with no zero in it. */
an_code an_decode_text(an_mil_decoder *decoder, an_proto text, const char **out);
/* The same for a name, which must be one that MIL text can spell. */
an_code an_decode_name(an_mil_decoder *decoder, an_proto text, const char **out);
/* A map whose keys are names, sorted as Apple's compiler sorts them: the order on the wire is arbitrary. */
an_code an_decode_map(an_mil_decoder *decoder, an_proto message, uint32_t number, an_decode_entry **out, size_t *count);
/* The value under a key of a map; absent if there is none. */
an_proto an_decode_lookup(an_proto message, uint32_t number, const char *key);
