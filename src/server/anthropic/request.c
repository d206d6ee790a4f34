#include "server/anthropic/request.h"

#include "server/chat/answer.h"
#include "server/chat/conversation.h"
#include "server/chat/options.h"
#include "server/chat/refusals.h"
#include "server/http/fields.h"

static const an_chat_refusal REFUSED[] = {
    {.name = "container"}, {.name = "mcp_servers"}, {.name = "context_management"}, {0}};

static an_code append(an_exchange *x, json_t *list, json_t *item) {
    return json_array_append_new(list, item) == 0 ? ANNEAL_OK : an_exchange_no_memory(x);
}

/* ---- Messages ---- */

typedef struct {
    json_t *messages;
    const char *role;
    json_t *open; /* the message that this turn's blocks are joining, or NULL */
} turn;

static an_code open_message(an_exchange *x, turn *t) {
    if (t->open) return ANNEAL_OK;
    t->open = json_pack("{s:s, s:[], s:[]}", "role", t->role, "content", "tool_calls");
    return append(x, t->messages, t->open);
}

/* A result is a message of its own. Templates have no flag for an error, so the text says it. */
static an_code read_tool_result(an_exchange *x, const json_t *block, turn *t) {
    json_t *given = an_json_given(block, "content"), *parts = json_array();
    if (json_is_true(json_object_get(block, "is_error")))
        parts = an_json_push(parts, json_pack("{s:s, s:s}", "type", "text", "text", "Error: "));
    if (given && !json_is_array(given))
        parts = an_json_push(parts, json_pack("{s:s, s:O}", "type", "text", "text", given));
    for (size_t i = 0; i < json_array_size(given); i++)
        parts = an_json_push(parts, json_incref(json_array_get(given, i)));
    t->open = NULL;
    return append(x, t->messages,
                  json_pack("{s:s, s:O*, s:o}", "role", "tool", "tool_call_id", json_object_get(block, "tool_use_id"),
                            "content", parts));
}

static an_code read_block(an_exchange *x, const json_t *block, size_t index, void *user) {
    (void)index;
    turn *t = user;
    const char *type = "", *thinking = "";
    AN_TRY(an_fields_text(x, block, "type", &type));
    if (strcmp(type, "tool_result") == 0) return read_tool_result(x, block, t);
    AN_TRY(open_message(x, t));
    if (strcmp(type, "text") == 0) return append(x, json_object_get(t->open, "content"), json_incref((json_t *)block));
    if (strcmp(type, "tool_use") == 0)
        return append(x, json_object_get(t->open, "tool_calls"),
                      json_pack("{s:O*, s:s, s:{s:O*, s:O*}}", "id", json_object_get(block, "id"), "type", "function",
                                "function", "name", json_object_get(block, "name"), "arguments",
                                json_object_get(block, "input")));
    if (strcmp(type, "thinking") != 0)
        return an_malformed(&x->call, "type",
                            "it is \"%.60s\"; only text, thinking, tool_use and tool_result are supported", type);
    AN_TRY(an_fields_text(x, block, "thinking", &thinking));
    const char *earlier = json_string_value(json_object_get(t->open, "reasoning_content"));
    json_t *joined = json_pack("s+", earlier ? earlier : "", thinking);
    return json_object_set_new(t->open, "reasoning_content", joined) == 0 ? ANNEAL_OK : an_exchange_no_memory(x);
}

static an_code read_message(an_exchange *x, const json_t *message, size_t index, void *messages) {
    (void)index;
    turn t = {.messages = messages, .role = ""};
    AN_TRY(an_fields_text(x, message, "role", &t.role));
    if (!an_is_among(t.role, "user assistant system"))
        return an_malformed(&x->call, "role", "expected user, assistant or system");
    json_t *content = json_object_get(message, "content");
    if (json_is_string(content))
        return append(x, messages, json_pack("{s:s, s:O}", "role", t.role, "content", content));
    if (!json_array_size(content))
        return an_malformed(&x->call, "content", "expected text, or a list of at least one block");
    return an_fields_each(x, message, "content", read_block, &t);
}

static an_code read_messages(an_chat_exchange *chat) {
    an_exchange *x = chat->x;
    json_t *messages = json_array(), *system = an_json_given(x->json, "system");
    AN_TRY(an_chat_conversation_set(chat, "messages", messages));
    if (!json_array_size(json_object_get(x->json, "messages")))
        return an_malformed(&x->call, "messages", "expected a list of at least one message");
    if (system && !json_is_string(system) && !json_is_array(system))
        return an_malformed(&x->call, "system", "expected text, or a list of blocks");
    if (json_string_length(system) || json_array_size(system))
        AN_TRY(append(x, messages, json_pack("{s:s, s:O}", "role", "system", "content", system)));
    AN_TRY(an_fields_each(x, x->json, "messages", read_message, messages));
    return an_chat_conversation_continue(chat);
}

