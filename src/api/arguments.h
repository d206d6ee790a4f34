/* arguments.h: checks that every entry point shares. */
#pragma once

#include "base/error.h"

/* Returns from the calling function if a pointer is NULL, naming it. */
#define AN_REQUIRE(pointer, error)                                                                                     \
    do {                                                                                                               \
        if (!(pointer)) return an_fail(error, ANNEAL_INVALID, "%s is NULL", #pointer);                                 \
    } while (0)

/* Copies a caller's struct into one of this version's size, and checks its values. `from` may be NULL for options. */
an_code an_arguments_read_load_options(const anneal_load_options *from, anneal_load_options *out, an_error *error);
an_code an_arguments_read_request(const anneal_request *from, anneal_request *out, an_error *error);
an_code an_arguments_read_program_options(const anneal_program_options *from, anneal_program_options *out,
                                          an_error *error);
