#include "mil/parse/program.h"

#include <stdlib.h>

#include "base/float_mode.h"
#include "mil/parse/attributes.h"
#include "mil/parse/numbers.h"
#include "mil/parse/values.h"

enum { MOST_FUNCTIONS = 1024, MOST_ARGUMENTS = 64 };

/* A list's items are gathered in one of these buffers, and then copied into an array of the right size. */
typedef struct {
    an_mil_parser parser;
    an_buffer values, args;
    const char *names[MOST_ARGUMENTS]; /* of the arguments so far */
    size_t name_count;
} reader;

static void gather(an_mil_parser *p, an_buffer *list, const void *item, size_t size) {
    an_buffer_add(list, item, size);
    if (list->failed) an_parse_fail(p, an_parse_place(p), ANNEAL_NO_MEMORY, "out of memory");
}

static void *keep_list(an_mil_parser *p, an_buffer *list, size_t item_size, size_t *count) {
    void *items = an_parse_keep(p, NULL, list->length);
    if (items && list->length) memcpy(items, list->data, list->length);
    *count = items ? list->length / item_size : 0;
    list->length = 0;
    return items;
}

static const char *keep_word(an_mil_parser *p, an_mil_word word) { return an_parse_keep(p, word.text, word.length); }

static void define(an_mil_parser *p, an_value *value, an_place place) {
    if (!an_parse_ok(p)) return;
    value->id = p->func->value_count++;
    if (an_scope_find(&p->scope, value->name, strlen(value->name)))
        an_parse_fail(p, place, ANNEAL_INVALID, "%.80s is defined twice", value->name);
    else if (!an_scope_define(&p->scope, value))
        an_parse_fail(p, place, ANNEAL_NO_MEMORY, "out of memory");
}

static an_value *resolve(an_mil_parser *p, an_mil_word name) {
    an_value *value = an_scope_find(&p->scope, name.text, name.length);
    if (!value) an_parse_fail(p, name.place, ANNEAL_INVALID, "%.*s is not defined", an_mil_word_shown(name), name.text);
    return value;
}

static an_value parse_declaration(an_mil_parser *p, an_mil_word first) {
    an_type type = an_parse_type(p, first);
    return (an_value){.name = keep_word(p, an_parse_word(p, "a name")), .type = type};
}

static void parse_inputs(reader *r, an_block *block) {
    an_mil_parser *p = &r->parser;
    an_parse_expect(p, '(');
    for (size_t i = 0; an_parse_more(p, ')', i); i++) {
        an_mil_word first = an_parse_word(p, "a type");
        an_value declared = parse_declaration(p, first);
        an_value *input = an_parse_keep(p, &declared, sizeof declared);
        if (input) define(p, input, first.place);
        gather(p, &r->values, &input, sizeof(an_value *));
    }
    block->inputs = keep_list(p, &r->values, sizeof(an_value *), &block->input_count);
}

/* The operations of the block that is being read. */
typedef struct {
    an_op **end; /* where the next one goes */
} op_list;

static void append(op_list *ops, an_op *op) {
    *ops->end = op;
    ops->end = &op->next;
}

/* A variable, or a constant, which becomes an operation of its own. No word is reserved: what follows it decides. */
static void parse_operand(reader *r, const char *name, op_list *ops) {
    an_mil_parser *p = &r->parser;
    an_mil_word first = an_parse_word(p, "a variable or a value");
    an_arg arg = {name, NULL};
    if (*p->at != '<' && *p->at != '(') {
        arg.value = resolve(p, first);
    } else {
        an_type type = an_parse_type(p, first);
        an_data data = an_parse_constant(p, &type, first.place);
        arg.value = an_parse_keep(p, NULL, sizeof *arg.value);
        an_op *op = an_parse_keep(p, NULL, sizeof *op);
        if (!op || !arg.value) return;
        *op = (an_op){.kind = AN_OP_CONST,
                      .results = arg.value,
                      .result_count = 1,
                      .data = data,
                      .is_inline = true,
                      .place = first.place};
        *arg.value = (an_value){.name = name, .type = type, .op = op, .id = p->func->value_count};
        p->func->value_count++;
        append(ops, op);
    }
    gather(p, &r->args, &arg, sizeof arg);
}

