/* job.h: a compiled program and its inputs, as anneal mil run and anneal mil bench set them up. */
#pragma once

#include "cli/mil/mil.h"
#include "cli/mil/npy.h"

typedef struct {
    const char **items; /* each NAME=FILE */
    size_t count, capacity;
} an_input_list;

/* Start from an_job_new. */
typedef struct {
    anneal_program_options options;
    an_input_list files;
    bool json;
    anneal_program *program;
    const anneal_program_info *info;
    double compile_s;
    an_array *arrays;       /* one for each input */
    anneal_tensor *tensors; /* the same */
} an_job;

/* Their fields are an an_job. */
extern const an_option an_job_options[];

static inline an_job an_job_new(void) { return (an_job){.options = anneal_program_defaults()}; }
/* Compiles, reports warnings and fallbacks, and reads the inputs. With `invent`, those not given are made up. */
an_code an_job_start(an_job *job, const char *path, bool invent, an_error *error);
an_code an_job_evaluate(const an_job *job, anneal_outputs **out, an_error *error);
/* Adds to `more`, which may be NULL, what ran where and any warnings; prints it and releases it. */
an_code an_job_print_json(const an_job *job, json_t *more, an_error *error);
void an_job_free(an_job *job);
