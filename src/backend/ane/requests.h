/* requests.h: what routes A and B share: errors, compiling with the system's cache, strides, surfaces and requests. */
#pragma once

#include "backend/ane/program.h"

#define AN_QOS AN_WORD(21) /* QOS_CLASS_DEFAULT */

/* Fails the program with Apple's own words, from an NSError that may be nil. */
an_code an_ane_fail_with(an_ane_program *program, an_code code, const char *doing, an_objc_id failure);

/* `compile` and `load` say whether they worked, and may leave an NSError. */
typedef struct {
    bool (*is_compiled)(const an_ane_program *program);
    void (*purge)(const an_ane_program *program);
    bool (*compile)(const an_ane_program *program, an_objc_id *failure);
    bool (*load)(const an_ane_program *program, an_objc_id *failure);
} an_ane_compiler;

/* Loads the program from the system's cache, or else compiles it first. It must have its model and its folder. */
an_code an_ane_compile_and_load(an_ane_program *program, const an_ane_compiler *compiler);
/* `symbols` is the _ANEModel, which is needed if there are several functions. */
an_code an_ane_make_requests(an_ane_program *program, an_objc_id attributes, an_objc_id symbols);
void an_ane_release_requests(an_ane_program *program);
void *an_ane_map_surface(const an_ane_program *program, int side, size_t slot);
void an_ane_unmap_surface(const an_ane_program *program, int side, size_t slot);
/* An empty dictionary, and not nil, since the framework adds options of its own to it. */
static inline an_objc_id an_ane_no_options(void) { return an_objc_dictionary(&an_apple, NULL, NULL, 0); }
