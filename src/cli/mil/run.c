/* run.c: anneal mil run. */
#include "api/program.h"
#include "base/clock.h"
#include "cli/mil/job.h"

enum { MOST_SHOWN = 8 };

typedef struct {
    const char *output;
    int32_t repeat;
} settings;

static const an_option options[] = {
    {"output", "DIR", "write each output as DIR/NAME.npy", an_read_string, .offset = offsetof(settings, output)},
    {"repeat", "N", "evaluate N times, keeping the state, and give the last outputs", an_read_int32,
     offsetof(settings, repeat), 1, INT32_MAX},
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
    return isfinite(number) ? json_real(number) : json_string(isnan(number) ? "nan" : number > 0 ? "inf" : "-inf");
}

static json_t *output_json(const anneal_tensor *tensor, bool with_values) {
    an_type type = type_of(tensor);
    json_t *item = an_tensor_json(tensor->name, &type), *values = with_values ? json_array() : NULL;
    for (size_t i = 0; values && i < (size_t)an_type_elements(&type, 0); i++)
        values = an_json_push(values, element_json(type.dtype, an_element_get(type.dtype, tensor->data, i)));
    if (!with_values || json_object_set_new(item, "values", values) == 0) return item;
    json_decref(item);
    return NULL;
}

static void print_output(const anneal_tensor *tensor) {
    an_type type = type_of(tensor);
    size_t count = (size_t)an_type_elements(&type, 0);
    printf("%s: %s =", tensor->name, an_type_format(&type).text);
    for (size_t i = 0; i < an_min(count, MOST_SHOWN); i++)
        printf(an_dtype_is_float(type.dtype) ? " %.6g" : " %.0f", an_element_get(type.dtype, tensor->data, i));
    printf(count > MOST_SHOWN ? " ... (%zu in all)\n" : "\n", count);
}

static an_code deliver(const an_job *job, const settings *s, const anneal_outputs *outputs, double seconds,
                       an_error *error) {
    for (size_t i = 0; s->output && i < outputs->count; i++) AN_TRY(save(&outputs->tensors[i], s->output, error));
    for (size_t i = 0; !job->json && i < outputs->count; i++) print_output(&outputs->tensors[i]);
    if (!job->json) return ANNEAL_OK;
    json_t *list = json_array();
    for (size_t i = 0; i < outputs->count; i++)
        list = an_json_push(list, output_json(&outputs->tensors[i], !s->output));
    return an_job_print_json(job, json_pack("{s:f, s:o}", "evaluate_s", seconds, "outputs", list), error);
}

static an_code run(an_job *job, const settings *s, const char *path, an_error *error) {
    AN_TRY(an_job_start(job, path, false, error));
    anneal_outputs *outputs;
    double began = an_now();
    for (int32_t left = s->repeat;; anneal_outputs_free(outputs)) {
        AN_TRY(an_job_evaluate(job, &outputs, error));
        if (--left == 0) break;
    }
    an_code code = deliver(job, s, outputs, an_now() - began, error);
    anneal_outputs_free(outputs);
    return code;
}

int an_mil_run_main(char **arguments) {
    an_job job = an_job_new();
    settings s = {.repeat = 1};
    const an_syntax syntax = {
        .command = "mil run",
        .about = "Evaluates a program on .npy files, and shows the first elements of each output.\n" AN_ABOUT_PROGRAM,
        .operands = {"PROGRAM"},
        .required = 1,
        .groups = {{"Options", options, &s}, {"Program", an_job_options, &job}},
    };
    const char *path;
    int status;
    an_error error;
    if (an_parse_arguments(&syntax, arguments, &path, &status))
        status = s.output && !*s.output ? an_usage_error(syntax.command, "--output needs a folder")
                                        : an_exit_status(run(&job, &s, path, &error), &error);
    an_job_free(&job);
    return status;
}
