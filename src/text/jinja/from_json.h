/* from_json.h: a caller's JSON as a template's values. */
#pragma once

#include <jansson.h>

#include "text/jinja/value.h"

/* All of the result has this origin. */
jinja_value an_jinja_from_json(jinja_run *run, const json_t *json, uint32_t origin);
