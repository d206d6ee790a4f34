/* generation_internal.h: what the local and the fleet's generations share. Each has this as its first field. */
#pragma once

#include "service/models/model_types.h"

enum { AN_MOST_LOGPROBS = 21 }; /* of one piece: the token's own, and its alternatives */

struct an_generation {
    an_call *call;
    an_generation_view view;
};
