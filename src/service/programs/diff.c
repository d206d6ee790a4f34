/* diff.c: a probe is the program with a run of its inner results as outputs, and the first probe has them all. One that
 * a backend refuses or fails is halved, down to a single result. That result then either cannot be seen on the backend,
 * or is where the failure begins. */
#include "service/programs/diff.h"

#include <stdlib.h>

#include "backend/cpu/cpu.h"
#include "base/watch.h"
#include "service/programs/compile.h"
#include "service/programs/compile_queue.h"
#include "service/programs/evaluate.h"
#include "service/programs/lease.h"
#include "service/programs/outputs.h"

enum { MOST_PROBES = 512 };

typedef struct {
    an_call *call;
    an_comparison *comparison;
    an_parsed_source parsed;
    an_value **results; /* in the order that they are computed */
    size_t result_count, probes, compared;
    json_t *first, *skipped;
} search;

/* Results that depend on no input are left out: the gate has the CPU compute those for both backends. */
static an_code list_results(search *s) {
    const an_func *func = s->parsed.compilation.func;
    bool *varies = calloc(func->value_count + 1, sizeof *varies);
    s->results = calloc(func->value_count + 1, sizeof(an_value *));
    if (!varies || !s->results) {
        free(varies);
        return an_no_memory(AN_ERROR(s->call));
    }
    for (size_t i = 0; i < func->input_count; i++) varies[func->inputs[i]->id] = true;
    for (an_op *op = func->ops; op; op = op->next) {
        bool any = false;
        for (size_t i = 0; i < op->arg_count; i++) any |= varies[op->args[i].value->id];
        if (!any) continue;
        for (an_value *result = op->results; result < op->results + op->result_count; result++) {
            varies[result->id] = true;
            if (an_dtype_is_public(result->type.dtype) && !result->type.state && !an_type_is_empty(&result->type))
                s->results[s->result_count++] = result;
        }
    }
    free(varies);
    return ANNEAL_OK;
}

static json_t *describe(const an_value *result) {
    return json_pack("{s:s, s:s, s:I, s:I}", "name", result->name, "operation", an_op_name(result->op), "line",
                     (json_int_t)result->op->place.line, "column", (json_int_t)result->op->place.column);
}

static an_code run_on(search *s, const char *backend, an_items *outputs) {
    an_lease *lease;
    AN_TRY(an_lease_new_unshared(s->call, &s->parsed, backend, &lease));
    an_code code = an_comparison_make_inputs(s->call, s->comparison, lease);
    const an_items *inputs = &s->comparison->inputs;
    if (code == ANNEAL_OK) code = an_evaluate(s->call, lease, inputs->at, inputs->count, outputs);
    an_lease_release(lease);
    return code;
}

static an_code find_difference(search *s, an_value *const *results, const an_items outputs[2]) {
    for (size_t i = 0; i < outputs->count; i++) {
        bool agree;
        json_t *item = an_comparison_add_errors(describe(results[i]), &outputs[0].at[i], &outputs[1].at[i],
                                                s->comparison->tolerance, &agree);
        if (!item) return an_no_memory(AN_ERROR(s->call));
        s->compared++;
        if (!agree) {
            s->first = item;
            return ANNEAL_OK;
        }
        json_decref(item);
    }
    return ANNEAL_OK;
}

static an_code probe(search *s, size_t begin, size_t end) {
    an_func *func = s->parsed.compilation.func;
    func->outputs = s->results + begin;
    func->output_count = end - begin;
    an_items outputs[2] = {0};
    an_code code = run_on(s, s->comparison->backends[0], &outputs[0]);
    if (code == ANNEAL_OK) code = run_on(s, s->comparison->backends[1], &outputs[1]);
    if (code == ANNEAL_OK) code = find_difference(s, func->outputs, outputs);
    an_outputs_discard(s->call, &outputs[0]);
    an_outputs_discard(s->call, &outputs[1]);
    return code;
}

static an_code note_failure(search *s, const an_value *result, an_reason reason) {
    json_t *item = an_json_put(describe(result), "reason", json_string(AN_ERROR(s->call)->message));
    an_call_forget_failure(s->call);
    if (reason == AN_DEVICE_FAILED)
        s->first = an_json_put(item, "agree", json_false());
    else
        s->skipped = an_json_push(s->skipped, item);
    return (reason == AN_DEVICE_FAILED ? s->first : s->skipped) ? ANNEAL_OK : an_no_memory(AN_ERROR(s->call));
}

static an_code search_between(search *s, size_t begin, size_t end) {
    an_call *call = s->call;
    if (s->first || begin == end) return ANNEAL_OK;
    if (s->probes == MOST_PROBES)
        return an_refuse(call, AN_TOO_LARGE,
                         "the first %zu results agree, and the rest would take more than %d compiles", s->compared,
                         2 * MOST_PROBES);
    s->probes++;
    an_code code = probe(s, begin, end);
    an_reason reason = an_reason_of(&call->failure);
    if (code == ANNEAL_OK || (reason != AN_REFUSED && reason != AN_TOO_LARGE && reason != AN_DEVICE_FAILED))
        return code;
    if (end - begin == 1) return note_failure(s, s->results[begin], reason);
    an_call_forget_failure(call);
    AN_TRY(search_between(s, begin, (begin + end) / 2));
    return search_between(s, (begin + end) / 2, end);
}

/* The program itself must pass the gate on both. Wrong numbers from a device are what the search is for. */
static an_code check_whole(search *s, an_failure *failed) {
    an_call *call = s->call;
    an_failure absence = {0};
    for (size_t i = 0; i < 2; i++) {
        an_lease *lease;
        an_code code = an_lease_new_unshared(call, &s->parsed, s->comparison->backends[i], &lease);
        an_lease_release(lease);
        if (code != ANNEAL_BACKEND && code != ANNEAL_UNAVAILABLE) AN_TRY(code);
        if (code == ANNEAL_BACKEND) *failed = call->failure;
        if (code == ANNEAL_UNAVAILABLE && absence.error.code == ANNEAL_OK) absence = call->failure;
    }
    call->failure = absence;
    return absence.error.code;
}

static an_code parse(an_call *call, an_bounds bounds, void *context) {
    an_parsed_source *parsed = context;
    an_code code = an_compile_parse(call, parsed, bounds);
    if (an_has_stopped(bounds.watch))
        an_compile_free(parsed);
    else if (parsed->compilation.source)
        parsed->compilation.source->bounds = (an_bounds){0}; /* it outlasts this turn */
    return code;
}

static an_code run_search(search *s) {
    an_failure failed = {0};
    AN_TRY(an_compile_queue_run(s->call, &an_cpu_backend, s->parsed.source, parse, &s->parsed));
    AN_TRY(check_whole(s, &failed));
    AN_TRY(list_results(s));
    AN_TRY(search_between(s, 0, s->result_count));
    if (s->first) return ANNEAL_OK;
    s->call->failure = failed; /* no operation explains it */
    return failed.error.code;
}

an_code an_diff(an_call *call, an_comparison *comparison, json_t **out) {
    AN_TRY(an_comparison_begin(call, comparison));
    search s = {
        .call = call, .comparison = comparison, .parsed = {.source = &comparison->source}, .skipped = json_array()};
    an_code code = run_search(&s);
    if (code == ANNEAL_OK)
        *out = json_pack("{s:b, s:O?, s:I, s:O}", "agree", !s.first, "first_difference", s.first, "compared",
                         (json_int_t)s.compared, "skipped", s.skipped);
    json_decref(s.first);
    json_decref(s.skipped);
    an_compile_free(&s.parsed);
    free(s.results);
    return code;
}
