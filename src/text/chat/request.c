#include "text/chat/request.h"

#include <strings.h>

#include "base/json.h"
#include "text/jinja/collections.h"
#include "text/jinja/eval.h"
#include "text/jinja/from_json.h"
#include "text/jinja/text.h"

typedef struct {
    jinja_run *run;
    const an_chat_traits *traits;
    bool *wanted;
    size_t index; /* of the message being read */
} request_reader;

static void set_field(jinja_run *run, jinja_value dict, const char *key, jinja_value value, uint32_t origin) {
    an_jinja_set(run, dict, an_jinja_string(run, key, strlen(key), origin), value);
}

static jinja_value wrong(const request_reader *reader, const char *path, const char *expected) {
    return jinja_invalid(reader->run, "messages[%zu]%s must be %s", reader->index, path, expected);
}

/* ---- Tool calls ---- */

/* OpenAI's clients send arguments as JSON in a string; templates expect the object. */
static jinja_value read_arguments(const request_reader *reader, const json_t *arguments) {
    jinja_run *run = reader->run;
    if (json_is_object(arguments)) return an_jinja_from_json(run, arguments, AN_ORIGIN_CALLS);
    if (!arguments || an_json_is(arguments, "")) return an_jinja_dict(run);
    jinja_value value = jinja_undefined();
    json_t *parsed = NULL;
    json_error_t why = {0};
    if (json_is_string(arguments)) {
        size_t flags = JSON_ALLOW_NUL | JSON_DECODE_ANY;
        an_code code = ANNEAL_OK;
        if (an_jinja_from_json(run, arguments, AN_ORIGIN_CALLS).length) /* holds the string to the limits first */
            code = an_json_parse(json_string_value(arguments), json_string_length(arguments), flags, &parsed, &why);
        if (code == ANNEAL_NO_MEMORY) an_jinja_fail(run, ANNEAL_NO_MEMORY, "out of memory");
    }
    if (json_is_object(parsed))
        value = an_jinja_from_json(run, parsed, AN_ORIGIN_CALLS);
    else
        an_jinja_fail(run, ANNEAL_INVALID, "messages[%zu]: a tool call's arguments must be a JSON object%s%s",
                      reader->index, why.text[0] ? ": " : "", why.text);
    json_decref(parsed);
    return value;
}

/* The name and the arguments are under "function", or in the call itself. */
static jinja_value read_call(const request_reader *reader, const json_t *call) {
    jinja_run *run = reader->run;
    const json_t *nested = an_json_given(call, "function"), *function = nested ? nested : call;
    if (!json_is_string(an_json_given(function, "name")))
        return wrong(reader, ".tool_calls", "calls that each have a name");
    jinja_value whole = an_jinja_from_json(run, call, AN_ORIGIN_CALLS);
    jinja_value arguments = read_arguments(reader, an_json_given(function, "arguments"));
    const jinja_value *holder = nested ? an_jinja_get(run, whole, jinja_literal(run, "function")) : &whole;
    if (holder) set_field(run, *holder, "arguments", arguments, AN_ORIGIN_CALLS);
    return whole;
}

static jinja_value read_calls(const request_reader *reader, const json_t *calls) {
    if (!json_is_array(calls)) return wrong(reader, ".tool_calls", "a list");
    jinja_value list = jinja_empty(JINJA_LIST);
    for (size_t i = 0; i < json_array_size(calls) && jinja_ok(reader->run); i++)
        an_jinja_push(reader->run, &list, read_call(reader, json_array_get(calls, i)));
    if (list.length) reader->wanted[AN_ORIGIN_CALLS] = true;
    return list;
}

/* The message's text, and then each of its calls on a new line. */
static jinja_value with_calls_in_text(const request_reader *reader, jinja_value text, jinja_value calls) {
    jinja_run *run = reader->run;
    for (size_t i = 0; i < calls.length && jinja_ok(run); i++) {
        jinja_value call = jinja_at(calls, i);
        const jinja_value *nested = an_jinja_get(run, call, jinja_literal(run, "function"));
        jinja_value function = nested && nested->kind == JINJA_DICT ? *nested : call;
        if (text.length) jinja_append_text(run, &text, "\n", AN_ORIGIN_MODEL);
        an_jinja_append(run, &text, an_jinja_render(run, reader->traits->call_writer, function));
    }
    return text;
}