static void parse_argument(reader *r, an_mil_word word, op_list *ops) {
    an_mil_parser *p = &r->parser;
    for (size_t i = 0; i < r->name_count; i++)
        if (an_mil_word_is(word, r->names[i]))
            an_parse_fail(p, word.place, ANNEAL_INVALID, "the argument %.80s is given twice", r->names[i]);
    if (r->name_count == MOST_ARGUMENTS)
        an_parse_fail(p, word.place, ANNEAL_LIMIT, "an operation may have at most %d arguments", MOST_ARGUMENTS);
    const char *name = keep_word(p, word);
    if (!name) return;
    r->names[r->name_count++] = name;
    if (!an_parse_take(p, '('))
        parse_operand(r, name, ops);
    else
        for (size_t i = 0; an_parse_more(p, ')', i); i++) parse_operand(r, name, ops);
}

static void parse_const_value(an_mil_parser *p, an_op *op) {
    an_mil_word first = an_parse_word(p, "a value");
    an_type type = an_parse_type(p, first);
    if (op->result_count != 1)
        an_parse_fail(p, op->place, ANNEAL_INVALID, "a const has one result, not %zu", op->result_count);
    else if (!an_type_equal(&type, &op->results->type))
        an_parse_fail(p, first.place, ANNEAL_INVALID, "%.80s is declared %s, but its value is %s", op->results->name,
                      an_type_format(&op->results->type).text, an_type_format(&type).text);
    op->data = an_parse_constant(p, &type, first.place);
}

/* The ios16 constexpr operations have their operands among the attributes, so those become arguments too. */
static void parse_op_attributes(reader *r, an_op *op, op_list *ops) {
    an_mil_parser *p = &r->parser;
    for (size_t i = 0; an_parse_more(p, ']', i); i++) {
        an_mil_word name = an_parse_word(p, "an attribute's name");
        an_parse_expect(p, '=');
        if (op->kind == AN_OP_CONST && an_mil_word_is(name, "val"))
            parse_const_value(p, op);
        else if (an_op_is(op->kind, AN_CONSTEXPR) && !an_mil_word_is(name, "name"))
            parse_argument(r, name, ops);
        else
            an_parse_skip_value(p);
    }
}

static void parse_arguments(reader *r, an_op *op, op_list *ops) {
    an_mil_parser *p = &r->parser;
    r->name_count = 0;
    an_parse_expect(p, '(');
    for (size_t i = 0; an_parse_more(p, ')', i); i++) {
        an_mil_word name = an_parse_word(p, "an argument's name");
        an_parse_expect(p, '=');
        parse_argument(r, name, ops);
    }
    if (an_parse_take(p, '[')) parse_op_attributes(r, op, ops);
    op->args = keep_list(p, &r->args, sizeof *op->args, &op->arg_count);
    if (op->kind == AN_OP_CONST && !op->data.bytes && !op->data.blob.path)
        an_parse_fail(p, op->place, ANNEAL_INVALID, "the attribute val is missing");
}

static void parse_body(reader *r, an_block *block, int depth);

static void parse_blocks(reader *r, an_op *op, int depth) {
    an_mil_parser *p = &r->parser;
    if (op->kind != AN_OP_OTHER) return;
    for (an_block **link = &op->blocks; *p->at == '('; link = &(*link)->next) {
        if (depth == AN_MAX_BLOCK_DEPTH)
            an_parse_fail(p, an_parse_place(p), ANNEAL_LIMIT, "blocks are nested more than %d deep",
                          AN_MAX_BLOCK_DEPTH);
        *link = an_parse_keep(p, NULL, sizeof **link);
        if (!*link) return;
        size_t outer = an_scope_mark(&p->scope);
        parse_inputs(r, *link);
        parse_body(r, *link, depth + 1);
        an_scope_forget(&p->scope, outer);
    }
}

