#include "cli/mil/run.h"

#include "api/program.h"
#include "base/clock.h"
#include "cli/core/command.h"
#include "cli/core/option.h"
#include "cli/mil/evaluation.h"
#include "cli/mil/npy.h"
#include "cli/mil/program.h"
#include "service/core/reports.h"

enum { MOST_SHOWN = 8 };

typedef struct {
    const char *output;
    int32_t repeat;
    an_cli_evaluation evaluation;
} settings;

static const an_option options[] = {
    {"output", "DIR", "write each output as DIR/NAME.npy", an_option_string, .offset = offsetof(settings, output)},
    {"repeat", "N", "evaluate N times, keeping the state, and give the last outputs", an_option_int32,
     .offset = offsetof(settings, repeat), 1, INT32_MAX},
    {0},
};

static an_type type_of(const anneal_tensor *tensor) {
    an_type type = {.dtype = an_dtype_from_public(tensor->dtype), .rank = tensor->rank};
    memcpy(type.dims, tensor->shape, (size_t)tensor->rank * sizeof *type.dims);
    return type;
}

static an_code save(const anneal_tensor *tensor, const char *folder, an_error *error) {
    an_buffer path = {0};
    an_buffer_printf(&path, "%s/%s.npy", folder, tensor->name);
    an_type type = type_of(tensor);
    an_code code = path.failed ? an_no_memory(error) : an_npy_write(path.data, &type, tensor->data, error);
    an_buffer_free(&path);
    return code;
}

/* JSON has no number for what is not finite, so those are the strings "nan", "inf" and "-inf". */
static json_t *element_json(an_dtype dtype, double number) {
    if (!an_dtype_is_float(dtype))
        return dtype == AN_BOOL ? json_boolean(number != 0) : json_integer((json_int_t)number);
    if (isnan(number)) return json_string("nan");
    if (isinf(number)) return json_string(number > 0 ? "inf" : "-inf");
    return json_real(number);
}

static json_t *output_json(const anneal_tensor *tensor, bool with_values) {
    an_type type = type_of(tensor);
    json_t *item = an_report_tensor(tensor->name, &type);
    if (!with_values) return item;
    json_t *values = json_array();
    size_t count = (size_t)an_type_elements(&type, 0);
    for (size_t i = 0; i < count; i++)
        values = an_json_push(values, element_json(type.dtype, an_element_get(type.dtype, tensor->data, i)));
    return an_json_put(item, "values", values);
}

static void print_output(const anneal_tensor *tensor) {
    an_type type = type_of(tensor);
    size_t count = (size_t)an_type_elements(&type, 0);
    printf("%s: %s =", tensor->name, an_type_format(&type).text);
    for (size_t i = 0; i < an_min(count, MOST_SHOWN); i++)
        printf(an_dtype_is_float(type.dtype) ? " %.6g" : " %.0f", an_element_get(type.dtype, tensor->data, i));
    printf(count > MOST_SHOWN ? " ... (%zu in all)\n" : "\n", count);
}

static an_code deliver(const an_cli_evaluation *evaluation, const settings *s, const anneal_outputs *outputs,
                       double seconds, an_error *error) {
    if (s->output)
        for (size_t i = 0; i < outputs->count; i++) AN_TRY(save(&outputs->tensors[i], s->output, error));
    if (!evaluation->json) {
        for (size_t i = 0; i < outputs->count; i++) print_output(&outputs->tensors[i]);
        return ANNEAL_OK;
    }
    json_t *list = json_array();
    for (size_t i = 0; i < outputs->count; i++)
        list = an_json_push(list, output_json(&outputs->tensors[i], !s->output));
    return an_cli_evaluation_print_json(evaluation, json_pack("{s:f, s:o}", "evaluate_s", seconds, "outputs", list),
                                        error);
}

static void set_defaults(void *own) {
    *(settings *)own = (settings){.repeat = 1, .evaluation = an_cli_evaluation_defaults()};
}

static void free_settings(void *own) { an_cli_evaluation_free(&((settings *)own)->evaluation); }

static an_code run(an_invocation *call, an_error *error) {
    settings *s = call->settings;
    if (s->output && !*s->output) return an_command_misuse(call, "--output needs a folder", error);
    AN_TRY(an_cli_evaluation_prepare(&s->evaluation, call->operands[0], false, error));
    anneal_outputs *outputs;
    double began = an_now();
    AN_TRY(an_cli_evaluation_run(&s->evaluation, &outputs, error));
    for (int32_t i = 1; i < s->repeat; i++) {
        anneal_outputs_free(outputs);
        AN_TRY(an_cli_evaluation_run(&s->evaluation, &outputs, error));
    }
    an_code code = deliver(&s->evaluation, s, outputs, an_now() - began, error);
    anneal_outputs_free(outputs);
    return code;
}

const an_command an_command_mil_run = {
    .name = "run",
    .summary = "evaluate a program on .npy files",
    .about = "Evaluates a program on .npy files, and shows the first elements of each output.\n" AN_ABOUT_PROGRAM,
    .syntax = {.operands = {"PROGRAM"},
               .required = 1,
               .groups = {{"Options", options, 0},
                          {"Program", an_cli_evaluation_options, offsetof(settings, evaluation)}}},
    .settings_size = sizeof(settings),
    .set_defaults = set_defaults,
    .free_settings = free_settings,
    .run = run,
};