/* ---- Messages ---- */

static jinja_value read_content(const request_reader *reader, const json_t *content, uint32_t origin) {
    jinja_run *run = reader->run;
    if (json_is_string(content)) return an_jinja_from_json(run, content, origin);
    if (!json_is_array(content)) return wrong(reader, ".content", "a string or a list of text parts");
    jinja_value joined = jinja_empty(JINJA_STRING);
    for (size_t i = 0; i < json_array_size(content) && jinja_ok(run); i++) {
        const json_t *part = json_array_get(content, i), *type = an_json_given(part, "type"),
                     *text = an_json_given(part, "text");
        if (json_is_string(type) && !an_json_is(type, "text"))
            return jinja_unsupported(run, "messages[%zu].content[%zu] has the type \"%.64s\"; only text is supported",
                                     reader->index, i, json_string_value(type));
        if (!json_is_string(type) || !json_is_string(text))
            return wrong(reader, ".content", "made of parts such as {\"type\": \"text\", \"text\": \"Hello\"}");
        jinja_value piece = an_jinja_from_json(run, text, origin);
        if (jinja_ok(run)) an_jinja_append(run, &joined, piece);
    }
    return joined;
}

/* NULL for a role that is not standard. The standard ones are trusted, since '<|' + role + '|>' is a common marker. */
static const char *standard_role(const json_t *role) {
    static const char *const roles[] = {"system", "user", "assistant", "tool"};
    const char *text = json_string_value(role);
    if (strlen(text) != json_string_length(role)) return NULL;
    for (size_t i = 0; i < AN_COUNT(roles); i++)
        if (strcasecmp(text, roles[i]) == 0) return roles[i];
    return strcasecmp(text, "developer") == 0 ? "system" : NULL;
}

static bool template_quotes(const request_reader *reader, jinja_value word, const char *quote) {
    jinja_run *run = reader->run;
    jinja_value literal = jinja_literal(run, quote);
    an_jinja_append(run, &literal, word);
    jinja_append_text(run, &literal, quote, AN_ORIGIN_MODEL);
    return jinja_ok(run) && an_jinja_find(run, reader->traits->source, literal, 0) != JINJA_NOWHERE;
}

/* Many templates write out whatever role they are given, and the model then overlooks the message. */
static void check_other_role(const request_reader *reader, const json_t *role) {
    jinja_value name = an_jinja_from_json(reader->run, role, AN_ORIGIN_CALLER);
    if (!jinja_ok(reader->run) || template_quotes(reader, name, "'") || template_quotes(reader, name, "\"")) return;
    an_jinja_fail(
        reader->run, ANNEAL_INVALID,
        "messages[%zu] has the role \"%.*s\", which the model's chat template does not know: use system, user, "
        "assistant or tool",
        reader->index, JINJA_SHOW(name));
}

/* Whether a template may rightly show nothing of this content: it trims white space, takes a switch out of the system
 * message, and drops earlier reasoning. */
static bool may_vanish(const request_reader *reader, const char *role, jinja_value content) {
    jinja_run *run = reader->run;
    jinja_value text = an_jinja_strip(run, content, jinja_empty(JINJA_NONE), JINJA_BOTH);
    if (!text.length || !role) return !text.length;
    if (!strcmp(role, "system")) return an_markers_is_switch(jinja_bytes(text), text.length);
    if (strcmp(role, "assistant") != 0 || !reader->traits->think) return false;
    const char *closing = reader->traits->think->closing;
    size_t length = strlen(closing);
    return text.length >= length && jinja_text_is(jinja_part(text, text.length - length, text.length), closing);
}

static const json_t *reasoning_of(const json_t *message) {
    static const char *const keys[] = {"reasoning_content", "thinking", "reasoning"};
    for (size_t i = 0; i < AN_COUNT(keys); i++)
        if (an_json_given(message, keys[i])) return an_json_given(message, keys[i]);
    return NULL;
}