/* The results of a statement, if it has any. Gives the operation's name, which follows them. */
static an_mil_word parse_results(reader *r, an_mil_word first, an_op *op) {
    an_mil_parser *p = &r->parser;
    if (*p->at == '(') return first;
    for (an_mil_word type = first;; type = an_parse_word(p, "a type")) {
        an_value result = parse_declaration(p, type);
        result.op = op;
        gather(p, &r->values, &result, sizeof result);
        if (!an_parse_take(p, ',')) break;
    }
    op->results = keep_list(p, &r->values, sizeof *op->results, &op->result_count);
    an_parse_expect(p, '=');
    return an_parse_word(p, "an operation");
}

static void parse_statement(reader *r, op_list *ops, int depth) {
    an_mil_parser *p = &r->parser;
    an_mil_word first = an_parse_word(p, "a statement or '}'");
    an_op *op = an_parse_keep(p, NULL, sizeof *op);
    if (!op) return;
    an_mil_word name = parse_results(r, first, op);
    op->place = name.place;
    op->kind = an_op_find(name.text, name.length);
    if (op->kind == AN_OP_OTHER) op->other = keep_word(p, name);
    parse_arguments(r, op, ops);
    parse_blocks(r, op, depth);
    an_parse_expect(p, ';');
    for (size_t i = 0; i < op->result_count; i++) define(p, &op->results[i], first.place);
    append(ops, op);
}

static void parse_body(reader *r, an_block *block, int depth) {
    an_mil_parser *p = &r->parser;
    an_parse_expect(p, '{');
    op_list ops = {.end = &block->ops};
    while (an_parse_ok(p) && !an_parse_take(p, '}')) parse_statement(r, &ops, depth);
    if (*p->at != '-') an_parse_wanted(p, "'->'");
    an_parse_expect(p, '-');
    an_parse_expect(p, '>');
    an_parse_expect(p, '(');
    for (size_t i = 0; an_parse_more(p, ')', i); i++) {
        an_value *output = resolve(p, an_parse_word(p, "an output's name"));
        gather(p, &r->values, &output, sizeof(an_value *));
    }
    block->outputs = keep_list(p, &r->values, sizeof(an_value *), &block->output_count);
}

static int parse_opset(an_mil_parser *p) {
    static const char *const names[] = {"ios15", "ios16", "ios17", "ios18", "ios26"};
    an_parse_expect(p, '<');
    an_mil_word word = an_parse_word(p, "an opset");
    an_parse_expect(p, '>');
    for (size_t i = 0; i < AN_COUNT(names); i++)
        if (an_mil_word_is(word, names[i])) return (int)strtol(names[i] + 3, NULL, 10);
    an_parse_fail(p, word.place, ANNEAL_UNSUPPORTED, "the opset is %.*s, expected ios15 to ios18, or ios26",
                  an_mil_word_shown(word), word.text);
    return 0;
}

static an_func *parse_function(reader *r) {
    an_mil_parser *p = &r->parser;
    an_parse_keyword(p, "func");
    an_mil_word name = an_parse_word(p, "the function's name");
    an_func named = {.name = keep_word(p, name), .place = name.place, .program = p->program};
    an_func *func = an_parse_keep(p, &named, sizeof named);
    p->func = func;
    if (!func) return NULL;
    if (an_program_func(p->program, func->name))
        an_parse_fail(p, name.place, ANNEAL_INVALID, "the function %.80s is defined twice", func->name);
    func->opset = parse_opset(p);
    an_block body = {0};
    parse_inputs(r, &body);
    func->inputs = body.inputs;
    func->input_count = body.input_count;
    an_parse_function_attributes(p);
    parse_body(r, &body, 0);
    an_parse_expect(p, ';');
    func->ops = body.ops;
    func->outputs = body.outputs;
    func->output_count = body.output_count;
    an_scope_forget(&p->scope, 0);
    return func;
}

