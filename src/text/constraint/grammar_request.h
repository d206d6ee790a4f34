/* grammar_request.h: the grammar that a request asks for, by its JSON Schema and its tools. */
#pragma once

#include "text/constraint/grammar.h"
#include "text/constraint/schema/schema.h"

enum {
    AN_MOST_TOOLS = 1024,
    AN_LONGEST_SCHEMA = 4 << 20,
    AN_MOST_SCHEMA_VALUES = 1 << 19,
    AN_MOST_SCHEMA_CONTAINERS = 1 << 17,
};

/* Start from {0}, and set what the grammar's sections say of thinking. Once it is read nothing changes it, so
 * replies on several threads may share it. */
typedef struct {
    an_grammar grammar;
    an_meter meter; /* these two are for an_schemas_new */
    an_format_cache *formats;
    an_schemas *schemas;
    an_tool *tools;
    size_t tool_count; /* that were offered, whatever the choice */
} an_request_grammar;

/* `schema` is JSON text, and `chat` has "tools", "tool_choice" and "parallel_tool_calls" as OpenAI spells them. Either
 * may be NULL. `syntax` is the model's, or NULL. Free the result even after a failure. */
an_code an_grammar_read(an_request_grammar *out, const char *schema, bool closed, const json_t *chat,
                        const an_tool_syntax *syntax, an_error *error);
/* The memory that it holds, beyond its own struct. */
size_t an_request_grammar_bytes(const an_request_grammar *grammar);
/* What following it may take for each reply, beyond what any grammar does. */
size_t an_request_grammar_reply_bytes(const an_request_grammar *grammar);
void an_request_grammar_free(an_request_grammar *grammar);
