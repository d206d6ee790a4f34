#include "cli/mil/show.h"

#include <inttypes.h>

#include "cli/core/command.h"
#include "cli/core/option.h"
#include "cli/core/output.h"
#include "cli/mil/dot.h"
#include "cli/mil/program.h"
#include "ir/verify.h"
#include "mil/blobs.h"
#include "service/core/reports.h"

typedef struct {
    bool json, dot;
    const char *function;
    an_lint_target target;
} settings;

static const an_option options[] = {
    {"dot", NULL, "draw the graph for Graphviz; what the Neural Engine takes is green", an_option_switch,
     .offset = offsetof(settings, dot)},
    {"function", "NAME", "only this function", an_option_string, .offset = offsetof(settings, function)},
    {"json", NULL, "print the summary as one JSON object", an_option_switch, .offset = offsetof(settings, json)},
    {0},
};

typedef struct {
    const an_func *func;
    an_lint_target target;
    json_t *counts, *refused; /* counts by operation; the second also by the reason for refusing it */
    size_t total, taken;
    bool failed;
} census;

static void count(census *c, json_t *object, const char *key) {
    json_int_t before = json_integer_value(json_object_get(object, key));
    if (json_object_set_new(object, key, json_integer(before + 1)) != 0) c->failed = true;
}

static void count_op(an_op *op, void *user) {
    census *c = user;
    const char *name = an_op_name(op);
    if (!op->is_inline) count(c, c->counts, name);
    if (op->kind == AN_OP_CONST) return;
    an_error why_not;
    c->total++;
    if (an_lint_ane_takes(c->func, op, c->target, &why_not)) {
        c->taken++;
        return;
    }
    if (!json_object_get(c->refused, name)) json_object_set_new(c->refused, name, json_object());
    count(c, json_object_get(c->refused, name), why_not.message);
}

static json_t *flexible_json(const an_flexible *sizes, int rank) {
    json_t *choices = json_array();
    for (size_t i = 0; i < sizes->choice_count; i++)
        choices = an_json_push(choices, an_json_sizes(sizes->choices[i], rank));
    return json_pack("{s:o, s:o, s:o, s:o}", "usual", an_json_sizes(sizes->usual, rank), "least",
                     an_json_sizes(sizes->low, rank), "greatest", an_json_sizes(sizes->high, rank), "choices", choices);
}

static json_t *inputs_json(const an_func *func, bool states) {
    json_t *list = json_array();
    for (size_t i = 0; i < func->input_count; i++) {
        const an_value *input = func->inputs[i];
        if (input->type.state != states) continue;
        json_t *item = an_report_tensor(input->name, &input->type);
        if (func->flexible && func->flexible[i] &&
            json_object_update_new(item, flexible_json(func->flexible[i], input->type.rank)) != 0) {
            json_decref(item);
            item = NULL;
        }
        list = an_json_push(list, item);
    }
    return list;
}

static json_t *weight_bytes_json(const an_program *program, const an_func *func) {
    an_constants constants = an_list_constants(program, func);
    json_t *bytes = constants.failed ? NULL : json_integer((json_int_t)an_total_weights(&constants).bytes);
    free(constants.ops);
    return bytes;
}

static json_t *function_json(const an_func *func, an_lint_target target) {
    census c = {.func = func, .target = target, .counts = json_object(), .refused = json_object()};
    an_each_op(func->ops, count_op, &c);
    json_t *ane =
        json_pack("{s:I, s:I, s:o}", "takes", (json_int_t)c.taken, "of", (json_int_t)c.total, "refuses", c.refused);
    return json_pack("{s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "name", c.failed ? NULL : func->name, "opset",
                     json_sprintf("ios%d", func->opset), "inputs", inputs_json(func, false), "states",
                     inputs_json(func, true), "outputs", an_report_values(func->outputs, func->output_count),
                     "operations", c.counts, "weight_bytes", weight_bytes_json(func->program, func), "ane", ane);
}

/* ---- As text ---- */

static void print_sizes(const char *before, const json_t *sizes) {
    printf("%s[", before);
    for (size_t i = 0; i < json_array_size(sizes); i++) {
        const json_t *size = json_array_get(sizes, i);
        printf(json_is_null(size) ? "%s?" : "%s%" JSON_INTEGER_FORMAT, i ? ", " : "", json_integer_value(size));
    }
    printf("]");
}