static void find_default_function(an_mil_parser *p, an_place place) {
    an_program *program = p->program;
    for (size_t i = 0; an_parse_ok(p) && i < program->build_info_count; i++) {
        if (strcmp(program->build_info[i].key, AN_DEFAULT_FUNCTION) != 0) continue;
        program->default_func = program->build_info[i].value;
        if (!an_program_func(program, program->default_func))
            an_parse_fail(p, place, ANNEAL_INVALID, "buildInfo names the default function %.80s, which is missing",
                          program->default_func);
    }
}

/* There is at least one. Takes the closing brace too. */
static void parse_functions(reader *r) {
    an_mil_parser *p = &r->parser;
    an_func **link = &p->program->funcs;
    size_t count = 0;
    do {
        an_func *func = parse_function(r);
        if (!func) return;
        *link = func;
        link = &func->next;
        count++;
        if (count > MOST_FUNCTIONS)
            an_parse_fail(p, func->place, ANNEAL_LIMIT, "a program may have at most %d functions", MOST_FUNCTIONS);
    } while (!an_parse_take(p, '}'));
}

static void parse_program(reader *r) {
    an_mil_parser *p = &r->parser;
    an_parse_keyword(p, "program");
    an_parse_expect(p, '(');
    an_place place = an_parse_place(p);
    double version = an_parse_real(p);
    if (version != 1.0 && version != 1.3)
        an_parse_fail(p, place, ANNEAL_UNSUPPORTED, "expected the version 1.0 or 1.3");
    p->program->minor_version = version == 1.0 ? 0 : 3;
    an_parse_expect(p, ')');
    an_place attributes = an_parse_place(p);
    an_parse_program_attributes(p);
    an_parse_expect(p, '{');
    parse_functions(r);
    if (p->at != p->end) an_parse_wanted(p, "the end of the text");
    find_default_function(p, attributes);
}

static an_code report(const an_mil_parser *p, an_diagnostics *list, an_error *error) {
    an_diagnostic what = {.code = p->fault.code, .rule = "syntax", .place = p->fault_place};
    if (list) an_diagnose(list, what, "%s", p->fault.message);
    an_diagnostics own = {0};
    an_diagnose(&own, what, "%s", p->fault.message);
    an_code code = an_diagnostics_result(&own, p->program, false, error);
    an_diagnostics_free(&own);
    return code;
}

static an_code parse(an_program *program, an_diagnostics *list, an_error *error) {
    const char *text = program->text + (strncmp(program->text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0);
    reader r = {
        .parser = {.end = program->text + program->text_length, .line_start = text, .line = 1, .program = program}};
    fenv_t callers = an_default_float_mode();
    an_parse_move(&r.parser, text);
    parse_program(&r);
    fesetenv(&callers);
    an_scope_free(&r.parser.scope);
    an_buffer_free(&r.values);
    an_buffer_free(&r.args);
    return an_parse_ok(&r.parser) ? ANNEAL_OK : report(&r.parser, list, error);
}

an_code an_mil_parse_within(an_bounds bounds, const char *text, size_t length, const char *path, an_program **out,
                            an_diagnostics *list, an_error *error) {
    *out = NULL;
    if (length > AN_LONGEST_MIL)
        return an_fail(error, ANNEAL_LIMIT, "the program has %zu bytes of text, and the most is %d", length,
                       AN_LONGEST_MIL);
    an_program *program = an_program_new();
    if (!program) return an_no_memory(error);
    program->bounds = bounds;
    program->text = an_arena_copy(&program->arena, text, length);
    program->text_length = length;
    if (path) program->path = an_arena_copy(&program->arena, path, strlen(path));
    an_code code = program->text && (program->path || !path) ? parse(program, list, error) : an_no_memory(error);
    if (code == ANNEAL_OK)
        *out = program;
    else
        an_program_free(program);
    return code;
}

an_code an_mil_parse(const char *text, size_t length, const char *path, an_program **out, an_diagnostics *list,
                     an_error *error) {
    return an_mil_parse_within((an_bounds){0}, text, length, path, out, list, error);
}
