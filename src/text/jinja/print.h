/* print.h: values as text, spelled as Python spells them. */
#pragma once

#include "text/jinja/value.h"

/* The arguments of json.dumps. */
typedef struct {
    jinja_value indent; /* a string, or none for one line */
    jinja_value item_separator, key_separator;
    bool ascii, sorted;
} jinja_json_style;

/* str(value). Both give a string even on failure. */
jinja_value an_jinja_str(jinja_run *run, jinja_value value);
jinja_value an_jinja_json(jinja_run *run, jinja_value value, const jinja_json_style *style);
/* Replaces the characters that mean something in HTML. */
jinja_value an_jinja_escape(jinja_run *run, jinja_value string);
