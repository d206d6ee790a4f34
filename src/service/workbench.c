#include "service/workbench.h"

#include "mil/mil.h"
#include "service/reports.h"
#include "service/state.h"

an_code an_lint_source(an_call *call, const an_source *source, an_target target, json_t **out) {
    AN_TRY(an_take_slots(call, 1));
    an_parsed parsed = {.source = source};
    an_compilation *c = &parsed.compilation;
    an_code code = an_parse(call, &parsed);
    if (c->source) an_lint_program(c->source, target, &c->reading);
    if (c->source || c->reading.count) {
        call->failure = (an_failure){0};
        *out = c->reading.out_of_memory ? NULL : an_lint_json(&c->reading);
        code = ANNEAL_OK;
    }
    an_parsed_free(&parsed);
    an_return_slots(call->service, 1, 0);
    return code;
}

an_code an_port_source(an_call *call, const an_source *source, const an_port_options *options, json_t **out) {
    AN_TRY(an_take_slots(call, 1));
    an_parsed parsed = {.source = source};
    an_buffer notes = {0}, text = {0};
    an_code code = an_parse(call, &parsed);
    an_program *program = parsed.compilation.source;
    if (program) { /* it need not have a function to run */
        call->failure = (an_failure){0};
        code = an_mil_port(program, options, &notes, AN_ERROR(call));
        if (code != ANNEAL_OK && code != ANNEAL_NO_MEMORY) call->failure.reason = AN_REFUSED;
    }
    if (code == ANNEAL_OK) code = an_mil_print(program, &text, AN_ERROR(call));
    if (code == ANNEAL_OK) *out = an_port_json(program, &text, &notes);
    an_buffer_free(&notes), an_buffer_free(&text);
    an_parsed_free(&parsed);
    an_return_slots(call->service, 1, 0);
    return code;
}
