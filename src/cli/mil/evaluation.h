/* evaluation.h: a compiled program and its inputs, as anneal mil run and anneal mil bench set them up. */
#pragma once

#include "base/json.h"
#include "cli/core/option.h"
#include "cli/mil/npy.h"

typedef struct {
    const char **items; /* each NAME=FILE */
    size_t count, capacity;
} an_cli_input_files;

/* Start from an_cli_evaluation_defaults. */
typedef struct {
    anneal_program_options options;
    an_cli_input_files files;
    bool json;
    anneal_program *program;
    const anneal_program_info *info;
    double compile_s;
    an_npy_array *arrays;   /* one for each input */
    anneal_tensor *tensors; /* the same */
} an_cli_evaluation;

/* The table is for an an_cli_evaluation. */
extern const an_option an_cli_evaluation_options[];

static inline an_cli_evaluation an_cli_evaluation_defaults(void) {
    return (an_cli_evaluation){.options = anneal_program_defaults()};
}
/* Compiles, reports warnings and fallbacks, and reads the inputs. With `invent`, those not given are made up. */
an_code an_cli_evaluation_prepare(an_cli_evaluation *evaluation, const char *path, bool invent, an_error *error);
an_code an_cli_evaluation_run(const an_cli_evaluation *evaluation, anneal_outputs **out, an_error *error);
/* Adds to `more`, which may be NULL, what ran where and any warnings; prints it and releases it. */
an_code an_cli_evaluation_print_json(const an_cli_evaluation *evaluation, json_t *more, an_error *error);
void an_cli_evaluation_free(an_cli_evaluation *evaluation);
