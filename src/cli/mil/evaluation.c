#include "cli/mil/evaluation.h"

#include "api/program.h"
#include "base/clock.h"
#include "base/pool.h"
#include "cli/core/option.h"
#include "cli/core/output.h"
#include "service/core/reports.h"

static an_code read_input(const an_option *option, const char *text, void *field, an_error *error) {
    (void)option;
    an_cli_input_files *list = field;
    const char *equals = strchr(text, '=');
    if (!equals || equals == text || !equals[1]) return an_fail(error, ANNEAL_INVALID, "expected NAME=FILE.npy");
    if (!an_reserve(&list->items, &list->capacity, list->count + 1, sizeof *list->items)) return an_no_memory(error);
    list->items[list->count++] = text;
    return ANNEAL_OK;
}

#define FIELD(name) .offset = offsetof(an_cli_evaluation, name)

const an_option an_cli_evaluation_options[] = {
    {"input", "NAME=FILE.npy", "an input; repeat it for each", read_input, FIELD(files), .repeats = true},
    {"function", "NAME", "the function (default: the program's own, or main)", an_option_string,
     FIELD(options.function)},
    {"backend", "LIST", "backends in order of preference, with commas (default auto)", an_option_string,
     FIELD(options.backend)},
    {"threads", "N", "threads to compute on (default: the fast cores)", an_option_int32, FIELD(options.threads), 1,
     AN_MAX_THREADS},
    {"memory-limit", "SIZE", "refuse work that needs more, such as 2G (default: the machine's)", an_option_bytes,
     FIELD(options.memory_limit)},
    {"verbatim", NULL, "skip the passes, the Neural Engine's rules and any retry", an_option_switch,
     FIELD(options.verbatim)},
    {"json", NULL, "print the result as one JSON object", an_option_switch, FIELD(json)},
    {0},
};

/* The index of the input whose name is the first `length` bytes of `name`. */
static an_code find_input(const anneal_program_info *info, const char *name, size_t length, size_t *out,
                          an_error *error) {
    an_error names = {0};
    for (size_t i = 0; i < info->input_count; i++) {
        *out = i;
        if (an_text_is(name, length, info->inputs[i]->name)) return ANNEAL_OK;
        an_error_set(&names, ANNEAL_OK, "%.600s%s%s", names.message, i ? ", " : "", info->inputs[i]->name);
    }
    return an_fail(error, ANNEAL_INVALID, "there is no input named %.*s; the function takes %s",
                   (int)an_min(length, 80), name, info->input_count ? names.message : "none");
}

/* `item` is NAME=FILE. */
static an_code read_file(an_cli_evaluation *evaluation, const char *item, an_error *error) {
    const anneal_program_info *info = evaluation->info;
    size_t length = strcspn(item, "="), i = 0;
    AN_TRY(find_input(info, item, length, &i, error));
    an_npy_array *array = &evaluation->arrays[i];
    if (array->data) return an_fail(error, ANNEAL_INVALID, "the input %s is given twice", info->inputs[i]->name);
    AN_TRY(an_npy_read(item + length + 1, an_dtype_from_public(info->inputs[i]->dtype), array, error));
    if (array->written_as[0])
        an_cli_say("the input %s was rounded from %s to %s", info->inputs[i]->name, array->written_as,
                   an_dtype_name(array->type.dtype));
    return ANNEAL_OK;
}

/* It has the default shape. Floats are a wave within -1 and 1, and the rest are ones, which suit both ids and masks. */
static an_code invent_input(const anneal_port *port, an_npy_array *out, an_error *error) {
    if (!an_ports_usual_type(port, &out->type))
        return an_fail(error, ANNEAL_INVALID, "the input %s has no default shape, so give it with --input", port->name);
    out->data = malloc(an_type_bytes(&out->type) + 1);
    if (!out->data) return an_no_memory(error);
    an_ports_invent_elements(&out->type, out->data);
    return ANNEAL_OK;
}

static void report(const anneal_program_info *info) {
    for (size_t i = 0; i < info->fallback_count; i++)
        an_cli_say("passed over the backend %s: %s", info->fallbacks[i].from, info->fallbacks[i].reason);
    for (size_t i = 0; i < info->warning_count; i++)
        an_cli_say("warning: %s [%s]", info->warnings[i]->message, info->warnings[i]->rule);
}

an_code an_cli_evaluation_prepare(an_cli_evaluation *evaluation, const char *path, bool invent, an_error *error) {
    double began = an_now();
    AN_TRY(anneal_program_compile(path, &evaluation->options, &evaluation->program, error));
    evaluation->compile_s = an_now() - began;
    const anneal_program_info *info = anneal_program_describe(evaluation->program);
    evaluation->info = info;
    if (!evaluation->json) report(info);
    evaluation->arrays = calloc(info->input_count + 1, sizeof *evaluation->arrays);
    evaluation->tensors = calloc(info->input_count + 1, sizeof *evaluation->tensors);
    if (!evaluation->arrays || !evaluation->tensors) return an_no_memory(error);
    for (size_t i = 0; i < evaluation->files.count; i++)
        AN_TRY(read_file(evaluation, evaluation->files.items[i], error));
    for (size_t i = 0; i < info->input_count; i++) {
        const anneal_port *port = info->inputs[i];
        an_npy_array *array = &evaluation->arrays[i];
        if (!array->data && !invent)
            return an_fail(error, ANNEAL_INVALID, "an input is missing: add --input %s=FILE.npy", port->name);
        if (!array->data) AN_TRY(invent_input(port, array, error));
        evaluation->tensors[i] = (anneal_tensor){port->name,       port->dtype, array->type.rank,
                                                 array->type.dims, array->data, an_type_bytes(&array->type)};
    }
    return ANNEAL_OK;
}

an_code an_cli_evaluation_run(const an_cli_evaluation *evaluation, anneal_outputs **out, an_error *error) {
    return anneal_program_evaluate(evaluation->program, evaluation->tensors, evaluation->info->input_count, out, error);
}

an_code an_cli_evaluation_print_json(const an_cli_evaluation *evaluation, json_t *more, an_error *error) {
    const anneal_program_info *info = evaluation->info;
    json_t *all =
        json_pack("{s:s, s:s, s:o, s:s, s:i, s:o, s:f}", "function", info->function, "backend", info->backend,
                  "fallbacks", an_report_fallbacks(info->fallbacks, info->fallback_count), "kernels", info->kernels,
                  "threads", info->threads, "warnings", an_report_warnings(info), "compile_s", evaluation->compile_s);
    if (json_object_update_new(all, more) == 0) return an_cli_print_json(all, error);
    json_decref(all);
    return an_no_memory(error);
}

void an_cli_evaluation_free(an_cli_evaluation *evaluation) {
    size_t count = evaluation->arrays ? evaluation->info->input_count : 0;
    for (size_t i = 0; i < count; i++) free(evaluation->arrays[i].data);
    free(evaluation->arrays);
    free(evaluation->tensors);
    free(evaluation->files.items);
    anneal_program_free(evaluation->program);
}
