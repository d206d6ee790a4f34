/* chat.c: renders a request, and then reads from the prompt's origins what is quoted, what the template left out, and
 * whether a think block is open. What a model can do is judged by what its template writes for some samples. */
#include "text/chat/chat.h"

#include <stdlib.h>

#include "text/chat/request.h"
#include "text/jinja/collections.h"
#include "text/jinja/eval.h"
#include "text/jinja/from_json.h"
#include "text/jinja/parser.h"
#include "text/jinja/text.h"

struct an_chat_template {
    an_arena arena;
    an_chat_traits traits;
    const jinja_node *statements;
    json_t *variables; /* made into values anew for each rendering, since a template may add to its globals */
};

/* ---- Rendering ---- */

/* Only the template's own words at the very end count: SmolLM3's system text mentions the marker, and so may a user. */
static bool ends_in_reasoning(jinja_run *run, jinja_value text, const uint8_t *quoted, const an_think_markers *think) {
    const char *opening = (think ? think : an_markers_think_default())->opening;
    size_t end = an_jinja_strip(run, text, jinja_empty(JINJA_NONE), JINJA_RIGHT).length, length = strlen(opening);
    return end >= length && jinja_text_is(jinja_part(text, end - length, end), opening) &&
           !memchr(quoted + end - length, 1, length);
}

static void refuse_missing_messages(jinja_run *run, const an_chat_request *request) {
    for (size_t i = 0; i < request->messages.length && jinja_ok(run); i++) {
        if (!request->wanted[AN_ORIGIN_FIRST_MESSAGE + i]) continue;
        const jinja_value *role = an_jinja_get(run, jinja_at(request->messages, i), jinja_literal(run, "role"));
        if (role)
            an_jinja_fail(run, ANNEAL_INVALID,
                          "the model's chat template would leave out messages[%zu]: it takes no \"%.*s\" message there",
                          i, JINJA_SHOW(*role));
    }
}

/* The prompt up to the end of the last message's text, which is trimmed if the template trims it. */
static jinja_value cut_at_mark(jinja_run *run, jinja_value text) {
    for (size_t at = 0; at < text.length;) {
        jinja_span span = an_jinja_span_at(text, at);
        if (span.origin == AN_ORIGIN_END_MARK) {
            jinja_value before = jinja_part(text, 0, at);
            bool trimmed = span.end - at < strlen(AN_END_MARK);
            return trimmed ? an_jinja_strip(run, before, jinja_empty(JINJA_NONE), JINJA_RIGHT) : before;
        }
        at = span.end;
    }
    return jinja_invalid(run, "the model's chat template leaves out the last message, so it cannot be continued");
}

static void write_prompt(jinja_run *run, jinja_value text, an_chat_request *request, an_prompt *out) {
    out->length = text.length;
    out->text = calloc(out->length + 1, 1);
    out->quoted = calloc(out->length + 1, 1);
    if (!out->text || !out->quoted) {
        an_jinja_fail(run, ANNEAL_NO_MEMORY, "out of memory");
        return;
    }
    memcpy(out->text, jinja_bytes(text), text.length);
    for (size_t at = 0; at < text.length;) {
        jinja_span span = an_jinja_span_at(text, at);
        memset(out->quoted + at, span.origin != AN_ORIGIN_MODEL, span.end - at);
        request->wanted[span.origin] = false;
        at = span.end;
    }
    refuse_missing_messages(run, request);
    out->tools_left_out = request->wanted[AN_ORIGIN_TOOLS] || request->wanted[AN_ORIGIN_CALLS];
    out->think = request->think;
    out->continues = request->continues;
    out->in_reasoning = ends_in_reasoning(run, text, out->quoted, out->think_markers);
}

an_code an_chat_render(const an_chat_template *chat, const json_t *request, bool think, an_prompt *out,
                       an_error *error) {
    *out = (an_prompt){.think_markers = chat->traits.think};
    jinja_run run = {.error = error};
    jinja_value globals = an_jinja_from_json(&run, chat->variables, AN_ORIGIN_MODEL);
    an_chat_request checked = an_chat_read_request(&run, request, think, &chat->traits, globals);
    jinja_value text = an_jinja_render(&run, chat->statements, globals);
    if (jinja_ok(&run) && checked.continues) text = cut_at_mark(&run, text);
    if (jinja_ok(&run)) write_prompt(&run, text, &checked, out);
    if (!jinja_ok(&run)) an_prompt_free(out);
    an_arena_free(&run.arena);
    return run.code;
}

void an_prompt_free(an_prompt *prompt) {
    if (!prompt) return;
    free(prompt->text);
    free(prompt->quoted);
    *prompt = (an_prompt){0};
}

/* ---- Samples ---- */

static json_t *sample_question(void) { return json_pack("{s:s, s:s}", "role", "user", "content", "Hi"); }
static json_t *sample_function(void) { return json_pack("{s:s, s:{s:i}}", "name", "f", "arguments", "x", 1); }