static void add_reasoning(const request_reader *reader, const json_t *message, jinja_value dict) {
    const json_t *reasoning = reasoning_of(message);
    if (!reasoning) return;
    if (!json_is_string(reasoning)) wrong(reader, "'s reasoning", "a string");
    set_field(reader->run, dict, "reasoning_content", an_jinja_from_json(reader->run, reasoning, AN_ORIGIN_CALLER),
              AN_ORIGIN_CALLER);
}

static jinja_value read_message(const request_reader *reader, const json_t *message) {
    jinja_run *run = reader->run;
    if (!json_is_object(message)) return wrong(reader, "", "an object");
    const json_t *role_json = an_json_given(message, "role"), *content_json = an_json_given(message, "content");
    if (!json_string_length(role_json)) return wrong(reader, ".role", "a string that is not empty");
    const char *role = standard_role(role_json);
    uint32_t origin = AN_ORIGIN_FIRST_MESSAGE + (uint32_t)reader->index;
    jinja_value content = jinja_empty(JINJA_STRING);
    if (!role) check_other_role(reader, role_json);
    if (content_json || !role || strcmp(role, "assistant") != 0) content = read_content(reader, content_json, origin);
    if (!jinja_ok(run)) return jinja_undefined();

    /* Llama writes a turn's calls in place of its text. With no text to look for, an unusual role must appear. */
    bool vanishes = may_vanish(reader, role, content) || json_array_size(an_json_given(message, "tool_calls"));
    reader->wanted[origin] = !vanishes || !role;
    jinja_value role_value =
        role ? jinja_literal(run, role) : an_jinja_from_json(run, role_json, vanishes ? origin : AN_ORIGIN_CALLER);

    jinja_value dict = an_jinja_dict(run), calls = jinja_empty(JINJA_LIST);
    const char *key;
    json_t *json;
    json_object_foreach((json_t *)message, key, json) {
        if (json_is_null(json)) continue;
        bool is_calls = !strcmp(key, "tool_calls");
        jinja_value value;
        if (is_calls)
            value = read_calls(reader, json);
        else if (!strcmp(key, "role"))
            value = role_value;
        else if (!strcmp(key, "content"))
            value = content;
        else
            value = an_jinja_from_json(run, json, AN_ORIGIN_CALLER);
        if (is_calls) calls = value;
        if (!is_calls || value.length) set_field(run, dict, key, value, AN_ORIGIN_CALLER);
    }
    if (reader->traits->call_writer) content = with_calls_in_text(reader, content, calls);
    set_field(run, dict, "content", content, AN_ORIGIN_CALLER);
    add_reasoning(reader, message, dict);
    return dict;
}

/* ---- The rest of the request ---- */

static jinja_value read_tools(const request_reader *reader, const json_t *tools) {
    if (tools && !json_is_array(tools)) return jinja_invalid(reader->run, "tools must be a list");
    for (size_t i = 0; i < json_array_size(tools); i++)
        if (!json_is_object(json_array_get(tools, i)))
            return jinja_invalid(reader->run, "tools[%zu] must be an object", i);
    if (!json_array_size(tools)) return jinja_empty(JINJA_NONE);
    reader->wanted[AN_ORIGIN_TOOLS] = true;
    return an_jinja_from_json(reader->run, tools, AN_ORIGIN_TOOLS);
}

static bool read_switch(jinja_run *run, const json_t *object, const char *key, bool absent) {
    const json_t *value = an_json_given(object, key);
    if (value && !json_is_boolean(value)) an_jinja_fail(run, ANNEAL_INVALID, "%s must be true or false", key);
    return value ? json_is_true(value) : absent;
}

static void add_extras(jinja_run *run, const json_t *extras, jinja_value globals) {
    if (extras && !json_is_object(extras)) an_jinja_fail(run, ANNEAL_INVALID, "chat_template_kwargs must be an object");
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)extras, key, value) {
        if (an_is_among(key, "messages tools add_generation_prompt continue_final_message"))
            an_jinja_fail(run, ANNEAL_INVALID, "%s belongs in the request, not in chat_template_kwargs", key);
        set_field(run, globals, key, an_jinja_from_json(run, value, AN_ORIGIN_CALLER), AN_ORIGIN_CALLER);
    }
}

