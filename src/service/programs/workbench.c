#include "service/programs/workbench.h"

#include "backend/cpu/cpu.h"
#include "base/watch.h"
#include "mil/mil.h"
#include "service/core/reports.h"
#include "service/programs/compile.h"
#include "service/programs/compile_queue.h"

typedef struct {
    const an_program_source *source;
    an_lint_target target;
    const an_port_options *options;
    json_t **out;
} request;

static an_code lint(an_call *call, an_bounds bounds, void *context) {
    const request *r = context;
    an_parsed_source parsed = {.source = r->source};
    an_compilation *c = &parsed.compilation;
    an_code code = an_compile_parse(call, &parsed, bounds);
    if (c->source) an_lint_program(c->source, r->target, &c->reading);
    if ((c->source || c->reading.count) && code != ANNEAL_NO_MEMORY && !an_has_stopped(bounds.watch)) {
        call->failure = (an_failure){0};
        *r->out = c->reading.out_of_memory ? NULL : an_report_lint(&c->reading);
        code = ANNEAL_OK;
    }
    an_compile_free(&parsed);
    return code;
}

an_code an_workbench_lint(an_call *call, const an_program_source *source, an_lint_target target, json_t **out) {
    return an_compile_queue_run(call, &an_cpu_backend, source, lint, &(request){source, .target = target, .out = out});
}

static an_code port(an_call *call, an_bounds bounds, void *context) {
    const request *r = context;
    an_parsed_source parsed = {.source = r->source};
    an_buffer notes = {0}, text = {0};
    an_code code = an_compile_parse(call, &parsed, bounds);
    an_program *program = parsed.compilation.source;
    if (program) { /* it need not have a function to run */
        call->failure = (an_failure){0};
        code = an_mil_port(program, r->options, &notes, AN_ERROR(call));
        if (code != ANNEAL_OK && code != ANNEAL_NO_MEMORY) call->failure.reason = AN_REFUSED;
    }
    if (code == ANNEAL_OK) code = an_mil_print(program, &text, AN_ERROR(call));
    if (code == ANNEAL_OK && !an_has_stopped(bounds.watch)) {
        code = an_call_reserve(call, 2 * (text.length + notes.length)); /* as a value, and in the reply */
        if (code == ANNEAL_OK) *r->out = an_report_port(program, &text, &notes);
    }
    an_buffer_free(&notes);
    an_buffer_free(&text);
    an_compile_free(&parsed);
    return code;
}

an_code an_workbench_port(an_call *call, const an_program_source *source, const an_port_options *options,
                          json_t **out) {
    return an_compile_queue_run(call, &an_cpu_backend, source, port,
                                &(request){source, .options = options, .out = out});
}
