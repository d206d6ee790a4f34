/* number.h: numbers to and from text, whatever the locale's decimal point is. */
#pragma once

#include "text/jinja/value.h"

enum { JINJA_NUMBER_SIZE = 48 };

/* Python's repr: the fewest digits that read back as the same number. */
void an_jinja_format_float(double number, char out[JINJA_NUMBER_SIZE]);
/* Reads an unsigned decimal integer or float, and gives how many bytes it took: 0 if none is there. */
size_t an_jinja_scan_number(jinja_run *run, jinja_value string, bool integer_only, jinja_value *out);
