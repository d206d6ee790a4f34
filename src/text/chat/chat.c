/* chat.c: renders a request, and then reads from the prompt's origins what is quoted, what the template left out, and
 * whether a think block is open. */
#include "text/chat/chat.h"

#include <stdlib.h>

#include "text/chat/request.h"
#include "text/jinja/syntax.h"
#include "text/jinja/text.h"

struct an_chat_template {
    an_arena arena;
    jinja_value source;
    const jinja_node *statements;
    json_t *variables; /* made into values anew for each rendering, since a template may add to its globals */
};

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
    chat->source = an_jinja_string(&run, source, length, AN_ORIGIN_MODEL);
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

/* Only the template's own words at the very end count: SmolLM3's system text mentions the tag, and so may a user. */
static bool ends_in_reasoning(jinja_run *run, jinja_value text, const uint8_t *quoted) {
    static const char tag[] = "<think>";
    size_t end = an_jinja_strip(run, text, jinja_empty(JINJA_NONE), JINJA_RIGHT).length, length = sizeof tag - 1;
    return end >= length && jinja_text_is(jinja_part(text, end - length, end), tag) &&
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

/* The prompt up to the end of the last message's text. As in transformers, a template that trims that text still does.
 */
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
    out->in_reasoning = ends_in_reasoning(run, text, out->quoted);
}

an_code an_chat_render(const an_chat_template *chat, const json_t *request, bool think, an_prompt *out,
                       an_error *error) {
    *out = (an_prompt){0};
    jinja_run run = {.error = error};
    jinja_value globals = an_jinja_from_json(&run, chat->variables, AN_ORIGIN_MODEL);
    an_chat_request checked = an_chat_read_request(&run, request, think, chat->source, globals);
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
