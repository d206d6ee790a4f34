/* values.h: types and constants. */
#pragma once

#include "mil/decode/decoder.h"

/* Reads a ValueType message. */
an_code an_decode_type(an_mil_decoder *decoder, an_proto message, an_type *out);
/* Reads a Value message. */
an_code an_decode_constant(an_mil_decoder *decoder, an_proto message, an_type *type, an_data *data);
