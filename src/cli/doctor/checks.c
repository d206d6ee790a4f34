#include "cli/doctor/checks.h"

#include "backend/ane/ane.h"
#include "backend/ane/device.h"
#include "backend/registry.h"
#include "cli/doctor/lifecycle.h"

enum { WIDTH = 32 };

static const char SQUARES[] = "program(1.3) { func main<ios18>(tensor<fp16, [1, 1, 1, 32]> x) {\n"
                              "tensor<fp16, [1, 1, 1, 32]> y = mul(x = x, y = x); } -> (y); }";

static an_code check_squares(const void *squares, an_error *error) {
    for (size_t i = 0; i < WIDTH; i++)
        if (an_element_get(AN_FP16, squares, i) != (double)(i * i))
            return an_fail(error, ANNEAL_BACKEND, "it squares %zu wrongly", i);
    return ANNEAL_OK;
}

static an_code run_small_program(const char *backend, json_t *notes, an_error *error) {
    anneal_program_options options = anneal_program_defaults();
    options.backend = backend;
    anneal_program *program;
    AN_TRY(anneal_program_compile_text(SQUARES, strlen(SQUARES), NULL, 0, &options, &program, error));
    uint16_t x[WIDTH];
    for (size_t i = 0; i < WIDTH; i++) an_element_set(AN_FP16, x, i, (double)i);
    anneal_outputs *outputs;
    an_code code = anneal_program_evaluate(
        program, &(anneal_tensor){"x", ANNEAL_FP16, 4, (int64_t[]){1, 1, 1, WIDTH}, x, sizeof x}, 1, &outputs, error);
    if (code == ANNEAL_OK) code = check_squares(outputs->tensors->data, error);
    if (code == ANNEAL_OK)
        json_array_append_new(notes,
                              json_sprintf("a small MIL program runs (%s)", anneal_program_describe(program)->kernels));
    anneal_outputs_free(outputs);
    anneal_program_free(program);
    return code;
}

static an_code examine(const char *backend, json_t *notes, an_error *error) {
    an_buffer lines = {0};
    an_code code = ANNEAL_OK;
#ifndef ANNEAL_NO_ANE
    if (strcmp(backend, "ane") == 0) code = an_ane_examine(&lines, error);
#endif
    for (size_t at = 0; at < lines.length;) {
        size_t length = strcspn(lines.data + at, "\n");
        json_array_append_new(notes, json_stringn(lines.data + at, length));
        at += length + 1;
    }
    an_buffer_free(&lines);
    return code == ANNEAL_OK ? run_small_program(backend, notes, error) : code;
}

json_t *an_doctor_check_backend(const char *backend, const char *folder, const anneal_load_options *options,
                                int32_t requests) {
    json_t *notes = json_array(), *misses = json_array(), *lifecycle = NULL;
    const an_backend *found;
    an_error error;
    an_code code = an_backend_find(backend, &found, &error);
    bool available = code == ANNEAL_OK;
    if (available) code = examine(backend, notes, &error);
    anneal_load_options on_it = *options;
    on_it.backend = backend;
    if (code == ANNEAL_OK && folder)
        code = an_doctor_check_lifecycle(folder, &on_it, requests, misses, &lifecycle, &error);
    if (code == ANNEAL_UNSUPPORTED) available = false; /* it does not take this model */
    if (code != ANNEAL_OK) json_array_append_new(available ? misses : notes, json_string(error.message));
    return json_pack("{s:s, s:b, s:o, s:o, s:o*}", "backend", backend, "available", available, "notes", notes, "misses",
                     misses, "lifecycle", lifecycle);
}
