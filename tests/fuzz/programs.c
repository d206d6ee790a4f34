/* programs.c: MIL in each of its forms, taken through lint, port, compile and evaluate; and arrays. */
#include <stdlib.h>

#include "backend/cpu/cpu.h"
#include "backend/gate.h"
#include "cli/mil/npy.h"
#include "fuzz/targets.h"
#include "mil/lint.h"
#include "mil/mil.h"
#include "mil/port/port.h"

enum { LARGEST_INPUT = 1 << 16 };

static void evaluate(const an_func *func, an_runnable *runnable) {
    static const char zeros[LARGEST_INPUT];
    an_tensor *tensors = calloc(func->input_count + func->output_count + 1, sizeof *tensors);
    bool fits = tensors != NULL;
    for (size_t i = 0; fits && i < func->input_count; i++) {
        tensors[i] = (an_tensor){func->inputs[i]->type, zeros};
        for (int axis = 0; axis < tensors[i].type.rank; axis++)
            if (tensors[i].type.dims[axis] < 0) tensors[i].type.dims[axis] = (int64_t)pick(4);
        fits = an_type_fits(&tensors[i].type) && an_type_bytes(&tensors[i].type) <= sizeof zeros;
    }
    if (fits)
        (void)an_cpu_backend.evaluate(
            runnable, &(an_evaluation){.inputs = tensors, .outputs = tensors + func->input_count}, NULL);
    free(tensors);
}

/* Frees the program, which may be NULL. Says whether it compiled. */
static bool exercise(an_program *program) {
    if (!program) return false;
    an_diagnostics list = {0};
    an_buffer text = {0};
    if (an_lint_general(program->funcs, &list)) an_lint_ane(program->funcs, (an_lint_target){0}, &list);
    an_diagnostics_free(&list);
    (void)an_mil_print(program, &text, NULL);
    an_port_options port = {.opset = pick(2) ? 16 : 18, .fp16_io = pick(2)};
    an_runnable_options options = {.name = "cpu", .threads = 1, .memory_limit = 4 << 20, .verbatim = pick(2)};
    an_runnable *runnable = NULL;
    bool runs = (pick(3) || an_mil_port(program, &port, &text, NULL) == ANNEAL_OK) &&
                an_gate_program(program->funcs, &an_cpu_backend, &options, &list, &runnable, NULL) == ANNEAL_OK;
    if (runs) evaluate(program->funcs, runnable);
    an_cpu_backend.destroy_program(runnable);
    an_diagnostics_free(&list);
    an_buffer_free(&text);
    an_program_free(program);
    return runs;
}

bool fuzz_mil(const char *bytes, size_t size) {
    an_program *program;
    (void)an_mil_parse(bytes, size, NULL, &program, NULL, NULL);
    return exercise(program);
}

bool fuzz_weights(const char *bytes, size_t size) {
    static an_buffer text;
    if (!text.data) must(an_read_text(fixture("weighted.mil").text, 1 << 20, &text, NULL) == ANNEAL_OK);
    an_program *program;
    an_diagnostics list = {0};
    must(an_mil_parse(text.data, text.length, NULL, &program, NULL, NULL) == ANNEAL_OK);
    an_mil_bind_memory(program, &(anneal_weight_file){"weights/weight.bin", bytes, size}, 1, &list);
    an_diagnostics_free(&list);
    return exercise(program);
}

/* JSON is the manifest, and anything else the model. */
bool fuzz_package(const char *bytes, size_t size) {
    an_program *program;
    if (size && bytes[0] == '{') {
        scratch_file("Manifest.json", bytes, size);
        (void)an_mil_read(scratch("").text, &program, NULL, NULL);
    } else {
        (void)an_mil_decode(bytes, size, NULL, &program, NULL);
    }
    bool read = program != NULL;
    return exercise(program) || read;
}

bool fuzz_npy(const char *bytes, size_t size) {
    static const an_dtype dtypes[] = {AN_FP32, AN_FP16, AN_INT32, AN_UINT8, AN_BOOL};
    path file = scratch_file("x.npy", bytes, size);
    bool read = false;
    for (size_t i = 0; i < AN_COUNT(dtypes); i++) {
        an_npy_array array = {0};
        read |= an_npy_read(file.text, dtypes[i], &array, NULL) == ANNEAL_OK;
        free(array.data);
    }
    return read;
}
