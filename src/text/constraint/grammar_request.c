#include "text/constraint/grammar_request.h"

#include <stdlib.h>

#include "base/json.h"

static an_code compile(an_request_grammar *g, const json_t *schema, unsigned flags, const an_schema_rule **out,
                       an_error *error) {
    if (!g->schemas) g->schemas = an_schemas_new(g->meter, g->formats);
    return g->schemas && schema ? an_schema_compile(g->schemas, schema, flags, out, error) : an_no_memory(error);
}

/* Parsed, a small value takes up to 80 times the room of its text, so they are counted first. */
static an_code check_size(const char *text, size_t length, an_error *error) {
    if (length > AN_LONGEST_SCHEMA)
        return an_fail(error, ANNEAL_LIMIT, "it is longer than %d bytes", AN_LONGEST_SCHEMA);
    an_json_extent extent = an_json_measure(text, length);
    if (extent.commas + extent.containers < AN_MOST_SCHEMA_VALUES && extent.containers <= AN_MOST_SCHEMA_CONTAINERS)
        return ANNEAL_OK;
    return an_fail(error, ANNEAL_LIMIT, "it has more than %d values, or %d arrays and objects", AN_MOST_SCHEMA_VALUES,
                   AN_MOST_SCHEMA_CONTAINERS);
}

static an_code read_answer(an_request_grammar *g, const char *text, bool closed, an_error *error) {
    size_t length = strlen(text);
    AN_TRY(check_size(text, length, error));
    json_t *schema;
    json_error_t fault;
    an_code code = an_json_parse_loosely(text, length, JSON_ALLOW_NUL | JSON_DECODE_ANY, &schema, &fault);
    if (code == ANNEAL_INVALID)
        return an_fail(error, code, "it is not JSON: line %d, column %d: %s", fault.line, fault.column, fault.text);
    code = compile(g, schema, closed ? AN_SCHEMA_CLOSED : 0, &g->grammar.answer, error);
    json_decref(schema);
    return code;
}

/* ---- Tools ---- */

/* A tool, or a choice of one, has its fields under "function" or in itself. */
static const json_t *function_of(const json_t *tool) {
    const json_t *nested = an_json_given(tool, "function");
    return nested ? nested : tool;
}

/* A name is written between quotes as it is. */
static an_code read_name(const json_t *function, an_tool *tool, an_error *error) {
    const json_t *name = json_object_get(function, "name");
    size_t length = json_string_length(name);
    bool fine = length && length < sizeof tool->name;
    for (size_t i = 0; i < length; i++) {
        char byte = json_string_value(name)[i];
        if (byte < ' ' || byte > '~' || byte == '"' || byte == '\\') fine = false;
    }
    if (!fine)
        return an_fail(error, ANNEAL_INVALID, "its name must be 1 to 128 ASCII characters, with no quote or backslash");
    memcpy(tool->name, json_string_value(name), length);
    return ANNEAL_OK;
}

/* Only a strict tool is promised all of its schema. */
static an_code read_tool(an_request_grammar *g, const json_t *json, an_tool *tool, an_error *error) {
    const json_t *function = function_of(json), *type = an_json_given(json, "type");
    if (type && !an_json_is(type, "function"))
        return an_fail(error, ANNEAL_UNSUPPORTED, "only tools of the type \"function\" are supported");
    AN_TRY(read_name(function, tool, error));
    json_t *given = an_json_given(function, "parameters");
    json_t *schema = given ? json_incref(given) : json_pack("{s:b}", "additionalProperties", false);
    unsigned flags = AN_SCHEMA_OF_OBJECT | AN_SCHEMA_CLOSED |
                     (json_is_true(json_object_get(function, "strict")) ? 0 : AN_SCHEMA_LENIENT);
    an_code code = compile(g, schema, flags, &tool->arguments, error);
    if (code != ANNEAL_OK) an_error_prefix(error, "the schema of %s", tool->name);
    json_decref(schema);
    return code;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const an_tool *)a)->name, ((const an_tool *)b)->name);
}

