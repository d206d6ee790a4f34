/* body.h: a function's inputs, operations and nested blocks. */
#pragma once

#include "mil/decode/decoder.h"

/* A Function's inputs and the Block that is its body, into `decoder->func`. The scope then holds its names. */
an_code an_decode_body(an_mil_decoder *decoder, an_proto function, an_proto block);
