#include "service/reports.h"

json_t *an_tensor_json(const char *name, const an_type *type) {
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

json_t *an_diagnostics_json(const an_diagnostics *list) {
    json_t *items = json_array();
    for (size_t i = 0; i < list->count; i++) items = an_json_push(items, diagnostic_json(&list->items[i]));
    return items;
}

json_t *an_fallbacks_json(const anneal_fallback *fallbacks, size_t count) {
    json_t *items = json_array();
    for (size_t i = 0; i < count; i++)
        items = an_json_push(items, json_pack("{s:s, s:s}", "from", fallbacks[i].from, "reason", fallbacks[i].reason));
    return items;
}

json_t *an_warnings_json(const anneal_program_info *info) {
    json_t *items = json_array();
    for (size_t i = 0; i < info->warning_count; i++) {
        const anneal_warning *w = info->warnings[i];
        items = an_json_push(items, json_pack("{s:s, s:s, s:I, s:I}", "rule", w->rule, "message", w->message, "line",
                                              (json_int_t)w->line, "column", (json_int_t)w->column));
    }
    return items;
}