static an_code read_tools(an_request_grammar *g, const json_t *tools, an_error *error) {
    size_t count = json_array_size(tools);
    if (count > AN_MOST_TOOLS) return an_fail(error, ANNEAL_LIMIT, "%zu tools; the limit is %d", count, AN_MOST_TOOLS);
    if (!count) return ANNEAL_OK;
    g->tools = calloc(count, sizeof *g->tools);
    if (!g->tools) return an_no_memory(error);
    g->tool_count = count;
    for (size_t i = 0; i < count; i++) {
        an_code code = read_tool(g, json_array_get(tools, i), &g->tools[i], error);
        if (code == ANNEAL_OK) continue;
        an_error_prefix(error, "tools[%zu]", i);
        return code;
    }
    qsort(g->tools, count, sizeof *g->tools, by_name);
    for (size_t i = 1; i < count; i++)
        if (by_name(&g->tools[i - 1], &g->tools[i]) == 0)
            return an_fail(error, ANNEAL_INVALID, "two tools are named %s", g->tools[i].name);
    g->grammar.sections.calls.tools = g->tools;
    g->grammar.sections.calls.count = (uint32_t)count;
    return ANNEAL_OK;
}

/* Leaves the one tool of that name, or none. */
static void keep_only(an_toolset *calls, const json_t *name) {
    uint32_t count = calls->count;
    calls->count = 0;
    calls->parallel = false;
    for (uint32_t i = 0; i < count; i++) {
        if (!an_json_is(name, calls->tools[i].name)) continue;
        calls->tools += i;
        calls->count = 1;
        return;
    }
}

static an_code read_choice(an_grammar *g, const json_t *choice, an_error *error) {
    an_toolset *calls = &g->sections.calls;
    if (an_json_is(choice, "none")) calls->count = 0;
    if (!choice || an_json_is(choice, "none") || an_json_is(choice, "auto")) return ANNEAL_OK;
    const json_t *name = json_object_get(function_of(choice), "name");
    if (!an_json_is(choice, "required") && !json_is_string(name))
        return an_fail(error, ANNEAL_INVALID,
                       "tool_choice must be \"none\", \"auto\", \"required\" or a function's name, as {\"type\": "
                       "\"function\", \"function\": {\"name\": NAME}}");
    if (name) keep_only(calls, name);
    if (!calls->count) return an_fail(error, ANNEAL_INVALID, "tool_choice asks for a tool that is not among the tools");
    g->may_be_text = false;
    g->answer = NULL;
    return ANNEAL_OK;
}

an_code an_grammar_read(an_request_grammar *out, const char *schema, bool closed, const json_t *chat,
                        const an_tool_syntax *syntax, an_error *error) {
    an_grammar *g = &out->grammar;
    an_toolset *calls = &g->sections.calls;
    an_code code = schema ? read_answer(out, schema, closed, error) : ANNEAL_OK;
    if (code != ANNEAL_OK) {
        an_error_prefix(error, "the JSON Schema");
        return code;
    }
    const json_t *parallel = an_json_given(chat, "parallel_tool_calls");
    if (parallel && !json_is_boolean(parallel))
        return an_fail(error, ANNEAL_INVALID, "parallel_tool_calls must be true or false");
    calls->parallel = !json_is_false(parallel);
    g->may_be_text = !schema;
    AN_TRY(read_tools(out, an_json_given(chat, "tools"), error));
    if (calls->count && !syntax)
        return an_fail(error, ANNEAL_UNSUPPORTED,
                       "tools are supported only for chat templates that write calls as Qwen's or Llama's do");
    AN_TRY(read_choice(g, an_json_given(chat, "tool_choice"), error));
    if (calls->count || (out->tools && g->may_be_text)) calls->syntax = syntax;
    calls->without_text = !g->may_be_text;
    if (calls->count && g->answer && !an_tool_opener(syntax))
        return an_fail(error, ANNEAL_UNSUPPORTED,
                       "this model's tool calls are bare JSON, so tools cannot be offered beside a JSON Schema");
    return ANNEAL_OK;
}

size_t an_request_grammar_bytes(const an_request_grammar *grammar) {
    return an_schemas_bytes(grammar->schemas) + grammar->tool_count * sizeof *grammar->tools;
}

/* Each byte of a token, and of a draft, has its own copy of the readings that are open. */
size_t an_request_grammar_reply_bytes(const an_request_grammar *grammar) {
    enum { USUAL_BRANCHES = 64, BYTES_AHEAD = 400 };
    size_t branches = an_schemas_branches(grammar->schemas);
    return an_min((branches - an_min(branches, USUAL_BRANCHES)) * BYTES_AHEAD * sizeof(an_json_reading),
                  AN_MOST_TRAIL_BYTES);
}

void an_request_grammar_free(an_request_grammar *grammar) {
    an_schemas_free(grammar->schemas);
    free(grammar->tools);
    *grammar = (an_request_grammar){0};
}
