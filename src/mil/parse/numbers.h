/* numbers.h: numbers, read alike in every locale. */
#pragma once

#include "mil/parse/parser.h"

double an_parse_real(an_mil_parser *p);
/* An integer of a type, as its bits. */
uint64_t an_parse_integer(an_mil_parser *p, an_dtype dtype);
