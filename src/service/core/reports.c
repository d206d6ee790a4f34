#include "service/core/reports.h"

json_t *an_report_tensor(const char *name, const an_type *type) {
    return json_pack("{s:s?, s:s, s:o, s:o}", "name", name, "dtype", an_dtype_name(type->dtype), "shape",
                     an_json_sizes(type->dims, type->rank), "byte_length",
                     an_type_is_fixed(type) ? json_integer((json_int_t)an_type_bytes(type)) : json_null());
}

static json_t *diagnostic_json(const an_diagnostic *d) {
    return json_pack("{s:s, s:s, s:s, s:I, s:I, s:s?, s:s?, s:s?, s:b}", "severity", d->code ? "error" : "warning",
                     "rule", d->rule, "message", d->message, "line", (json_int_t)d->place.line, "column",
                     (json_int_t)d->place.column, "function", d->function, "consequence", d->consequence, "cure",
                     d->cure, "ane_only", d->ane_only);
}

json_t *an_report_diagnostics(const an_diagnostics *list) {
    json_t *items = json_array();
    for (size_t i = 0; i < list->count; i++) items = an_json_push(items, diagnostic_json(&list->items[i]));
    return items;
}

json_t *an_report_fallbacks(const anneal_fallback *fallbacks, size_t count) {
    json_t *items = json_array();
    for (size_t i = 0; i < count; i++)
        items = an_json_push(items, json_pack("{s:s, s:s}", "from", fallbacks[i].from, "reason", fallbacks[i].reason));
    return items;
}

json_t *an_report_warnings(const anneal_program_info *info) {
    json_t *items = json_array();
    for (size_t i = 0; i < info->warning_count; i++) {
        const anneal_warning *w = info->warnings[i];
        items = an_json_push(items, json_pack("{s:s, s:s, s:I, s:I}", "rule", w->rule, "message", w->message, "line",
                                              (json_int_t)w->line, "column", (json_int_t)w->column));
    }
    return items;
}

json_t *an_report_values(an_value *const *values, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) list = an_json_push(list, an_report_tensor(values[i]->name, &values[i]->type));
    return list;
}

json_t *an_report_lint(const an_diagnostics *list) {
    size_t errors = list->errors + list->ane_errors;
    return json_pack("{s:b, s:b, s:I, s:I, s:I, s:o}", "valid", !list->errors, "suits_ane", !errors, "errors",
                     (json_int_t)errors, "warnings", (json_int_t)(list->count + list->omitted - errors), "omitted",
                     (json_int_t)list->omitted, "diagnostics", an_report_diagnostics(list));
}

json_t *an_report_port(const an_program *program, const an_buffer *text, const an_buffer *notes) {
    json_t *functions = json_array(), *lines = json_array();
    for (const an_func *func = program->funcs; func; func = func->next)
        functions = an_json_push(functions, json_pack("{s:s, s:o, s:o}", "name", func->name, "inputs",
                                                      an_report_values(func->inputs, func->input_count), "outputs",
                                                      an_report_values(func->outputs, func->output_count)));
    for (size_t at = 0; at < notes->length;) {
        size_t length = strcspn(notes->data + at, "\n");
        lines = an_json_push(lines, json_stringn(notes->data + at, length));
        at += length + 1;
    }
    return json_pack("{s:o, s:o, s:s?}", "functions", functions, "notes", lines, "mil", text->data);
}

json_t *an_report_add_origin(json_t *object, const anneal_result *result, double load_s) {
    object = an_json_put(object, "backend", json_string(result->backend));
    object = an_json_put(object, "fallbacks", an_report_fallbacks(result->fallbacks, result->fallback_count));
    if (result->placement)
        object = an_json_put(object, "device",
                             json_pack("{s:i, s:I, s:s}", "programs", result->device_programs, "calls",
                                       (json_int_t)result->device_calls, "placement", result->placement));
    return an_json_put(
        object, "timings",
        json_pack("{s:f, s:f, s:f}", "load_s", load_s, "prefill_s", result->prefill_s, "decode_s", result->decode_s));
}