/* ---- Tools and switches ---- */

static an_code read_tool(an_exchange *x, const json_t *tool, size_t index, void *tools) {
    (void)index;
    AN_TRY(an_chat_refuse(
        x, tool,
        (const an_chat_refusal[]){{"type", .harmless = "\"custom\""}, {"defer_loading", .harmless = "false"}, {0}}));
    return append(x, tools,
                  json_pack("{s:s, s:{s:O*, s:O*, s:O*, s:O*, s:O*}}", "type", "function", "function", "name",
                            an_json_given(tool, "name"), "description", an_json_given(tool, "description"),
                            "parameters", an_json_given(tool, "input_schema"), "strict", an_json_given(tool, "strict"),
                            "examples", an_json_given(tool, "input_examples")));
}

static an_code read_tool_choice(an_chat_exchange *chat, const json_t *choice) {
    const char *type = "", *name = "";
    bool one_at_most = false;
    AN_TRY(an_fields_text(chat->x, choice, "type", &type));
    AN_TRY(an_fields_text(chat->x, choice, "name", &name));
    AN_TRY(an_fields_flag(chat->x, choice, "disable_parallel_tool_use", &one_at_most));
    if (!an_is_among(type, "auto any tool none"))
        return an_malformed(&chat->x->call, "type", "expected auto, any, tool or none");
    AN_TRY(an_chat_conversation_set(chat, "parallel_tool_calls", json_boolean(!one_at_most)));
    if (strcmp(type, "tool") == 0)
        return an_chat_conversation_set(chat, "tool_choice", json_pack("{s:s}", "name", name));
    return an_chat_conversation_set(chat, "tool_choice", json_string(strcmp(type, "any") == 0 ? "required" : type));
}

/* "adaptive" leaves it to the model, which may be one that never thinks. */
static an_code read_thinking(an_chat_exchange *chat, const json_t *thinking) {
    const char *type = "";
    AN_TRY(an_fields_text(chat->x, thinking, "type", &type));
    if (!an_is_among(type, "enabled adaptive disabled"))
        return an_malformed(&chat->x->call, "type", "expected enabled, adaptive or disabled");
    AN_TRY(
        an_chat_refuse(chat->x, thinking, (const an_chat_refusal[]){{"display", .harmless = "\"summarized\""}, {0}}));
    chat->request.think = strcmp(type, "disabled") != 0;
    chat->order.must_think = strcmp(type, "enabled") == 0 ? "thinking" : NULL;
    int64_t budget = 0;
    an_code code = an_fields_whole(chat->x, thinking, "budget_tokens", 1, INT32_MAX, &budget);
    chat->request.max_reasoning_tokens = (int32_t)budget;
    return code;
}

static an_code read_format(an_chat_exchange *chat, const json_t *format) {
    const json_t *schema = an_json_given(format, "schema");
    if (an_json_is(json_object_get(format, "type"), "json_schema") && schema) return an_chat_set_schema(chat, schema);
    return an_refuse(&chat->x->call, AN_MALFORMED, "expected the type json_schema, with a schema");
}

static an_code read_part(an_chat_exchange *chat, const json_t *object, const char *name,
                         an_code (*read)(an_chat_exchange *, const json_t *)) {
    const json_t *part = an_json_given(object, name);
    return part ? an_in_field(&chat->x->call, read(chat, part), name) : ANNEAL_OK;
}

static an_code read_output(an_chat_exchange *chat, const json_t *config) {
    AN_TRY(an_chat_refuse(chat->x, config, (const an_chat_refusal[]){{"effort", .harmless = "\"high\""}, {0}}));
    return read_part(chat, config, "format", read_format);
}

an_code an_anthropic_read_request(an_chat_exchange *chat) {
    an_exchange *x = chat->x;
    json_t *tools = json_array();
    AN_TRY(an_chat_conversation_set(chat, "tools", tools));
    AN_TRY(an_chat_refuse(x, x->json, REFUSED));
    AN_TRY(read_messages(chat));
    AN_TRY(an_fields_each(x, x->json, "tools", read_tool, tools));
    AN_TRY(read_part(chat, x->json, "tool_choice", read_tool_choice));
    AN_TRY(read_part(chat, x->json, "thinking", read_thinking));
    AN_TRY(read_part(chat, x->json, "output_format", read_format));
    AN_TRY(read_part(chat, x->json, "output_config", read_output));
    AN_TRY(an_chat_read_sampling(chat, x->json));
    AN_TRY(an_chat_read_stops(chat, x->json, "stop_sequences"));
    AN_TRY(an_chat_read_max_tokens(chat, x->json, "max_tokens"));
    return an_chat_exchange_make_choices(chat, 1);
}
