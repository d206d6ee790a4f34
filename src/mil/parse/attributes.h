/* attributes.h: buildInfo and flexible shapes. The other attributes of programs and functions do not change results. */
#pragma once

#include "mil/parse/parser.h"

void an_parse_program_attributes(an_mil_parser *p);
/* Those of `p->func`, whose inputs are in scope. */
void an_parse_function_attributes(an_mil_parser *p);
