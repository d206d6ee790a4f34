/* formats.h: the values of "format". */
#pragma once

#include "base/memory.h"

typedef struct {
    const char *name;
    const char *regex; /* NULL if it says nothing about the text */
    bool then_time;    /* the regex is for what comes before a time of day */
    uint32_t longest;  /* characters; 0 for no bound */
} an_schema_format;

/* NULL if it is unknown. */
const an_schema_format *an_schema_format_named(const char *name);
