/* values.h: types and constants. */
#pragma once

#include "mil/parse/tokens.h"

/* The type that begins with `first`, which was just taken. */
an_type an_parse_type(an_mil_parser *p, an_mil_word first);
/* The brackets that follow a type, with a literal or a blob in them. */
an_data an_parse_constant(an_mil_parser *p, const an_type *type, an_place place);
