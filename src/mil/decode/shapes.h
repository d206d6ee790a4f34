/* shapes.h: flexible shapes, which a package keeps in the model's description and not in its program. */
#pragma once

#include "mil/decode/decoder.h"

/* The flexible shapes among the FeatureDescriptions in field `number` of `description`, into `decoder->func`. */
an_code an_decode_shapes(an_mil_decoder *decoder, an_proto description, uint32_t number);