/* Gives whether thinking is switched on. */
static bool add_options(jinja_run *run, const json_t *request, bool think, jinja_value globals) {
    const json_t *extras = an_json_given(request, "chat_template_kwargs");
    set_field(run, globals, "documents", jinja_empty(JINJA_NONE), AN_ORIGIN_MODEL);
    add_extras(run, extras, globals);
    bool outer = read_switch(run, request, "enable_thinking", think);
    think = read_switch(run, extras, "enable_thinking", outer);
    if (an_json_given(request, "enable_thinking") && think != outer)
        an_jinja_fail(run, ANNEAL_INVALID, "enable_thinking and chat_template_kwargs.enable_thinking disagree");
    set_field(run, globals, "enable_thinking", jinja_bool(think), AN_ORIGIN_MODEL);
    return think;
}

/* Marks where the last message's text ends, and gives true. But an assistant's message that is empty is just a new
 * turn, so it is removed instead. */
static bool leave_open(jinja_run *run, const json_t *last, jinja_value *messages) {
    size_t index = messages->length - 1;
    if (json_array_size(an_json_given(last, "tool_calls")))
        an_jinja_fail(run, ANNEAL_INVALID, "messages[%zu] calls tools, so it cannot be continued: add their results",
                      index);
    const jinja_value *role = an_jinja_get(run, jinja_at(*messages, index), jinja_literal(run, "role"));
    jinja_value *content = an_jinja_get(run, jinja_at(*messages, index), jinja_literal(run, "content"));
    if (!role || !content) return false;
    if (index && !content->length && !json_string_length(reasoning_of(last)) && jinja_text_is(*role, "assistant")) {
        messages->length--;
        return false;
    }
    jinja_append_text(run, content, AN_END_MARK, AN_ORIGIN_END_MARK);
    return true;
}

/* Gives whether the prompt is to end inside the last message. */
static bool add_ending(jinja_run *run, const json_t *request, jinja_value *messages, jinja_value globals) {
    bool asked = read_switch(run, request, "continue_final_message", false);
    bool open_turn = read_switch(run, request, "add_generation_prompt", !asked);
    if (asked && open_turn)
        an_jinja_fail(run, ANNEAL_INVALID, "continue_final_message and add_generation_prompt cannot both be true");
    const json_t *last = json_array_get(json_object_get(request, "messages"), messages->length - 1);
    bool continues = asked && jinja_ok(run) && leave_open(run, last, messages);
    set_field(run, globals, "add_generation_prompt", jinja_bool(asked ? !continues : open_turn), AN_ORIGIN_MODEL);
    return continues;
}

an_chat_request an_chat_read_request(jinja_run *run, const json_t *request, bool think, const an_chat_traits *traits,
                                     jinja_value globals) {
    const json_t *messages = an_json_given(request, "messages");
    size_t count = json_array_size(messages);
    if (!json_is_object(request)) an_jinja_fail(run, ANNEAL_INVALID, "a chat request must be a JSON object");
    if (!count) an_jinja_fail(run, ANNEAL_INVALID, "messages must be a list of at least one message");
    an_chat_request result = {.messages = jinja_empty(JINJA_LIST), .origin_count = AN_ORIGIN_FIRST_MESSAGE + count};
    result.wanted = an_jinja_alloc(run, result.origin_count * sizeof *result.wanted);
    if (!result.wanted) return result;
    request_reader reader = {.run = run, .traits = traits, .wanted = result.wanted};
    for (; reader.index < count && jinja_ok(run); reader.index++)
        an_jinja_push(run, &result.messages, read_message(&reader, json_array_get(messages, reader.index)));
    result.continues = add_ending(run, request, &result.messages, globals);
    set_field(run, globals, "messages", result.messages, AN_ORIGIN_MODEL);
    set_field(run, globals, "tools", read_tools(&reader, an_json_given(request, "tools")), AN_ORIGIN_MODEL);
    result.think = add_options(run, request, think, globals);
    return result;
}
