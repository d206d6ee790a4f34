#include "service/programs/compile.h"

#include <stdlib.h>

#include "service/core/service_internal.h"

static void copy_diagnostics(an_diagnostics *to, const an_diagnostics *from) {
    for (size_t i = 0; i < from->count; i++) an_diagnose(to, from->items[i], "%s", from->items[i].message);
}

/* Tells a fault of the program from one of the machine. */
static an_code blame(an_call *call, const an_compilation *c, an_code code) {
    bool faulty = c->reading.errors || c->linting.errors || code == ANNEAL_INVALID || code == ANNEAL_NOT_FOUND ||
                  code == ANNEAL_UNSUPPORTED;
    if (code == ANNEAL_OK || code == ANNEAL_NO_MEMORY || !faulty) return code;
    call->failure.reason = AN_REFUSED;
    copy_diagnostics(&call->diagnostics, &c->reading);
    copy_diagnostics(&call->diagnostics, &c->linting);
    return code;
}

an_code an_compile_parse(an_call *call, an_parsed_source *parsed, an_bounds bounds) {
    const an_program_source *source = parsed->source;
    an_compilation *c = &parsed->compilation;
    c->bounds = bounds;
    if (c->source) return ANNEAL_OK;
    parsed->files = calloc(source->weights.count + 1, sizeof *parsed->files);
    if (!parsed->files) return an_no_memory(AN_ERROR(call));
    for (size_t i = 0; i < source->weights.count; i++) {
        const an_item *file = &source->weights.at[i];
        parsed->files[i] = (anneal_weight_file){file->name, file->bytes->data, file->bytes->length};
    }
    const an_service_settings *settings = &call->service->settings;
    c->options = (anneal_program_options){.function = source->function,
                                          .threads = settings->threads,
                                          .verbatim = source->verbatim,
                                          .memory_limit = settings->kernel_memory};
    an_error *error = AN_ERROR(call);
    an_code code = an_compilation_parse(c, source->text, source->length, parsed->files, source->weights.count, error);
    if (code == ANNEAL_OK) code = an_choose_func(c->source, source->function, &c->func, error);
    return blame(call, c, code);
}

void an_compile_free(an_parsed_source *parsed) {
    an_compilation_free(&parsed->compilation);
    free(parsed->files);
    *parsed = (an_parsed_source){.source = parsed->source, .compilation.choices = parsed->compilation.choices};
}

an_code an_compile_choose_backends(an_call *call, an_parsed_source *parsed, const char *list) {
    an_choices *choices = &parsed->compilation.choices;
    *choices = (an_choices){0};
    if (!list) list = call->service->settings.backend;
    return an_in_field(call, an_choices_read(choices, list, &call->service->registry, AN_ERROR(call)), "backend");
}

an_code an_compile_run(an_call *call, an_parsed_source *parsed, an_bounds bounds, anneal_program **out) {
    AN_TRY(an_compile_parse(call, parsed, bounds));
    an_compilation *c = &parsed->compilation;
    AN_TRY(blame(call, c, an_compilation_run(c, out, AN_ERROR(call))));
    const anneal_program_info *info = &(*out)->info;
    an_call_note_fallbacks(call, info->backend, info->fallbacks, info->fallback_count);
    return ANNEAL_OK;
}
