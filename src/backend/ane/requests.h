/* requests.h: what routes A and B share: errors, compiling with the system's cache, strides, surfaces and requests. */
#pragma once

#include "backend/ane/device.h"

#define AN_QOS AN_WORD(21) /* QOS_CLASS_DEFAULT */

/* Fails the program with Apple's own words, from an NSError that may be nil. */
an_code an_apple_failure(an_ane_program *program, an_code code, const char *doing, an_id failure);

/* `compile` and `load` say whether they worked, and may leave an NSError. */
typedef struct {
    bool (*is_compiled)(const an_ane_program *program);
    void (*purge)(const an_ane_program *program);
    bool (*compile)(const an_ane_program *program, an_id *failure);
    bool (*load)(const an_ane_program *program, an_id *failure);
} an_compiler;

/* The program has its model and its folder. */
an_code an_compile_and_load(an_ane_program *program, const an_compiler *compiler);
/* `symbols` is the _ANEModel, which is needed if there are several functions. */
an_code an_make_requests(an_ane_program *program, an_id attributes, an_id symbols);
void an_release_requests(an_ane_program *program);
void *an_map_surface(const an_ane_program *program, int side, size_t slot, bool done);
/* Never nil, to which the framework could not add its own. */
static inline an_id an_no_options(void) { return an_dictionary(&an_apple, NULL, NULL, 0); }
