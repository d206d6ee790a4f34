#include "api/inspect.h"

#include <ctype.h>
#include <stdio.h>

#include "backend/cpu/cpu.h"
#include "backend/cpu/step/model.h"
#include "backend/gate.h"
#include "mil/blobs.h"
#include "mil/mil.h"

enum { MOST_INLINE_ELEMENTS = 8 };

/* A checkpoint's names have dots, which MIL's cannot. */
static bool make_identifier(an_program *program, an_value *value) {
    char *name = an_arena_copy(&program->arena, value->name, strlen(value->name));
    if (!name) return false;
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at)) *at = '_';
    value->name = name;
    return true;
}

static bool point_at_file(an_program *program, an_data *data) {
    const char *slash = strrchr(data->file->path, '/');
    const char *name = slash ? slash + 1 : data->file->path;
    size_t size = sizeof AN_MODEL_PATH + strlen(name);
    char *path = an_arena_alloc(&program->arena, size);
    if (!path) return false;
    (void)snprintf(path, size, AN_MODEL_PATH "%s", name);
    data->blob = (an_blob){.path = path, .record = data->offset};
    return true;
}

static an_code make_readable(an_program *program, an_error *error) {
    program->minor_version = 3;
    for (an_op *op = program->funcs->ops; op; op = op->next) {
        for (size_t i = 0; i < op->result_count; i++)
            if (!make_identifier(program, &op->results[i])) return an_no_memory(error);
        if (op->kind != AN_OP_CONST) continue;
        if (op->data.file && !point_at_file(program, &op->data)) return an_no_memory(error);
        op->is_inline = !op->data.file && an_type_elements(&op->results->type, 0) <= MOST_INLINE_ELEMENTS;
    }
    return ANNEAL_OK;
}

an_code an_inspect_ir(const an_folder *folder, an_buffer *out, an_error *error) {
    an_program *program = NULL;
    AN_TRY(an_folder_build(folder, &program, error));
    an_code code = make_readable(program, error);
    if (code == ANNEAL_OK) code = an_mil_print(program, out, error);
    an_program_free(program);
    return code;
}

an_code an_inspect_plan(const an_folder *folder, anneal_weights weights, an_buffer *out, an_error *error) {
    an_program *program = NULL;
    AN_TRY(an_folder_build(folder, &program, error));
    /* The instructions do not depend on the limits. */
    an_compile_options options = {.weights = weights, .threads = 1, .max_tokens = 1, .max_rows = 1, .max_context = 1};
    an_code code = an_gate_model(program->funcs, &an_cpu_backend, error);
    if (code == ANNEAL_OK) code = an_cpu_print_plan(program->funcs, &options, out, error);
    an_program_free(program);
    return code;
}