/* Releases the request. A template that refuses it gives no text. False if memory ran out. */
static bool render_sample(const an_chat_template *chat, json_t *request, bool think, an_prompt *out) {
    *out = (an_prompt){0};
    an_code code = request ? an_chat_render(chat, request, think, out, NULL) : ANNEAL_NO_MEMORY;
    json_decref(request);
    return code != ANNEAL_NO_MEMORY;
}

static bool find_whether_it_thinks(const an_chat_template *chat, bool *thinks) {
    an_prompt off, on = {0};
    bool fine = render_sample(chat, json_pack("{s:[o]}", "messages", sample_question()), false, &off) &&
                render_sample(chat, json_pack("{s:[o]}", "messages", sample_question()), true, &on);
    *thinks = on.in_reasoning || (off.text && on.text && off.length != on.length);
    an_prompt_free(&off);
    an_prompt_free(&on);
    return fine;
}

/* Whether the text holds the sample call as this syntax writes it. */
static bool holds_sample_call(jinja_run *run, const char *text, const an_tool_syntax *syntax) {
    json_t *function = sample_function();
    if (!function) an_jinja_fail(run, ANNEAL_NO_MEMORY, "out of memory");
    const jinja_node *writer = an_jinja_parse(run, syntax->writer, strlen(syntax->writer));
    jinja_value globals = function ? an_jinja_from_json(run, function, AN_ORIGIN_MODEL) : jinja_undefined();
    jinja_value call = an_jinja_render(run, writer, globals);
    json_decref(function);
    return jinja_ok(run) && an_jinja_find(run, jinja_literal(run, text), call, 0) != JINJA_NOWHERE;
}

static bool find_tool_syntax(const an_chat_template *chat, const an_tool_syntax **out) {
    json_t *request =
        json_pack("{s:[o, {s:s, s:[{s:s, s:s, s:o}]}]}", "messages", sample_question(), "role", "assistant",
                  "tool_calls", "id", "call00001", "type", "function", "function", sample_function());
    an_prompt prompt;
    if (!render_sample(chat, request, false, &prompt)) return false;
    jinja_run run = {0};
    for (size_t i = 0; prompt.text && an_markers_tool_syntax(i); i++) {
        if (!holds_sample_call(&run, prompt.text, an_markers_tool_syntax(i))) continue;
        *out = an_markers_tool_syntax(i);
        break;
    }
    an_arena_free(&run.arena);
    an_prompt_free(&prompt);
    return run.code != ANNEAL_NO_MEMORY;
}

an_code an_chat_probe(const an_chat_template *chat, an_chat_abilities *out, an_error *error) {
    *out = (an_chat_abilities){0};
    bool fine = find_whether_it_thinks(chat, &out->thinks) && find_tool_syntax(chat, &out->tools);
    return fine ? ANNEAL_OK : an_no_memory(error);
}

/* SmolLM3's template lists the tools and says how to call them, but it cannot write an earlier call, and expects that
 * in the text of the message. For such a template we write calls there, in the syntax that it asks for. */
static const jinja_node *find_call_writer(jinja_run *run, const an_chat_template *chat) {
    if (strstr(jinja_bytes(chat->traits.source), "tool_calls")) return NULL;
    json_t *request = json_pack("{s:[o], s:[{s:s, s:{s:s}}]}", "messages", sample_question(), "tools", "type",
                                "function", "function", "name", "f");
    an_prompt prompt;
    if (!render_sample(chat, request, false, &prompt)) an_jinja_fail(run, ANNEAL_NO_MEMORY, "out of memory");
    const jinja_node *writer = NULL;
    for (size_t i = 0; prompt.text && an_markers_tool_syntax(i); i++) {
        const an_tool_syntax *syntax = an_markers_tool_syntax(i);
        if (!syntax->instruction || !strstr(prompt.text, syntax->instruction)) continue;
        writer = an_jinja_parse(run, syntax->writer, strlen(syntax->writer));
        break;
    }
    an_prompt_free(&prompt);
    return writer;
}

/* ---- Compiling ---- */

an_code an_chat_template_new(const char *source, size_t length, const json_t *variables, an_chat_template **out,
                             an_error *error) {
    *out = NULL;
    if (variables && !json_is_object(variables))
        return an_fail(error, ANNEAL_INVALID, "a chat template's variables must be an object");
    an_chat_template *chat = calloc(1, sizeof *chat);
    if (!chat) return an_no_memory(error);
    jinja_run run = {.error = error};
    chat->variables = variables ? json_deep_copy(variables) : json_object();
    if (!chat->variables) an_jinja_fail(&run, ANNEAL_NO_MEMORY, "out of memory");
    chat->statements = an_jinja_parse(&run, source, length);
    chat->traits.source = an_jinja_string(&run, source, length, AN_ORIGIN_MODEL);
    if (jinja_ok(&run)) {
        chat->traits.think = an_markers_think_in_template(jinja_bytes(chat->traits.source));
        chat->traits.call_writer = find_call_writer(&run, chat);
    }
    chat->arena = run.arena;
    if (jinja_ok(&run))
        *out = chat;
    else
        an_chat_template_free(chat);
    return run.code;
}

void an_chat_template_free(an_chat_template *chat) {
    if (!chat) return;
    an_arena_free(&chat->arena);
    json_decref(chat->variables);
    free(chat);
}
