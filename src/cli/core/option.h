/* option.h: one row of a command's options, and the readers of the usual kinds of value. */
#pragma once

#include "base/memory.h"

typedef struct an_option an_option;
struct an_option {
    const char *name;  /* without the dashes; NULL ends a table */
    const char *value; /* what --help calls the value; NULL for a switch */
    const char *help;
    /* Stores `text` in `field`, or fails with a message of the form "expected ...". */
    an_code (*read)(const an_option *option, const char *text, void *field, an_error *error);
    size_t offset;    /* of the field, in the struct that the table is for */
    double low, high; /* a number's range */
    bool repeats;     /* `read` keeps every value. Any other option is refused if it is given two that differ. */
};

an_code an_option_switch(const an_option *option, const char *text, void *field, an_error *error); /* bool */
an_code an_option_string(const an_option *option, const char *text, void *field, an_error *error); /* const char * */
an_code an_option_int32(const an_option *option, const char *text, void *field, an_error *error);
an_code an_option_int64(const an_option *option, const char *text, void *field, an_error *error);
an_code an_option_float(const an_option *option, const char *text, void *field, an_error *error);
/* A uint64_t, written as a number of bytes with an optional unit: 800M, 1.5GiB. */
an_code an_option_bytes(const an_option *option, const char *text, void *field, an_error *error);