static const char *text_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}
static json_int_t number_at(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static void print_ports(const char *role, const json_t *ports) {
    for (size_t i = 0; i < json_array_size(ports); i++) {
        const json_t *port = json_array_get(ports, i), *choices = json_object_get(port, "choices");
        printf("  %-7s %s: %s", role, text_at(port, "name"), text_at(port, "dtype"));
        print_sizes(" ", json_object_get(port, "shape"));
        if (!json_is_null(json_object_get(port, "byte_length")))
            printf(", %" JSON_INTEGER_FORMAT " bytes", number_at(port, "byte_length"));
        if (json_array_size(choices)) printf(", one of %zu shapes", json_array_size(choices));
        if (choices) print_sizes(" from ", json_object_get(port, "least"));
        if (choices) print_sizes(" to ", json_object_get(port, "greatest"));
        printf("\n");
    }
}

static void print_function(const json_t *function) {
    printf("\nfunction %s, %s\n", text_at(function, "name"), text_at(function, "opset"));
    print_ports("input", json_object_get(function, "inputs"));
    print_ports("state", json_object_get(function, "states"));
    print_ports("output", json_object_get(function, "outputs"));
    const json_t *ane = json_object_get(function, "ane");
    printf("  The Neural Engine would take %" JSON_INTEGER_FORMAT " of its %" JSON_INTEGER_FORMAT " operations.\n",
           number_at(ane, "takes"), number_at(ane, "of"));
    const char *name, *reason;
    json_t *count, *refused;
    json_object_foreach(json_object_get(function, "operations"), name, count) {
        printf("  %7" JSON_INTEGER_FORMAT " %s", json_integer_value(count), name);
        json_object_foreach(json_object_get(json_object_get(ane, "refuses"), name), reason, refused)
            printf("  (not %" JSON_INTEGER_FORMAT ": %s)", json_integer_value(refused), reason);
        printf("\n");
    }
}

static an_code summarise(const an_program *program, const an_func *only, const settings *s, an_error *error) {
    json_t *functions = json_array();
    for (const an_func *func = program->funcs; func; func = func->next)
        if (!only || func == only) functions = an_json_push(functions, function_json(func, s->target));
    json_t *summary = json_pack("{s:o, s:o, s:o}", "version", json_sprintf("1.%d", program->minor_version),
                                "weight_bytes", weight_bytes_json(program, NULL), "functions", functions);
    if (s->json || !summary) return an_cli_print_json(summary, error);
    json_int_t bytes = number_at(summary, "weight_bytes");
    printf("program(%s), %" JSON_INTEGER_FORMAT " bytes of weights (%s)\n", text_at(summary, "version"), bytes,
           an_cli_format_size((uint64_t)bytes).text);
    for (size_t i = 0; i < json_array_size(functions); i++) print_function(json_array_get(functions, i));
    json_decref(summary);
    return ANNEAL_OK;
}

static an_code draw(const an_program *program, const an_func *only, an_lint_target target, an_error *error) {
    an_buffer text = {0};
    an_buffer_add_text(&text, "digraph {\n  node [shape=box, style=filled, fillcolor=white];\n  edge [fontsize=9];\n");
    for (const an_func *func = program->funcs; func; func = func->next)
        if (!only || func == only) an_dot_draw(func, target, &text);
    an_buffer_add_text(&text, "}\n");
    an_code code = text.failed ? an_no_memory(error) : ANNEAL_OK;
    if (code == ANNEAL_OK) an_cli_write(stdout, text.data, text.length);
    an_buffer_free(&text);
    return code;
}

static an_code show(const an_program *program, const settings *s, an_error *error) {
    an_func *only = NULL;
    if (s->function) AN_TRY(an_choose_func(program, s->function, &only, error));
    for (const an_func *func = program->funcs; func; func = func->next) AN_TRY(an_verify(func, error));
    return s->dot ? draw(program, only, s->target, error) : summarise(program, only, s, error);
}

static an_code run(an_invocation *call, an_error *error) {
    const settings *s = call->settings;
    if (s->dot && s->json) return an_command_misuse(call, "--dot and --json cannot both be given", error);
    an_program *program;
    AN_TRY(an_cli_open_program(call->operands[0], false, &program, error));
    an_code code = show(program, s, error);
    an_program_free(program);
    return code;
}

const an_command an_command_mil_show = {
    .name = "show",
    .summary = "summarise a program, or draw its graph",
    .about = "Gives a program's inputs, outputs, operations and weight bytes, and what the Neural Engine would "
             "take.\n" AN_ABOUT_PROGRAM,
    .syntax = {.operands = {"PROGRAM"},
               .required = 1,
               .groups = {{"Options", options, 0}, {"Target", an_cli_target_options, offsetof(settings, target)}}},
    .settings_size = sizeof(settings),
    .run = run,
};
